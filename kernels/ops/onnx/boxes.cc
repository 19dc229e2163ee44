#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/roi_align.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/sliding.h"

namespace opserve::ops::onnx {
namespace {

using enum Opcode;
using prim::Reduction;
using OptionalExpr = std::optional<Expr>;

struct RoiAlign : RoiPooling {
  std::string mode = "avg", transformation = "half_pixel";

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

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr rois, Expr batch_indices) const {
    RETURN_IF_ERROR(CheckRank("X", x, 4));
    RETURN_IF_ERROR(CheckImage("X", x));
    RETURN_IF_ERROR(CheckRank("rois", rois, 2));
    const int64_t boxes = rois.dim(0);
    RETURN_IF_ERROR(CheckShape("rois", rois, {boxes, 4}, "x, y, x and y for each box"));
    RETURN_IF_ERROR(CheckShape("batch_indices", batch_indices, {boxes}, "one for each box"));
    RoiPooling pooling = *this;
    const bool is_shifted = transformation == "half_pixel";
    pooling.shift = is_shifted ? 0.5 : 0;
    pooling.least_extent = is_shifted ? 0 : 1;
    pooling.is_max = mode == "max";
    return pooling.Apply(lowering, x, rois, batch_indices);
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
