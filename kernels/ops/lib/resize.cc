#include "kernels/ops/lib/resize.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/ir/indexing_composites.h"
#include "kernels/ops/lib/checks.h"

namespace opserve::ops {

Expr ResizeNearest(Expr x, int axis, Expr positions) {
  return x.Gather(ClampedIndex(positions, x.dim(axis)), axis);
}

Expr ResizeByTaps(Expr x, int axis, const Taps& taps) {
  const auto body = [axis](const Exprs& inputs) {
    const Expr samples = inputs[0], weights = inputs[2];
    Dims along = weights.shape();
    along.resize(samples.rank() + 1 - axis, 1);
    return Weighted(samples.Gather(inputs[1], axis), weights.Reshape(along))
        .Reduce(prim::Reduction::kSum, {axis})
        .Squeeze({axis});
  };
  const Dims table = BroadcastShapes(taps.elements.shape(), taps.weights.shape())
                         .value();  // NOLINT(*-optional-access)
  const Expr positions = ClampedIndex(taps.elements, x.dim(axis)).Broadcast(table);
  const Expr weights = taps.weights.Broadcast(table);
  const TensorType type = x.type().WithDim(axis, table[1]).WithDType(weights.dtype());
  return Composed(composites::kResample, {axis}, {x, positions, weights}, type, body);
}

absl::StatusOr<Expr> Resize(Expr x, int axis, Expr positions, const Filter& filter,
                            bool excludes_outside) {
  const int64_t from = x.dim(axis), to = positions.count();
  RETURN_IF_ERROR(CheckSizeFits(x.type().WithDim(axis, ProductOrDynamic({filter.width(), to}))));
  Taps taps = filter.Around(positions.AlongAxis(1, 2), 0);
  if (excludes_outside) taps = InsideOnly(taps, from);
  Expr weights = taps.weights.Cast(SamplingDType(x.dtype()));
  if (excludes_outside || filter.scale < 1) {
    weights = weights / weights.Reduce(prim::Reduction::kSum, {0});
  }
  return ResizeByTaps(x, axis, {taps.elements, weights});
}

Expr ResizeByLerp(Expr x, int axis, std::span<const double> positions) {
  const auto table = [&](DType dtype, double (*entry)(double)) {
    std::vector<double> entries(positions.size());
    std::ranges::transform(positions, entries.begin(), entry);
    return Vector(x.builder(), dtype, entries);
  };
  const Expr low = x.Gather(table(DType::kInt64, [](double at) { return std::floor(at); }), axis);
  const Expr high = x.Gather(table(DType::kInt64, [](double at) { return std::ceil(at); }), axis);
  const Expr fraction = table(x.dtype(), [](double at) { return at - std::floor(at); });
  return low + (high - low) * fraction.AlongAxis(axis, x.rank());
}

}  // namespace opserve::ops
