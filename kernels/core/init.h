// MindSpore's initializers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "kernels/core/tensor.h"

namespace opserve {

// A field that is unset takes the kind's default. Setting one that the kind lacks is an error.
struct Initializer {
  std::string kind;
  uint64_t seed = 0;
  std::optional<double> value, sigma, mean, a, b, scale, negative_slope, gain;
};

// One initializer and type always give the same tensor. `may_go_on`, if set, is polled while a
// large one is drawn at random.
absl::StatusOr<Tensor> Initialize(const Initializer& init, TensorType type,
                                  Device& host = UnmeteredHost(),
                                  const std::function<absl::Status()>& may_go_on = nullptr);

}  // namespace opserve
