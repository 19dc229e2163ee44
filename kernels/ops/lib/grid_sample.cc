#include "kernels/ops/lib/grid_sample.h"

#include <algorithm>
#include <vector>

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/sampling.h"

namespace opserve::ops {
namespace {

using enum Opcode;

struct Sampler : GridSampling {
  Expr Positions(Expr coordinates, int64_t size) const {
    if (align_corners) return (coordinates + 1) / 2 * (size - 1);
    return ((coordinates + 1) * size - 1) / 2;
  }

  // Only reflection moves an element, since one that is outside reads the border anyway.
  Expr Padded(Expr elements, int64_t size) const {
    if (padding_mode != "reflection" || size == 1) return elements;
    const double mirror = align_corners ? 0 : -0.5, period = 2 * (size - 1 - 2 * mirror);
    const Expr phase = (elements - mirror).Apply(kAbs).Apply(kRemainder, period);
    return Min(phase, period - phase) + mirror;
  }

  // `positions` are [points,1] for each spatial axis. Both give [points,C].
  Expr Nearest(Expr x, Expr images, const Exprs& positions) const {
    Exprs elements;
    Expr is_inside = positions[0].Scalar(1);
    for (int axis = 2; axis < x.rank(); ++axis) {
      const Expr element = positions[axis - 2].Apply(kRound);
      is_inside = is_inside * IsInside(element, x.dim(axis));
      elements.push_back(Padded(element, x.dim(axis)).Flat());
    }
    const Expr y = ChannelsAt(x, images, elements);
    return padding_mode == "zeros" ? Where(is_inside, y, y.Scalar(0)) : y;
  }
  absl::StatusOr<Expr> Interpolated(Expr x, Expr images, const Exprs& positions) const {
    std::vector<Taps> axes;
    for (int axis = 2; axis < x.rank(); ++axis) {
      Taps taps = Filter{mode == "cubic"}.Around(positions[axis - 2], 1);
      if (padding_mode == "zeros") taps = InsideOnly(taps, x.dim(axis));
      axes.push_back(
          {Padded(taps.elements, x.dim(axis)), taps.weights.Cast(SamplingDType(x.dtype()))});
    }
    ASSIGN_OR_RETURN(const Expr y, Interpolate(x, images, axes));
    return y.Cast(x.dtype());
  }
};

}  // namespace

absl::StatusOr<Expr> GridSampling::Sample(Expr x, Expr grid) const {
  const Sampler sampler{*this};
  RETURN_IF_ERROR(CheckRank("grid", grid, x.rank()));
  const int rank = x.rank() - 2;
  RETURN_IF_ERROR(CheckShape("grid", grid, grid.type().WithDim(0, x.dim(0)).WithDim(-1, rank).shape,
                             "a coordinate for each image and spatial axis"));
  const TensorType output = grid.type().WithDim(-1, x.dim(1));
  RETURN_IF_ERROR(CheckSizeFits(output));

  const int64_t points = grid.count() / rank;
  const DType dtype = x.dtype() == DType::kFloat64 ? x.dtype() : AccumulatorOf(grid.dtype());
  Exprs positions;
  for (int axis = 0; axis < rank; ++axis) {
    const Expr coordinates = grid.Reshape({points, rank}).Slice(1, rank - 1 - axis, 1);
    positions.push_back(sampler.Positions(coordinates.Cast(dtype), x.dim(2 + axis)));
  }
  const Expr images =
      ImageOfEachPoint(x.builder(), x.dim(0), points / std::max<int64_t>(x.dim(0), 1));
  ASSIGN_OR_RETURN(const Expr y, mode == "nearest" ? sampler.Nearest(x, images, positions)
                                                   : sampler.Interpolated(x, images, positions));
  return y.Reshape(output.shape).MoveAxis(rank + 1, 1);
}

}  // namespace opserve::ops
