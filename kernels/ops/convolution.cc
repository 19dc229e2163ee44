#include "kernels/ops/convolution.h"

#include <algorithm>

#include "kernels/ops/checks.h"
#include "kernels/ops/windows.h"

namespace opserve {
namespace {

constexpr int64_t kMaxFlippedTaps = 1 << 20;

// From [C,O/group,...] to [O,C/group,...], with the taps reversed.
Value FlipWeight(Builder& b, Value weight, int64_t group) {
  const TensorType type = b.type(weight);
  const int64_t inputs = type.dim(0) / group, outputs = type.dim(1);
  const int64_t taps = Product(SpatialSizes(type));
  std::vector<double> backwards(taps);
  for (int64_t tap = 0; tap < taps; ++tap) backwards[tap] = static_cast<double>(taps - 1 - tap);
  weight = b.MoveAxis(b.Reshape(weight, {group, inputs, outputs, taps}), 2, 1);
  weight = b.Gather(weight, b.Constant({DType::kInt32, {taps}}, backwards), 3);
  return b.Reshape(weight, type.WithDim(0, group * outputs).WithDim(1, inputs).shape);
}

}  // namespace

absl::Status CheckDivides(std::string_view name, int64_t groups, int64_t channels,
                          std::string_view whose) {
  if (channels == kDynamic || channels % groups == 0) return absl::OkStatus();
  return BadAttribute(name, "must divide the {} {}, got {}", channels, whose, groups);
}

absl::Status CheckChannels(const TensorType& x, const TensorType& weight, std::string_view name,
                           int64_t groups) {
  RETURN_IF_ERROR(CheckDivides(name, groups, x.dim(1), "channels of x"));
  RETURN_IF_ERROR(CheckDivides(name, groups, weight.dim(0), "output channels of weight"));
  const int64_t needed = ProductOrDynamic({weight.dim(1), groups});
  if (MayEqual(x.dim(1), needed)) return absl::OkStatus();
  return BadShape("x has {} channels, but a weight of {} input channels with {}={} needs {}",
                  x.dim(1), weight.dim(1), name, groups, needed);
}

Values WithBias(Values inputs, std::optional<Value> bias) {
  if (bias) inputs.push_back(*bias);
  return inputs;
}

absl::Status TransposedConv::CheckWeight(const TensorType& x, const TensorType& weight,
                                         int64_t group) {
  RETURN_IF_ERROR(CheckDivides("group", group, x.dim(1), "channels of x"));
  if (!MayEqual(x.dim(1), weight.dim(0))) {
    return BadShape("x has {} channels, but weight {} needs {}", x.dim(1), weight, weight.dim(0));
  }
  if (ProductOrDynamic(SpatialSizes(weight)) > kMaxFlippedTaps) {
    return BadShape("the kernel of weight {} has more than {} taps", weight, kMaxFlippedTaps);
  }
  return absl::OkStatus();
}

Value TransposedConv::Lower(Builder& b, Value x, Value weight, std::optional<Value> bias) const {
  const Dims sizes = SpatialSizes(b.type(x));
  const int rank = static_cast<int>(sizes.size());
  Window window{SpatialSizes(b.type(weight)), Dims(rank, 1), dilation};
  Dims between = {0, 0};
  std::vector<Extent> crops;
  for (int axis = 0; axis < rank; ++axis) {
    const auto [start, size] = extents[axis];
    const int64_t reach = window.span(axis) - 1;
    const int64_t spread = (sizes[axis] - 1) * stride[axis] + 1;
    between.push_back(stride[axis] - 1);
    window.pad_before.push_back(std::max<int64_t>(reach - start, 0));
    window.pad_after.push_back(std::max<int64_t>(start + size - spread, 0));
    crops.push_back({std::max<int64_t>(start - reach, 0), size});
  }
  x = b.Pad(x, Dims(rank + 2), Dims(rank + 2), between);
  Value y = b.Conv({window, group, {.bias = bias.has_value()}},
                   WithBias({x, FlipWeight(b, weight, group)}, bias));
  for (int axis = 0; axis < rank; ++axis) {
    y = b.Slice(y, 2 + axis, crops[axis].start, crops[axis].size);
  }
  return y;
}

}  // namespace opserve
