#include "kernels/ops/lib/windows.h"

#include <algorithm>

#include "kernels/ops/lib/checks.h"

namespace opserve::ops {

absl::Status WindowAttrs::CheckPadding() const {
  if (pad_mode == "pad" || std::ranges::max(padding) == 0) return absl::OkStatus();
  return BadAttribute("padding", "must be 0 unless pad_mode is \"pad\", got {} with {:?}", padding,
                      pad_mode);
}

absl::StatusOr<PlacedWindow> WindowAttrs::Place(Expr x, const Dims& kernel, bool ceil_mode) const {
  RETURN_IF_ERROR(CheckPadding());
  PlacedWindow placed{{kernel, stride, dilation, Dims(rank), Dims(rank)}, Dims(rank, kDynamic)};
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const int64_t size = x.dim(2 + static_cast<int64_t>(axis)), step = stride[axis];
    if (size == kDynamic || kernel[axis] == kDynamic) continue;
    const int64_t span = Narrow(WideSize{kernel[axis] - 1} * dilation[axis] + 1);
    if (span > kMaxAttribute) {
      return Error(Reason::kSizeOverflow, "the span of the kernel {} with dilation {} overflows",
                   kernel, dilation);
    }
    int64_t before = padding[2 * axis], after = padding[2 * axis + 1];
    if (pad_mode == "same" || pad_mode == "same_lower") {
      const int64_t total = std::max<int64_t>(0, (CeilDiv(size, step) - 1) * step + span - size);
      before = pad_mode == "same" ? total / 2 : total - total / 2;
      after = total - before;
    }
    const int64_t spare = before + size + after - span;
    int64_t count = spare < 0 ? 0 : spare / step + 1;
    if (ceil_mode && spare + step > 0) {
      count = CeilDiv(spare, step) + 1;
      if ((count - 1) * step >= size + before) --count;
    }
    if (count < 1) {
      return BadShape(
          "the kernel is too large: kernel_size {} spans {} elements on spatial axis {}, "
          "where x has {} with its padding",
          kernel, span, axis, before + size + after);
    }
    placed.window.pad_before[axis] = before;
    placed.window.pad_after[axis] = after;
    placed.output_sizes[axis] = count;
  }
  return placed;
}

Dims SpatialSizes(const TensorType& type) { return {type.shape.begin() + 2, type.shape.end()}; }

TensorType ImageType(DType dtype, int64_t batch, int64_t channels, const Dims& spatial_sizes) {
  TensorType type{dtype, spatial_sizes};
  type.shape.insert(type.shape.begin(), {batch, channels});
  return type;
}

Expr WithHeight(Expr x) { return x.rank() == 3 ? x.Reshape({x.dim(0), x.dim(1), 1, x.dim(2)}) : x; }

Window WithHeight(Window window) {
  if (window.rank() > 1) return window;
  return {{1, window.size[0]},
          {1, window.stride[0]},
          {1, window.dilation[0]},
          {0, window.pad_before[0]},
          {0, window.pad_after[0]}};
}

Expr Pool(Expr x, prim::Pooling pooling, const PlacedWindow& placed, int64_t divisor) {
  const Expr image = WithHeight(IsFloat(x.dtype()) ? x : x.Cast(DType::kFloat32));
  Dims sizes = placed.output_sizes;
  if (sizes.size() == 1) sizes.insert(sizes.begin(), 1);
  const Value y =
      x.builder().Pool({pooling, WithHeight(placed.window), divisor}, image.value(), sizes);
  return x.Wrap(y).Cast(x.dtype()).Reshape(
      ImageType(x.dtype(), x.dim(0), x.dim(1), placed.output_sizes).shape);
}

}  // namespace opserve::ops
