#include "kernels/ops/lib/windows.h"

#include <algorithm>

#include "kernels/ops/lib/checks.h"

namespace opserve {

void WindowAttrs::VisitPadding(AttrVisitor& v) {
  v.Optional("pad_mode", pad_mode, OneOf{{"valid", "same", "pad"}},
             "`same` puts an odd cell of padding at the end, and `pad` uses `padding`.");
  v.Optional(
      "padding", padding, Integers{{0}, 2 * rank, true},
      rank == 2 ? "Top, bottom, left and right." : "Head, tail, top, bottom, left and right.");
}

absl::Status WindowAttrs::CheckPadding() const {
  if (pad_mode == "pad" || std::ranges::max(padding) == 0) return absl::OkStatus();
  return BadAttribute("padding", "must be 0 unless pad_mode is \"pad\", got {} with {:?}", padding,
                      pad_mode);
}

absl::StatusOr<PlacedWindow> WindowAttrs::Place(const TensorType& x, const Dims& kernel,
                                                bool ceil_mode) const {
  RETURN_IF_ERROR(CheckPadding());
  PlacedWindow placed{{kernel, stride, dilation, Dims(rank), Dims(rank)}, Dims(rank, kDynamic)};
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const int64_t size = x.shape[2 + axis], step = stride[axis];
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
    const int64_t room = before + size + after - span;
    int64_t count = room < 0 ? 0 : room / step + 1;
    if (ceil_mode && room + step > 0) {
      count = CeilDiv(room, step) + 1;
      if ((count - 1) * step >= size + before) --count;
    }
    if (count < 1) {
      return BadShape(
          "the kernel is too large: kernel_size {} spans {} cells on spatial axis {}, "
          "where x has {} with its padding",
          kernel, span, axis, before + size + after);
    }
    placed.window.pad_before[axis] = before;
    placed.window.pad_after[axis] = after;
    placed.output_sizes[axis] = count;
  }
  return placed;
}

void DataFormat::Visit(AttrVisitor& v) {
  v.Optional("data_format", name, name == "NCDHW" ? OneOf{{"NCDHW"}} : OneOf{{"NCHW", "NHWC"}},
             "Where the channel axis is.");
}

TensorType DataFormat::ToChannelsFirst(TensorType type) const {
  if (name == "NHWC") std::rotate(type.shape.begin() + 1, type.shape.end() - 1, type.shape.end());
  return type;
}

TensorType DataFormat::FromChannelsFirst(TensorType type) const {
  if (name == "NHWC") std::rotate(type.shape.begin() + 1, type.shape.begin() + 2, type.shape.end());
  return type;
}

Value DataFormat::ToChannelsFirst(Builder& b, Value x) const {
  return name == "NHWC" ? b.MoveAxis(x, 3, 1) : x;
}

Value DataFormat::FromChannelsFirst(Builder& b, Value x) const {
  return name == "NHWC" ? b.MoveAxis(x, 1, 3) : x;
}

Dims SpatialSizes(const TensorType& type) { return {type.shape.begin() + 2, type.shape.end()}; }

TensorType ImageType(DType dtype, int64_t batch, int64_t channels, const Dims& spatial_sizes) {
  TensorType type{dtype, spatial_sizes};
  type.shape.insert(type.shape.begin(), {batch, channels});
  return type;
}

}  // namespace opserve
