// The inputs and outputs that callers see: a configuration, checked against a network and completed
// from it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/network_spec.h"
#include "proto/inference/model_config.pb.h"

namespace opserve::serving {

// Shapes include the batch axis, and their sizes may be kDynamic.
struct Port {
  std::string name;
  size_t index = 0;  // Among the network's inputs or outputs.
  TensorType type;   // As callers see it.
  Dims inner_shape;  // As the network does.
  // Whether the two shapes differ only because Triton shows a scalar as [1].
  bool is_wrapped_scalar = false;
  std::vector<std::string> labels;
};

struct Signature {
  std::vector<Port> inputs, outputs;  // In the configuration's order.
  bool has_batch_axis = false;
  // Unset if the configuration gives no limit, so that the batch axis is only a guess.
  std::optional<int64_t> max_rows;
};

// An input or an output. The type of an output may be unknown.
struct NetworkTensor {
  std::string name;
  std::optional<TensorType> type;
};

// Fills in what `config` leaves out, as Triton does. With `wraps_scalars`, that includes its
// reshape of a tensor with no axes of its own.
absl::StatusOr<Signature> CompleteConfig(inference::ModelConfig& config,
                                         std::span<const NamedType> inputs,
                                         std::span<const NetworkTensor> outputs,
                                         bool wraps_scalars);

// `shape`, which fits `from`, in the form of `to`. The dynamic sizes keep their order.
Dims Reshape(const Dims& shape, const Dims& from, Dims to);

}  // namespace opserve::serving
