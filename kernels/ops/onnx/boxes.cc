#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/sampling.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/sliding.h"

namespace opserve::ops::onnx {
namespace {

using enum Opcode;
using prim::Reduction;
using OptionalExpr = std::optional<Expr>;

struct RoiAlign {
  // Along one axis of one bin.
  static constexpr int64_t kMaxSamples = 4096;

  std::string mode = "avg", transformation = "half_pixel";
  int64_t output_height = 1, output_width = 1, sampling_ratio = 0;
  double spatial_scale = 1;

  void Attrs(AttrVisitor& v) {
    v.Optional("mode", mode, OneOf{{"avg", "max"}},
               "The mean of a bin's samples, or the largest of their weighted elements.");
    v.Optional("coordinate_transformation_mode", transformation,
               OneOf{{"half_pixel", "output_half_pixel"}},
               "The first shifts boxes by -0.5. The second makes them at least one element large.");
    v.Optional("output_height", output_height, Integer{1}, "The rows of bins.");
    v.Optional("output_width", output_width, Integer{1}, "The columns of bins.");
    v.Optional("sampling_ratio", sampling_ratio, Integer{-1, kMaxSamples},
               "Samples along each axis of a bin. Below 1, its size rounded up.");
    v.Optional("spatial_scale", spatial_scale, Real(),
               "Takes the coordinates of rois to elements.");
  }

  // Along axis 2 or 3 of x. Each is [boxes,1,1,1].
  struct Bins {
    Expr start, size, sample_count;
  };

  Bins BinsOn(int axis, Expr rois) const {
    const bool is_shifted = transformation == "half_pixel";
    const auto edge = [&](int column) {
      return rois.Slice(1, column, 1).Widen().AlongAxis(0, 4) * spatial_scale -
             (is_shifted ? 0.5 : 0);
    };
    const Expr start = edge(3 - axis), extent = edge(5 - axis) - start;
    const Expr size =
        (is_shifted ? extent : Max(extent, 1)) / (axis == 2 ? output_height : output_width);
    return {start, size, sampling_ratio > 0 ? start.Scalar(sampling_ratio) : Ceil(size)};
  }

  // Along the height and the width of a bin.
  using Samples = std::array<int64_t, 2>;

  // Boxes that are pooled together take equally many samples, so they are grouped by the powers of
  // two that cover their needs.
  absl::StatusOr<std::map<Samples, Dims>> GroupBoxes(Lowering& lowering, Expr rois) const {
    const Expr both = Concat(Exprs{BinsOn(2, rois).sample_count, BinsOn(3, rois).sample_count}, 1);
    ASSIGN_OR_RETURN(const std::vector<double> counts,
                     KnownReals(lowering, "rois", Max(both.Flat(), 1)));
    for (const double count : counts) {
      if (!std::isfinite(count)) return BadShape("the boxes of rois must have finite sizes");
      if (count <= kMaxSamples) continue;
      return Error(Reason::kLimitExceeded,
                   "a box of rois needs {} samples along a bin, and the fixed limit is {}", count,
                   kMaxSamples);
    }
    const auto covering = [&](int64_t i) {
      return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(counts[i])));
    };
    std::map<Samples, Dims> groups;
    for (int64_t box = 0; box < rois.dim(0); ++box) {
      groups[{covering(2 * box), covering(2 * box + 1)}].push_back(box);
    }
    return groups;
  }

  // The taps for axis 2 or 3 of x: [boxes,bins,1,taps] or [boxes,1,bins,taps].
  absl::StatusOr<Taps> TapsOn(int axis, Expr x, Expr rois, int64_t samples) const {
    const int64_t boxes = rois.dim(0), bins = axis == 2 ? output_height : output_width;
    const auto [start, bin_size, counts] = BinsOn(axis, rois);
    const TensorType type{start.dtype(),
                          {boxes, axis == 2 ? bins : 1, axis == 2 ? 1 : bins, 2 * samples}};
    RETURN_IF_ERROR(CheckSizeFits(type));

    const Expr bin = Arange(x.builder(), bins).Cast(type.dtype).AlongAxis(1, 4);
    const Expr sample = Arange(x.builder(), samples).Cast(type.dtype).AlongAxis(2, 4);
    // A box's spare samples repeat its last, which a maximum ignores. A mean gives them no weight.
    const Expr positions =
        start + bin * bin_size + (Min(sample, counts - 1) + 0.5) * bin_size / counts;
    const Expr weight = mode == "max" ? Less(0, counts) : Less(sample, counts) / Max(counts, 1);
    const int64_t size = x.dim(axis);
    const Expr is_near = AtMost(-1, positions) * AtMost(positions, size);
    const Taps taps = Filter().Around(Clamp(positions, 0, size - 1), 3);
    return Taps{taps.elements.Reshape(type.shape),
                Weighted(taps.weights, weight * is_near).Reshape(type.shape)};
  }

  // As [boxes,rows,columns,channels].
  absl::StatusOr<Expr> Pool(Expr x, Expr rois, Expr images, Samples samples) const {
    ASSIGN_OR_RETURN(const Taps rows, TapsOn(2, x, rois, samples[0]));
    ASSIGN_OR_RETURN(const Taps columns, TapsOn(3, x, rois, samples[1]));
    return Interpolate(x, images.AlongAxis(0, 3), std::array{rows, columns},
                       mode == "max" ? Reduction::kMax : Reduction::kSum);
  }

  absl::StatusOr<Expr> PoolInGroups(Lowering& lowering, Expr x, Expr rois, Expr images) const {
    ASSIGN_OR_RETURN(const auto groups, GroupBoxes(lowering, rois));
    Exprs parts;
    Dims places(rois.dim(0));
    int64_t place = 0;
    for (const auto& [samples, boxes] : groups) {
      const Expr chosen = Ints(x.builder(), boxes);
      ASSIGN_OR_RETURN(const Expr part,
                       Pool(x, rois.Gather(chosen, 0), images.Gather(chosen, 0), samples));
      parts.push_back(part);
      for (const int64_t box : boxes) places[box] = place++;
    }
    return Concat(parts, 0).Gather(Ints(x.builder(), places), 0);
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr rois, Expr batch_indices) const {
    RETURN_IF_ERROR(CheckRank("X", x, 4));
    RETURN_IF_ERROR(CheckImage("X", x));
    RETURN_IF_ERROR(CheckRank("rois", rois, 2));
    const int64_t boxes = rois.dim(0);
    RETURN_IF_ERROR(CheckShape("rois", rois, {boxes, 4}, "x, y, x and y for each box"));
    RETURN_IF_ERROR(CheckShape("batch_indices", batch_indices, {boxes}, "one for each box"));
    if (boxes > 0 && x.dim(0) == 0) return BadShape("X {} has no image for the rois", x.type());

    // Gathering the images' numbers checks the indices.
    const Expr images = Arange(x.builder(), x.dim(0)).Gather(batch_indices, 0);
    const int64_t fixed = std::max<int64_t>(sampling_ratio, 1);
    ASSIGN_OR_RETURN(const Expr y, sampling_ratio > 0 || boxes == 0
                                       ? Pool(x, rois, images, {fixed, fixed})
                                       : PoolInGroups(lowering, x, rois, images));
    return y.Cast(x.dtype()).MoveAxis(3, 1);
  }
};

struct NonMaxSuppression {
  bool center_point_box = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("center_point_box", center_point_box, Flag(),
               "Whether a box is its centre and its size, or else two opposite corners.");
  }

  Expr Corners(Expr boxes) const {
    if (!center_point_box) return boxes;
    const Expr centre = boxes.Slice(2, 0, 2), half = boxes.Slice(2, 2, 2) / 2;
    return Concat(Exprs{centre - half, centre + half}, 2);
  }

  static absl::StatusOr<Expr> Threshold(std::string_view name, const OptionalExpr& given,
                                        Expr otherwise) {
    ASSIGN_OR_RETURN(const Expr threshold, AsScalar(name, given.value_or(otherwise)));
    return threshold.Cast(DType::kFloat32).Flat();
  }

  // Room for the boxes that one class keeps. Where a loose bound would waste much time and memory,
  // a stage first counts the scores above the threshold.
  static absl::StatusOr<int64_t> Capacity(Lowering& lowering, int64_t bound, Expr scores,
                                          OptionalExpr threshold) {
    constexpr int64_t kSmallest = 64, kFewResults = 1 << 15;
    constexpr int64_t kExactFloats = 1 << 24;  // Counting is quickest in float32.
    const int64_t size = scores.dim(2), most = std::min(bound, size);
    const bool is_loose =
        most > std::max(kSmallest, size / 16) && scores.count() / size * most > kFewResults;
    if (!threshold || !is_loose) return most;

    // Each capacity has plans of its own, so it asks only which of a few sizes will do.
    Dims sizes;
    for (int64_t each = kSmallest; each < std::min(most, kExactFloats); each *= 4)
      sizes.push_back(each);
    const Expr candidates = Less(threshold->AlongAxis(0, 3), scores)
                                .Reduce(Reduction::kSum, {2})
                                .Reduce(Reduction::kMax, {0, 1});
    const Expr is_too_small =
        Less(Ints(scores.builder(), sizes).Cast(DType::kFloat32), candidates.Flat())
            .Cast(DType::kInt64);
    ASSIGN_OR_RETURN(const int64_t choice,
                     KnownInt(lowering, "the capacity", is_too_small.Reduce(Reduction::kSum, {0})));
    return choice < std::ssize(sizes) ? sizes[choice] : most;
  }

  // From the primitive's [B,C,K] to a row for each box that is kept.
  static absl::StatusOr<Expr> Listed(Lowering& lowering, Expr kept) {
    const Expr is_box = AtMost(0, kept.Flat());
    ASSIGN_OR_RETURN(const int64_t count,
                     KnownInt(lowering, "the count", is_box.Reduce(Reduction::kSum, {0})));
    const Expr places = Ranking(is_box, count, /*largest=*/true).AlongAxis(0, 2);
    const Expr list = places / kept.dim(2);
    return Concat(Exprs{list / kept.dim(1), list.Apply(kRemainder, kept.dim(1)),
                        kept.Flat().Gather(places, 0)},
                  1);
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr boxes, Expr scores,
                             OptionalExpr max_output_boxes_per_class, OptionalExpr iou_threshold,
                             OptionalExpr score_threshold) const {
    RETURN_IF_ERROR(CheckRank("scores", scores, 3));
    RETURN_IF_ERROR(CheckShape("boxes", boxes, {scores.dim(0), scores.dim(2), 4},
                               "four numbers for each image and box of scores"));
    boxes = boxes.Cast(DType::kFloat32);
    scores = scores.Cast(DType::kFloat32);
    ASSIGN_OR_RETURN(const Expr overlap,
                     Threshold("iou_threshold", iou_threshold, scores.Scalar(0)));
    ASSIGN_OR_RETURN(const Expr score,
                     Threshold("score_threshold", score_threshold, scores.Scalar(-INFINITY)));
    int64_t most = 0;
    if (max_output_boxes_per_class) {
      ASSIGN_OR_RETURN(
          most, KnownInt(lowering, "max_output_boxes_per_class", *max_output_boxes_per_class));
    }
    if (most <= 0 || scores.count() == 0) return Ints(boxes.builder(), {}).Reshape({0, 3});

    ASSIGN_OR_RETURN(most, Capacity(lowering, most, scores,
                                    score_threshold ? OptionalExpr(score) : std::nullopt));
    const TensorType kept{DType::kInt64, {scores.dim(0), scores.dim(1), most}};
    const Expr corners = Corners(boxes), thresholds = Concat(Exprs{overlap, score}, 0);
    return Listed(lowering, Emit(prim::Suppress{}, {corners, scores, thresholds}, kept));
  }
};

}  // namespace

std::vector<OpDef> BoxOps() {
  return {
      DefineOp({.name = "onnx.RoiAlign",
                .inputs = {"X", "rois", Index("batch_indices")},
                .dtypes = FloatDTypes(),
                .doc = "Cuts each box of rois [R,4] into bins, and pools bilinear samples of X "
                       "[N,C,H,W] in each.",
                .fails_on_data = true},
               RoiAlign()),
      DefineOp({"onnx.NonMaxSuppression",
                {"boxes", "scores", Optional(Index("max_output_boxes_per_class")),
                 Optional(Exact("iou_threshold", FloatDTypes())),
                 Optional(Exact("score_threshold", FloatDTypes()))},
                FloatDTypes(),
                "For boxes [B,N,4] and scores [B,C,N], the image, class and number of each box "
                "that overlaps no better one too much. It computes in float32."},
               NonMaxSuppression()),
  };
}

}  // namespace opserve::ops::onnx
