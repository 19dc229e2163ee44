#include "kernels/ops/lib/deform.h"

#include <array>

#include "kernels/ops/lib/sampling.h"

namespace opserve::ops {
namespace {

// Samples are [N,G,kh,kw,Ho,Wo].
constexpr int kRank = 6, kTapAxis = 2, kPixelAxis = 4;

// The two elements on either side of each tap, along one spatial axis.
std::array<Taps, 2> Neighbours(Expr shifts, const Window& window, int axis, int64_t size) {
  const auto along = [&](int first_axis, int64_t step) {
    const int at = first_axis + axis;
    return (Arange(shifts.builder(), shifts.dim(at)) * step).AlongAxis(at, kRank);
  };
  const Expr grid = along(kPixelAxis, window.stride[axis]) +
                    along(kTapAxis, window.dilation[axis]) - window.pad_before[axis];
  const Expr shifted = grid.Cast(shifts.dtype()) + shifts;
  // Far outside, it has no weight and no gradient, even if it is not finite.
  const Expr position = Where(Less(-1, shifted) * Less(shifted, size), shifted, shifted.Scalar(-2));
  const Expr floor = position.Apply(Opcode::kFloor), fraction = position - floor;
  return {InsideOnly({floor, 1 - fraction}, size), InsideOnly({floor + 1, fraction}, size)};
}

}  // namespace

Expr DeformedSamples(Expr x, Expr offsets, const Window& window, int64_t offset_groups) {
  const int64_t images = x.dim(0) * offset_groups, height = x.dim(2), width = x.dim(3);
  const Dims samples = {x.dim(0),       offset_groups,  window.size[0],
                        window.size[1], offsets.dim(2), offsets.dim(3)};
  const auto part = [&](int64_t index) {
    const int64_t channels = offsets.dim(1) / 3;
    return offsets.Slice(1, index * channels, channels).Widen().Reshape(samples);
  };
  Dims with_channels = samples;
  with_channels.push_back(1);

  // Each offset group of each image is an image of its own.
  const Expr planes = x.Widen().Reshape({images, x.dim(1) / offset_groups, height, width});
  const Expr image = Arange(x.builder(), images).Reshape({x.dim(0), offset_groups, 1, 1, 1, 1});
  const std::array<Taps, 2> columns = Neighbours(part(0), window, 1, width);
  Expr sum = planes.Scalar(0);
  for (const Taps& row : Neighbours(part(1), window, 0, height)) {
    for (const Taps& column : columns) {
      const Expr is_inside = IsInside(row.elements, height) * IsInside(column.elements, width);
      const Expr values = ChannelsAt(planes, image, Exprs{row.elements, column.elements});
      sum = sum + Where(is_inside.Reshape(with_channels), values, values.Scalar(0)) *
                      (row.weights * column.weights).Reshape(with_channels);
    }
  }
  return (sum * part(2).Reshape(with_channels))
      .MoveAxis(kRank, 2)
      .Reshape({x.dim(0), x.dim(1), Product(window.size), offsets.dim(2) * offsets.dim(3)});
}

Expr ConvolveDeformedSamples(Expr x, Expr weight, Expr offsets, const prim::DeformConv& conv) {
  const Expr samples = DeformedSamples(x, offsets, conv.window, conv.offset_groups);
  const int64_t terms = weight.count() / weight.dim(0);
  return MatMul(weight.Widen().Reshape({conv.groups, weight.dim(0) / conv.groups, terms}),
                samples.Reshape({x.dim(0), conv.groups, terms, samples.dim(3)}))
      .Reshape(offsets.type().WithDim(1, weight.dim(0)).shape)
      .Cast(x.dtype());
}

}  // namespace opserve::ops
