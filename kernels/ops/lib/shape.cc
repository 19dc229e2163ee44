#include "kernels/ops/lib/shape.h"

#include <utility>

namespace opserve::ops {

Dims SizesBefore(Expr x, int axis) {
  Dims sizes = x.shape();
  sizes.resize(axis);
  return sizes;
}

Dims SizesFrom(Expr x, int axis) {
  const Dims shape = x.shape();
  return {shape.begin() + axis, shape.end()};
}

Dims Joined(std::initializer_list<Dims> lists) {
  Dims all;
  for (const Dims& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Expr Coordinate(Expr x, int axis) {
  return Arange(x.builder(), x.dim(axis)).AlongAxis(axis, x.rank());
}

DType PositionDTypeFor(Expr x, int64_t bound) {
  return x.dtype() == DType::kFloat32 && bound < (1 << 24) ? x.dtype() : DType::kInt64;
}

Expr DiagonalNumbers(Builder& builder, int64_t rows, int64_t columns) {
  const Expr row = Arange(builder, rows).AlongAxis(0, 2);
  return Arange(builder, columns) - row;
}

Expr Unsqueeze(Expr x, int axis) {
  return x.Reshape(Joined({SizesBefore(x, axis), {1}, SizesFrom(x, axis)}));
}

absl::StatusOr<Expr> Squeeze(Expr x, std::string_view name, const Dims& axes) {
  ASSIGN_OR_RETURN(const Dims removed, ResolveAxes(name, axes, x.rank()));
  for (const int64_t axis : removed) {
    if (x.dim(axis) != 1) return BadShape("axis {} of {} must have size 1", axis, x.type());
  }
  return x.Squeeze(removed);
}

Expr Squeeze(Expr x) {
  Dims shape = x.shape();
  Erase(shape, 1);
  return x.Reshape(std::move(shape));
}

Expr Stack(std::span<const Expr> parts, int axis) {
  Exprs slices;
  for (const Expr part : parts) slices.push_back(Unsqueeze(part, axis));
  return Concat(slices, axis);
}

Expr Reverse(Expr x, int axis) {
  return x.is_empty() ? x : x.StridedSlice(axis, x.dim(axis) - 1, -1, x.dim(axis));
}

absl::StatusOr<Expr> Tile(Expr x, const Dims& times) {
  // One copy repeats several axes, unless its runs would be short: they are lengthened first.
  constexpr int64_t kShortRun = 64, kMaxAxes = 3;
  for (int end = x.rank(); end > 0;) {
    TensorType tiled = x.type();
    Expr repeated = x;
    for (int axes = 0; end > 0 && axes < kMaxAxes;) {
      if (times[--end] == 1) continue;
      tiled.shape[end] = Narrow(WideSize{x.dim(end)} * times[end]);
      RETURN_IF_ERROR(ValidateType(tiled));
      repeated = Unsqueeze(repeated, end);
      repeated = repeated.Broadcast(repeated.type().WithDim(end, times[end]).shape);
      if (axes++ == 0 && ProductOrDynamic(SizesFrom(x, end)) < kShortRun) break;
    }
    x = repeated.Reshape(tiled.shape);
  }
  return x;
}

absl::StatusOr<Expr> DepthToSpace(Expr x, std::string_view name, int64_t side, bool depth_first) {
  RETURN_IF_ERROR(CheckRank("input", x, 4));
  const int64_t n = x.dim(0), height = x.dim(2), width = x.dim(3);
  if (x.dim(1) % (side * side) != 0) {
    return BadAttribute(name, "squared must divide the channels of input {}, got {}", x.type(),
                        side);
  }
  const int64_t depth = x.dim(1) / (side * side);
  RETURN_IF_ERROR(CheckSizeFits({x.dtype(), {n, depth, height, side, width, side}}));
  const Expr blocks =
      depth_first ? x.Reshape({n, depth, side, side, height, width}).Transpose({0, 1, 4, 2, 5, 3})
                  : x.Reshape({n, side, side, depth, height, width}).Transpose({0, 3, 4, 1, 5, 2});
  return blocks.Reshape({n, depth, height * side, width * side});
}

absl::StatusOr<Expr> SpaceToDepth(Expr x, std::string_view name, int64_t side) {
  RETURN_IF_ERROR(CheckRank("input", x, 4));
  const int64_t n = x.dim(0), depth = x.dim(1);
  if (x.dim(2) % side != 0 || x.dim(3) % side != 0) {
    return BadAttribute(name, "must divide the height and the width of input {}, got {}", x.type(),
                        side);
  }
  const int64_t height = x.dim(2) / side, width = x.dim(3) / side;
  const TensorType blocks{x.dtype(), {n, depth, height, side, width, side}};
  RETURN_IF_ERROR(CheckSizeFits(blocks));
  return x.Reshape(blocks.shape)
      .Transpose({0, 3, 5, 1, 2, 4})
      .Reshape({n, side * side * depth, height, width});
}

Expr Triangle(Expr x, Expr edge, bool upper) {
  const int64_t rows = x.dim(-2), columns = x.dim(-1);
  const DType dtype = PositionDTypeFor(x, rows + columns);
  const Expr row = Arange(x.builder(), rows).AlongAxis(0, 2);
  const Expr crossing = (row + Clamp(edge, -rows, columns)).Cast(dtype);
  const Expr column = Arange(x.builder(), columns).Cast(dtype);
  const Expr is_kept = upper ? AtMost(crossing, column) : AtMost(column, crossing);
  return Where(is_kept, x, x.Scalar(0));
}

}  // namespace opserve::ops
