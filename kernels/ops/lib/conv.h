// The checks and the lowering that MindSpore's convolutions share with ONNX's.
#pragma once

#include <optional>
#include <span>

#include "kernels/ops/op.h"

namespace opserve {

// `whose` completes "NAME must divide the 6 ...".
absl::Status CheckDivides(std::string_view name, int64_t groups, int64_t channels,
                          std::string_view whose);

// Both types are channels-first, and `name` is how the op spells its groups.
absl::Status CheckChannels(const TensorType& x, const TensorType& weight, std::string_view name,
                           int64_t groups);

Values WithBias(Values inputs, std::optional<Value> bias);

// Lowers to ordinary convolutions.
struct TransposedConv {
  // The part of the full result along one axis that is the output. It may reach past the end.
  struct Extent {
    int64_t start, size;
  };

  static absl::Status CheckWeight(const TensorType& x, const TensorType& weight, int64_t group);

  // x [N,C,...] and weight [C,O/group,...] have two or three spatial axes.
  Value Lower(Builder& b, Value x, Value weight, std::optional<Value> bias) const;

  Dims stride, dilation;
  int64_t group;
  std::vector<Extent> extents;
};

}  // namespace opserve
