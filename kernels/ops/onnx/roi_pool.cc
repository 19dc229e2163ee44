#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/sampling.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/sliding.h"

namespace opserve::ops::onnx {
namespace {

using enum Opcode;
using prim::Reduction;

// Ties round away from 0.
Expr RoundAway(Expr x) {
  const Expr whole = Trunc(x);
  return whole + Trunc((x - whole) * 2);
}

// The bins of each region along one axis, as int64 [regions,bins]. They end at the image's edges.
struct Bins {
  static Bins Between(Expr first, Expr last, int64_t count, int64_t size) {
    const Expr step = Max(last - first + 1, 1) / count;
    const Expr number = Arange(first.builder(), count).Cast(first.dtype());
    const auto in_image = [&](Expr offset) { return ClampedIndex(first + offset, size + 1); };
    const Expr start = in_image((number * step).Apply(kFloor));
    return {start, Max(in_image(Ceil((number + 1) * step)) - start, 0)};
  }

  Expr start, length;
};

struct MaxRoiPool {
  Dims pooled_shape;
  double spatial_scale = 1;

  void Attrs(AttrVisitor& v) {
    v.Required("pooled_shape", pooled_shape, Integers{{1}, 2},
               "How many bins a region has, down and across.");
    v.Optional("spatial_scale", spatial_scale, Real(), "Scales the regions' corners.");
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr rois) const {
    RETURN_IF_ERROR(CheckRank("X", x, 4));
    RETURN_IF_ERROR(CheckImage("X", x));
    RETURN_IF_ERROR(CheckRank("rois", rois, 2));
    RETURN_IF_ERROR(
        CheckShape("rois", rois, {rois.dim(0), 5}, "an image, x1, y1, x2 and y2 in each row"));
    const TensorType y = ImageType(x.dtype(), rois.dim(0), x.dim(1), pooled_shape);
    RETURN_IF_ERROR(ValidateType(y));
    if (y.element_count() == 0) return Full(lowering, y, 0);

    const auto corner = [&](int column) {
      return RoundAway(rois.Slice(1, column, 1).Widen() * spatial_scale);
    };
    const Bins bins[] = {Bins::Between(corner(2), corner(4), pooled_shape[0], x.dim(2)),
                         Bins::Between(corner(1), corner(3), pooled_shape[1], x.dim(3))};
    const Exprs longest = {bins[0].length.Reduce(Reduction::kMax, {0, 1}),
                           bins[1].length.Reduce(Reduction::kMax, {0, 1})};
    ASSIGN_OR_RETURN(const Dims tap_counts,
                     KnownInts(lowering, "the largest bin", Max(Concat(longest, 0), 1).Flat()));

    // Each bin is a point. One that is shorter than the longest repeats its last element.
    const Dims grid = {rois.dim(0), pooled_shape[0], pooled_shape[1]};
    const auto of_points = [&](Expr table, int axis) {
      Dims shape = {grid[0], 1, 1};
      shape[1 + axis] = table.dim(1);
      return table.Reshape(shape).Broadcast(grid).Reshape({Product(grid), 1});
    };
    std::vector<Taps> taps;
    Expr is_filled = bins[0].length.Scalar(1);
    for (const int axis : {0, 1}) {
      RETURN_IF_ERROR(CheckSizeFits({DType::kInt64, {Product(grid), tap_counts[axis]}}));
      const Expr length = of_points(bins[axis].length, axis);
      const Expr elements =
          of_points(bins[axis].start, axis) + Min(Arange(lowering, tap_counts[axis]), length - 1);
      taps.push_back({elements, Full(lowering, elements.type().WithDType(x.dtype()), 1)});
      is_filled = Min(is_filled, length);
    }
    ASSIGN_OR_RETURN(const Expr images, CheckedPositions(rois.Slice(1, 0, 1), x.dim(0)));
    ASSIGN_OR_RETURN(const Expr maxima,
                     Interpolate(x, of_points(images, 0).Flat(), taps, Reduction::kMax));
    return WhereElse(is_filled, maxima, 0)
        .Reshape({grid[0], grid[1], grid[2], x.dim(1)})
        .MoveAxis(3, 1);
  }
};

}  // namespace

std::vector<OpDef> RoiPoolOps() {
  return {
      DefineOp({.name = "onnx.MaxRoiPool",
                .inputs = {"X", Exact("rois", FloatDTypes())},
                .dtypes = FloatDTypes(),
                .doc = "The largest value in each bin of each region of X [N,C,H,W]. A bin outside "
                       "the image gives 0.",
                .fails_on_data = true},
               MaxRoiPool()),
  };
}

}  // namespace opserve::ops::onnx
