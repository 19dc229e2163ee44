// Non-maximum suppression, of boxes that are two opposite corners.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

using prim::Reduction;

// For boxes [B,N,4] and scores [B,C,N], the numbers of at most `most` that are kept, best first,
// then -1.
Expr Suppress(Expr boxes, Expr scores, int64_t most, double overlap, double least_score) {
  const Expr thresholds =
      Vector(boxes.builder(), DType::kFloat32, std::array{overlap, least_score});
  return Emit(prim::Suppress{},
              {boxes.Cast(DType::kFloat32), scores.Cast(DType::kFloat32), thresholds},
              scores.type().WithDType(DType::kInt64).WithDim(2, std::min(most, scores.dim(2))));
}

// Likewise, for one image and one class.
Expr SuppressOne(Expr boxes, Expr scores, int64_t most, double overlap, double least_score) {
  return Suppress(Unsqueeze(boxes, 0), scores.AlongAxis(2, 3), most, overlap, least_score).Flat();
}

absl::StatusOr<Expr> WithoutPadding(Lowering& lowering, Expr kept) {
  ASSIGN_OR_RETURN(const int64_t count, KnownInt(lowering, "the count", Sum(AtMost(0, kept), {0})));
  return kept.Slice(0, 0, count).Cast(DType::kInt32);
}

struct NonMaxSuppression {
  int64_t max_output_size = 0;
  double iou_threshold = 0.5, score_threshold = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("max_output_size", max_output_size, Integer{0}, "The most boxes to keep.");
    v.Required("iou_threshold", iou_threshold, Real{0, 1}, "The most overlap with a better box.");
    v.Required("score_threshold", score_threshold, Real(), "A box's score must be above it.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr boxes, Expr scores) const {
    RETURN_IF_ERROR(CheckRank("boxes", boxes, 2));
    RETURN_IF_ERROR(CheckShape("boxes", boxes, {boxes.dim(0), 4}, "a row for each box"));
    RETURN_IF_ERROR(CheckShape("scores", scores, {boxes.dim(0)}, "one for each box"));
    const Expr kept = SuppressOne(boxes, scores, max_output_size, iou_threshold, score_threshold);
    return WithoutPadding(lowering, kept);
  }
};

struct NmsWithMask {
  double iou_threshold = 0.5;

  void Attrs(AttrVisitor& v) {
    v.Optional("iou_threshold", iou_threshold, Real{0, 1}, "The most overlap with a better box.");
  }
  absl::StatusOr<Exprs> Lower(Expr bboxes) const {
    RETURN_IF_ERROR(CheckRank("bboxes", bboxes, 2));
    RETURN_IF_ERROR(CheckShape("bboxes", bboxes, {bboxes.dim(0), 5}, "a row for each box"));
    const int64_t count = bboxes.dim(0);
    const Expr order = Ranking(bboxes.Slice(1, 4, 1).Flat(), count, /*largest=*/true);
    const Expr sorted = bboxes.Gather(order, 0), numbers = Arange(bboxes.builder(), count);
    const Expr kept = SuppressOne(sorted.Slice(1, 0, 4), -numbers, count, iou_threshold, -INFINITY);
    // Row 0 takes the -1s.
    const Expr marks = Full(bboxes.builder(), {DType::kUint8, {count + 1, 1}}, 0);
    const Expr ones = marks.Scalar(1).Broadcast({count, 1});
    const Expr marked =
        count == 0 ? marks : Emit(prim::Scatter{}, {marks, kept + 1, ones}, marks.type());
    return Exprs{sorted, numbers.Cast(DType::kInt32),
                 marked.Flat().Slice(0, 1, count).Cast(DType::kBool)};
  }
};

struct WithOverlaps {
  // Each box that may be kept adds nodes.
  static constexpr int64_t kMaxKept = 2048;

  int64_t max_output_size = 0;
  double overlap_threshold = 0.5, score_threshold = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("max_output_size", max_output_size, Integer{0}, "The most boxes to keep.");
    v.Required("overlap_threshold", overlap_threshold, Real(),
               "A box's overlap with each better one must be below it.");
    v.Required("score_threshold", score_threshold, Real(), "A box's score must be above it.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr overlaps, Expr scores) const {
    RETURN_IF_ERROR(CheckRank("scores", scores, 1));
    const int64_t count = scores.count(), most = std::min(max_output_size, count);
    RETURN_IF_ERROR(
        CheckShape("overlaps", overlaps, {count, count}, "a row and a column for each score"));
    if (most > kMaxKept) {
      return Error(Reason::kLimitExceeded, "it may keep {} boxes, and the fixed limit is {}", most,
                   kMaxKept);
    }
    const Ranked best = Sort(scores, 0, /*descending=*/true);
    const Expr places = Arange(lowering, count);
    Expr is_left = Less(score_threshold, best.values).Cast(DType::kInt64);
    Exprs kept = {Ints(lowering, {})};
    for (int64_t turn = 0; turn < most; ++turn) {
      const Expr first =
          WhereElse(is_left, places, static_cast<double>(count)).Reduce(Reduction::kMin, {0});
      const Expr box = best.positions.Gather(Min(first, count - 1), 0);
      kept.push_back(WhereElse(Less(first, count), box, -1));
      const Expr with_box = overlaps.Gather(box, 1).Flat().Gather(best.positions, 0);
      is_left =
          WhereElse(Not(AtMost(overlap_threshold, with_box)), is_left * Less(first, places), 0);
    }
    return WithoutPadding(lowering, Concat(kept, 0));
  }
};

struct Combined {
  bool pad_per_class = false, clip_boxes = true;
  int64_t most_per_class = 1, most = 1;
  double iou_threshold = 0.5, score_threshold = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("pad_per_class", pad_per_class, Boolean(),
               "Whether the results are no longer than all classes could fill.");
    v.Optional("clip_boxes", clip_boxes, Boolean(),
               "Whether the results' corners are clipped to [0, 1].");
    v.Required("max_output_size_per_class", most_per_class, Integer{1},
               "The most boxes to keep of a class.");
    v.Required("max_total_size", most, Integer{1}, "The most boxes to keep of an image.");
    v.Required("iou_threshold", iou_threshold, Real{0, 1}, "The most overlap with a better box.");
    v.Required("score_threshold", score_threshold, Real(), "A box's score must be above it.");
  }
  absl::StatusOr<Exprs> Lower(Expr boxes, Expr scores) const {
    RETURN_IF_ERROR(CheckRank("boxes", boxes, 4));
    RETURN_IF_ERROR(CheckRank("scores", scores, 3));
    RETURN_IF_ERROR(CheckNotEmpty("scores", scores));
    const int64_t batch = scores.dim(0), count = scores.dim(1), classes = scores.dim(2);
    const int64_t sets = boxes.dim(2) == 1 ? 1 : classes;
    RETURN_IF_ERROR(CheckShape("boxes", boxes, {batch, count, sets, 4},
                               "with one box for all classes or one for each"));
    const int64_t size =
        pad_per_class ? std::min<WideSize>(most, WideSize{most_per_class} * classes) : most;
    RETURN_IF_ERROR(ValidateType({boxes.dtype(), {batch, size, 4}}));
    const Expr corners = boxes.MoveAxis(2, 1).Reshape({batch * sets, count, 4}),
               by_class = scores.MoveAxis(2, 1);
    Expr kept = Suppress(corners, by_class.Reshape({batch * sets, classes / sets, count}),
                         most_per_class, iou_threshold, score_threshold);
    const int64_t each = kept.dim(2), taken = std::min(size, classes * each);
    kept = kept.Reshape({batch, classes, each});

    const Expr candidates =
        WhereElse(AtMost(0, kept), TakeFromRows(by_class, Max(kept, 0)), -INFINITY);
    const Ranked best =
        TopK(candidates.Reshape({batch, classes * each}), 1, taken, /*largest=*/true);
    const Expr numbers = TakeFromRows(kept.Reshape({batch, classes * each}), best.positions);
    const Expr is_valid = AtMost(0, numbers), labels = best.positions / each;
    const Expr rows =
        (Coordinate(numbers, 0) * sets + Min(labels, sets - 1)) * count + Max(numbers, 0);
    const Expr chosen = corners.Reshape({batch * sets * count, 4}).Gather(rows, 0);
    const auto padded = [&](Expr x) {
      return WhereElse(is_valid, x, 0).Pad({0, 0}, {0, size - taken});
    };
    return Exprs{WhereElse(Unsqueeze(is_valid, 2), clip_boxes ? Clamp(chosen, 0, 1) : chosen, 0)
                     .Pad({0, 0, 0}, {0, size - taken, 0}),
                 padded(best.values), padded(labels.Cast(scores.dtype())),
                 Sum(is_valid, {1}).Flat().Cast(DType::kInt32)};
  }
};

}  // namespace

std::vector<OpDef> SuppressionOps() {
  return {
      DefineOp(
          {.name = "NonMaxSuppressionV3",
           .inputs = {Shaped("boxes", "N4"), Shaped("scores", "N")},
           .dtypes = FloatDTypes(),
           .doc = "The int32 numbers of the boxes that overlap no better one too much, best "
                  "first. It computes in float32.",
           .domain = kSmall,
           .call = {"boxes", "scores", "max_output_size", "iou_threshold", "score_threshold"},
           .example = R"({"max_output_size": 3, "iou_threshold": 0.25, "score_threshold": -2})",
           .shapes = OutputShapes::kFromValues},
          NonMaxSuppression()),
      DefineOp({.name = "NMSWithMask",
                .inputs = {Shaped("bboxes", "N5")},
                .dtypes = FloatDTypes(),
                .doc = "Sorts boxes [N,5] by their last column, best first, numbers them, and "
                       "marks those that overlap no better one too much.",
                .domain = kSmall,
                .outputs = {{"selected_boxes"}, {"selected_idx"}, {"selected_mask"}}},
               NmsWithMask()),
      DefineOp(
          {.name = "NonMaxSuppressionWithOverlaps",
           .inputs = {Shaped("overlaps", "NN"), Shaped("scores", "N")},
           .dtypes = FloatDTypes(),
           .doc = "As NonMaxSuppressionV3, from the overlap of each box with each. It keeps at "
                  "most 2048.",
           .domain = kSmall,
           .call = {"overlaps", "scores", "max_output_size", "overlap_threshold",
                    "score_threshold"},
           .example = R"({"max_output_size": 3, "overlap_threshold": 1, "score_threshold": -2})",
           .shapes = OutputShapes::kFromValues},
          WithOverlaps()),
      DefineOp(
          {.name = "CombinedNonMaxSuppression",
           .inputs = {Shaped("boxes", "BNC4"), Shaped("scores", "BNC")},
           .dtypes = FloatDTypes(),
           .doc = "Suppresses within each class of scores [B,N,C], and gives each image's best "
                  "boxes, then zeros. boxes is [B,N,1,4] or [B,N,C,4].",
           .domain = kSmall,
           .outputs = {{"nmsed_boxes"}, {"nmsed_scores"}, {"nmsed_classes"}, {"valid_detections"}},
           .call = {"boxes", "scores", "max_output_size_per_class", "max_total_size",
                    "iou_threshold", "score_threshold"},
           .example =
               R"({"max_output_size_per_class": 2, "max_total_size": 5, "iou_threshold": 0.25, "score_threshold": -2})"},
          Combined()),
  };
}

}  // namespace opserve::ops::mindspore
