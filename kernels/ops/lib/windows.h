// The attributes and rules that convolutions and pools share.
#pragma once

#include <string>

#include "kernels/ir/builder.h"
#include "kernels/ops/attributes.h"

namespace opserve {

// A window placed on an input.
struct PlacedWindow {
  Window window;
  Dims output_sizes;  // kDynamic where the input's or the kernel's size is.
};

struct WindowAttrs {
  explicit WindowAttrs(int spatial_rank)
      : rank(spatial_rank), stride(rank, 1), dilation(rank, 1), padding(size_t{2} * rank, 0) {}

  Integers PerAxis(int64_t min = 1) const { return {{min}, rank, true}; }
  void VisitPadding(AttrVisitor& v);

  absl::Status CheckPadding() const;

  // `x` is channels-first. With `ceil_mode`, a last window may overhang the padded input.
  absl::StatusOr<PlacedWindow> Place(const TensorType& x, const Dims& kernel,
                                     bool ceil_mode = false) const;

  int rank;
  Dims stride, dilation;
  std::string pad_mode = "valid";  // For ONNX also "same_lower": the odd cell comes first.
  Dims padding;                    // Before and after, for each axis in turn.
};

// The `data_format` attribute. Ops compute channels-first, and views take care of the rest.
struct DataFormat {
  explicit DataFormat(int spatial_rank) : name(spatial_rank == 2 ? "NCHW" : "NCDHW") {}

  void Visit(AttrVisitor& v);

  TensorType ToChannelsFirst(TensorType type) const;
  TensorType FromChannelsFirst(TensorType type) const;
  Value ToChannelsFirst(Builder& b, Value x) const;
  Value FromChannelsFirst(Builder& b, Value x) const;

  std::string name;
};

// The sizes after the first two.
Dims SpatialSizes(const TensorType& type);

TensorType ImageType(DType dtype, int64_t batch, int64_t channels, const Dims& spatial_sizes);

}  // namespace opserve
