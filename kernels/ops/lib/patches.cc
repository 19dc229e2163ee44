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
  const int rank = window.rank();
  const TensorType image{patches.dtype(), Joined({SizesBefore(patches, 2), sizes})};
  RETURN_IF_ERROR(CheckSizeFits(image));
  // Of each tap of each window, in the flattened plane.
  Expr positions = Full(patches.builder(), {DType::kInt64, {}}, 0), is_inside = positions.Scalar(1);
  bool is_padded = false;
  for (int axis = 0; axis < rank; ++axis) {
    Dims table(2 * sizes.size(), 1);
    table[axis] = window.size[axis];
    table[rank + axis] = counts[axis];
    const Expr own = Taps(patches.builder(), placed, axis).Reshape(table) - window.pad_before[axis];
    positions = positions * sizes[axis] + own;
    is_inside = is_inside * AtMost(0, own) * Less(own, sizes[axis]);
    is_padded |= window.pad_before[axis] > 0 || window.pad_after[axis] > 0;
  }
  // One more element takes the taps that fall in the padding.
  const int64_t plane = Product(sizes);
  if (is_padded) positions = Where(is_inside, positions, positions.Scalar(plane));
  const Expr planes = patches.Reshape({patches.dim(0), patches.dim(1), positions.count()});
  return SumAt(planes, 2, positions.Flat(), plane + is_padded)
      .Slice(2, 0, plane)
      .Reshape(image.shape);
}

}  // namespace opserve::ops
