#include "kernels/ops/onnx/sliding.h"

#include <algorithm>

#include "kernels/ops/lib/checks.h"

namespace opserve::ops::onnx {

void SlidingAttrs::Visit(AttrVisitor& v) {
  v.Optional("strides", strides, Integers{{1}}, "The step between windows. 1 by default.");
  v.Optional("dilations", dilations, Integers{{1}}, "The step between taps. 1 by default.");
  v.Optional("pads", pads, Integers{{0}}, "Before each spatial axis, then after each.");
}

void SlidingAttrs::VisitAutoPad(AttrVisitor& v) {
  v.Optional(
      "auto_pad", auto_pad, OneOf{{"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}},
      "NOTSET uses `pads`. An odd element goes at the end, or with SAME_LOWER at the start.");
}

void SlidingAttrs::VisitKernelShape(AttrVisitor& v) {
  v.Optional("kernel_shape", kernel_shape, Integers{{1}}, "If given, the spatial sizes of W.");
}

absl::Status SlidingAttrs::Check() const {
  if (auto_pad == "NOTSET" || std::ranges::count(pads, 0) == std::ssize(pads)) {
    return absl::OkStatus();
  }
  return BadAttribute("pads", "must be 0 with auto_pad {}, got {}", auto_pad, pads);
}

absl::Status SlidingAttrs::CheckKernelShape(const TensorType& weight) const {
  if (kernel_shape.empty() || kernel_shape == SpatialSizes(weight)) return absl::OkStatus();
  return BadAttribute("kernel_shape", "must be that of W {}, got {}", weight, kernel_shape);
}

absl::StatusOr<WindowAttrs> SlidingAttrs::For(const TensorType& x) const {
  RETURN_IF_ERROR(CheckLength("kernel_shape", kernel_shape, x));
  RETURN_IF_ERROR(CheckLength("strides", strides, x));
  RETURN_IF_ERROR(CheckLength("dilations", dilations, x));
  RETURN_IF_ERROR(CheckLength("pads", pads, x, 2));
  WindowAttrs windows(x.rank() - 2);
  if (!strides.empty()) windows.stride = strides;
  if (!dilations.empty()) windows.dilation = dilations;
  for (size_t i = 0; i < pads.size(); ++i) windows.padding[i] = pads[i % 2 * windows.rank + i / 2];
  windows.pad_mode = auto_pad == "SAME_UPPER"   ? "same"
                     : auto_pad == "SAME_LOWER" ? "same_lower"
                                                : "pad";
  return windows;
}

absl::Status CheckImage(std::string_view name, Expr x, int most) {
  RETURN_IF_ERROR(CheckRank(name, x, 3, most + 2));
  if (std::ranges::count(SpatialSizes(x), 0) == 0) return absl::OkStatus();
  return BadShape("the spatial axes of {} must not be empty, got {}", name, x.type());
}

absl::Status CheckLength(std::string_view name, const Dims& list, const TensorType& x,
                         int per_axis) {
  const int length = per_axis * (x.rank() - 2);
  if (list.empty() || std::ssize(list) == length) return absl::OkStatus();
  return BadAttribute(name, "must have length {} for X {}, got {}", length, x, list);
}

}  // namespace opserve::ops::onnx
