#include "kernels/ops/lib/patches.h"

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/pad.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

// The position on a padded spatial axis of [tap, window].
Expr Taps(Builder& builder, const PlacedWindow& placed, int axis) {
  const Window& window = placed.window;
  const Expr taps = Arange(builder, window.size[axis]).AlongAxis(0, 2) * window.dilation[axis];
  return taps + Arange(builder, placed.output_sizes[axis]) * window.stride[axis];
}

}  // namespace

absl::StatusOr<Expr> Patches(Expr x, const PlacedWindow& placed) {
  const Window& window = placed.window;
  RETURN_IF_ERROR(
      CheckSizeFits({x.dtype(), Joined({SizesBefore(x, 2), window.size, placed.output_sizes})}));
  const PadAmounts amounts{Joined({{0, 0}, window.pad_before}), Joined({{0, 0}, window.pad_after})};
  ASSIGN_OR_RETURN(x, Pad(x, amounts, "constant", x.Scalar(0)));
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int at = 2 + 2 * axis;
    RETURN_IF_ERROR(
        CheckSizeFits(x.type().WithDim(at, window.size[axis] * placed.output_sizes[axis])));
    x = x.Gather(Taps(x.builder(), placed, axis), at).MoveAxis(at, 2 + axis);
  }
  return x;
}

absl::StatusOr<Expr> AddPatches(Expr patches, const PlacedWindow& placed, const Dims& sizes) {
  const auto& [window, counts] = placed;
  Dims order = {0, 1}, merged = SizesBefore(patches, 2);
  for (int axis = 0; axis < window.rank(); ++axis) {
    order.insert(order.end(), {2 + axis, 2 + window.rank() + axis});
    merged.push_back(window.size[axis] * counts[axis]);
  }
  Expr sum = patches.Widen()
                 .Reshape(Joined({SizesBefore(patches, 2), window.size, counts}))
                 .Transpose(order)
                 .Reshape(merged);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t before = window.pad_before[axis], size = sizes[axis];
    const TensorType padded = sum.type().WithDim(2 + axis, before + size + window.pad_after[axis]);
    RETURN_IF_ERROR(CheckSizeFits(padded));
    const Expr taps = Taps(sum.builder(), placed, axis).Flat();
    sum = SumAt(sum, 2 + axis, taps, padded.dim(2 + axis)).Slice(2 + axis, before, size);
  }
  return sum.Cast(patches.dtype());
}

}  // namespace opserve::ops
