// Windows that slide over the spatial axes of a channels-first image.
#pragma once

#include <string>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// A window placed on an input.
struct PlacedWindow {
  Window window;
  Dims output_sizes;  // kDynamic where the input's or the kernel's size is.
};

struct WindowAttrs {
  explicit WindowAttrs(int spatial_rank)
      : rank(spatial_rank), stride(rank, 1), dilation(rank, 1), padding(size_t{2} * rank, 0) {}

  absl::Status CheckPadding() const;

  // `x` is channels-first. With `ceil_mode`, a last window may overhang the padded input.
  absl::StatusOr<PlacedWindow> Place(Expr x, const Dims& kernel, bool ceil_mode = false) const;

  int rank;
  Dims stride, dilation;
  std::string pad_mode = "valid";  // For ONNX also "same_lower": the odd element comes first.
  Dims padding;                    // Before and after, for each axis in turn.
};

// The sizes after the first two.
Dims SpatialSizes(const TensorType& type);
inline Dims SpatialSizes(Expr x) { return SpatialSizes(x.type()); }

TensorType ImageType(DType dtype, int64_t batch, int64_t channels, const Dims& spatial_sizes);

// The primitives need two spatial axes or more. These give a lone one a height of 1.
Expr WithHeight(Expr x);
Window WithHeight(Window window);

// On one to three spatial axes, with windows that prim::Pool takes.
Expr Pool(Expr x, prim::Pooling pooling, const PlacedWindow& placed, int64_t divisor = 1);

}  // namespace opserve::ops
