// ONNX's attributes for a window that slides over the spatial axes.
#pragma once

#include <optional>
#include <string>

#include "kernels/ops/attributes.h"
#include "kernels/ops/lib/windows.h"

namespace opserve::ops::onnx {

// The lists are empty where they are not given.
struct SlidingAttrs {
  void Visit(AttrVisitor& v);
  void VisitAutoPad(AttrVisitor& v);
  // For the convolutions, whose weight gives the same sizes.
  void VisitKernelShape(AttrVisitor& v);

  absl::Status Check() const;
  absl::Status CheckKernelShape(const TensorType& weight) const;

  // With the defaults filled in, for an image of this type.
  absl::StatusOr<WindowAttrs> For(const TensorType& x) const;

  std::string auto_pad = "NOTSET";
  Dims kernel_shape, strides, dilations, pads;
};

// Whether x is [N,C,...] with one to `most` spatial axes, none of them empty.
absl::Status CheckImage(std::string_view name, Expr x, int most = kMaxRank - 2);

// Whether a list is absent, or has `per_axis` entries for each spatial axis of x.
absl::Status CheckLength(std::string_view name, const Dims& list, const TensorType& x,
                         int per_axis = 1);

}  // namespace opserve::ops::onnx
