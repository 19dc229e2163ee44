// Bounding boxes, as x, y, x and y. A box includes the pixel at its end.

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;
using prim::Reduction;

absl::Status CheckBoxes(std::string_view name, Expr boxes, int64_t columns = 4) {
  RETURN_IF_ERROR(CheckRank(name, boxes, 2));
  return CheckShape(name, boxes, {boxes.dim(0), columns}, "a row for each box");
}

// These give x and y on the last axis.
Expr Start(Expr boxes) { return boxes.Slice(boxes.rank() - 1, 0, 2); }
Expr End(Expr boxes) { return boxes.Slice(boxes.rank() - 1, 2, 2); }
Expr Size(Expr boxes) { return End(boxes) - Start(boxes) + 1; }
Expr Centre(Expr boxes) { return (Start(boxes) + End(boxes)) * 0.5; }

struct Iou {
  std::string mode = "iou";

  void Attrs(AttrVisitor& v) {
    v.Optional("mode", mode, OneOf{{"iou", "iof"}}, "Over the union, or over the box of gt_boxes.");
  }
  absl::StatusOr<Expr> Lower(Expr anchor_boxes, Expr gt_boxes) const {
    RETURN_IF_ERROR(CheckBoxes("anchor_boxes", anchor_boxes));
    RETURN_IF_ERROR(CheckBoxes("gt_boxes", gt_boxes));
    const int64_t rows = gt_boxes.dim(0), columns = anchor_boxes.dim(0);
    RETURN_IF_ERROR(ValidateType({DType::kFloat64, {rows, columns, 2}}));
    const Expr a = anchor_boxes.Widen().Reshape({1, columns, 4}),
               b = gt_boxes.Widen().Reshape({rows, 1, 4});
    const auto area = [](Expr size) { return size.Slice(2, 0, 1) * size.Slice(2, 1, 1); };
    const Expr shared = area(Max(Min(End(a), End(b)) - Max(Start(a), Start(b)) + 1, 0));
    const Expr whole = mode == "iou" ? area(Size(a)) + area(Size(b)) - shared : area(Size(b));
    return (shared / (whole + 1e-10)).Reshape({rows, columns}).Cast(gt_boxes.dtype());
  }
};

struct BoxCoding {
  std::vector<double> means = {0, 0, 0, 0}, stds = {1, 1, 1, 1};

  void Attrs(AttrVisitor& v) {
    v.Optional("means", means, Reals(), "Of the four deltas.");
    v.Optional("stds", stds, Reals(), "Of the four deltas.");
  }
  absl::Status CheckCall(Expr anchors, std::string_view name, Expr other) const {
    if (means.size() != 4 || stds.size() != 4) {
      return BadAttribute("means", "and stds must each hold 4 numbers, got {} and {}", means, stds);
    }
    RETURN_IF_ERROR(CheckBoxes("anchor_box", anchors));
    return CheckShape(name, other, anchors.shape(), "that of anchor_box");
  }
};

Expr Like(Expr x, std::span<const double> values) { return Vector(x.builder(), x.dtype(), values); }

struct BoundingBoxEncode : BoxCoding {
  absl::StatusOr<Expr> Lower(Expr anchors, Expr truths) const {
    RETURN_IF_ERROR(CheckCall(anchors, "groundtruth_box", truths));
    const Expr from = anchors.Widen(), to = truths.Widen();
    const Expr deltas = Concat(
        Exprs{(Centre(to) - Centre(from)) / Size(from), (Size(to) / Size(from)).Apply(kLog)}, 1);
    return ((deltas - Like(deltas, means)) / Like(deltas, stds)).Cast(anchors.dtype());
  }
};

struct BoundingBoxDecode : BoxCoding {
  Dims max_shape;
  double wh_ratio_clip = 0.016;

  void Attrs(AttrVisitor& v) {
    v.Required("max_shape", max_shape, Integers{{0}, 2}, "The largest y and x.");
    BoxCoding::Attrs(v);
    v.Optional("wh_ratio_clip", wh_ratio_clip, Real{.min = 0, .excludes_min = true},
               "A size changes by at most this factor, or its inverse.");
  }
  absl::StatusOr<Expr> Lower(Expr anchors, Expr coded) const {
    RETURN_IF_ERROR(CheckCall(anchors, "deltas", coded));
    const Expr from = anchors.Widen(),
               deltas = coded.Widen() * Like(from, stds) + Like(from, means);
    const double limit = std::abs(std::log(wh_ratio_clip));
    const Expr centre = Centre(from) + Size(from) * Start(deltas);
    const Expr half = Size(from) * Clamp(End(deltas), -limit, limit).Apply(kExp) * 0.5;
    const Expr largest =
        Ints(from.builder(), {max_shape[1], max_shape[0], max_shape[1], max_shape[0]});
    return Clamp(Concat(Exprs{centre - half + 0.5, centre + half - 0.5}, 1), 0,
                 largest.Cast(from.dtype()))
        .Cast(anchors.dtype());
  }
};

struct CheckValid {
  absl::StatusOr<Expr> Lower(Expr bboxes, Expr img_metas) const {
    RETURN_IF_ERROR(CheckBoxes("bboxes", bboxes));
    RETURN_IF_ERROR(CheckShape("img_metas", img_metas, {3}, "a height, a width and a ratio"));
    const Expr boxes = bboxes.Cast(DType::kFloat64), metas = img_metas.Cast(DType::kFloat64);
    const Expr last = metas.StridedSlice(0, 1, -1, 2) * metas.Slice(0, 2, 1) - 1;
    const Expr is_inside = AtMost(0, Start(boxes)) * AtMost(End(boxes), last);
    return is_inside.Reduce(Reduction::kMin, {1}).Flat().Cast(DType::kBool);
  }
};

}  // namespace

std::vector<OpDef> BoxOps() {
  // Such boxes have sizes above 0.
  constexpr Domain kCorners{0.1, 0.9, Domain::Edges::kNone};
  return {
      DefineOp({.name = "IOU",
                .inputs = {Shaped("anchor_boxes", "N4"), Shaped("gt_boxes", "M4")},
                .dtypes = FloatDTypes(),
                .doc = "The [M,N] overlaps of gt_boxes [M,4] with anchor_boxes [N,4]. A box "
                       "includes the pixel at its end.",
                .domain = kCorners},
               Iou()),
      DefineOp({.name = "BoundingBoxEncode",
                .inputs = {Shaped("anchor_box", "N4"), Shaped("groundtruth_box", "N4")},
                .dtypes = FloatDTypes(),
                .doc = "The shifts of each box's centre, over its anchor's size, and the "
                       "logarithms of their sizes' ratios, standardised.",
                .domain = kCorners},
               BoundingBoxEncode()),
      DefineOp({.name = "BoundingBoxDecode",
                .inputs = {Shaped("anchor_box", "N4"), Shaped("deltas", "N4")},
                .dtypes = FloatDTypes(),
                .doc = "The inverse of BoundingBoxEncode, clipped to the image.",
                .domain = kCorners,
                .example = R"({"max_shape": [3, 4]})"},
               BoundingBoxDecode()),
      DefineOp({.name = "CheckValid",
                .inputs = {Shaped("bboxes", "N4"), Shaped("img_metas", "3")},
                .dtypes = NumberDTypes(),
                .doc = "Whether each box lies in an image of the height and width in img_metas, "
                       "times its ratio.",
                .domain = kPositive},
               CheckValid()),
  };
}

}  // namespace opserve::ops::mindspore
