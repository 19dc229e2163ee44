// The inputs and outputs that callers see: a configuration, checked against a network and completed
// from it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/network_spec.h"
#include "proto/inference/model_config.pb.h"

namespace opserve::serving {

// Shapes include the batch axis, and their sizes may be kDynamic. [kAnyRank] is any shape.
struct Port {
  std::string name;
  size_t index = 0;  // Among the network's outputs, or those of its inputs that callers send.
  TensorType type;   // As callers see it.
  Dims inner_shape;  // As the network does.
  // Whether the two shapes differ only because Triton shows a scalar as [1].
  bool is_wrapped_scalar = false;
  // Whether it is a scalar input of a model that batches, so that callers repeat it for each row.
  bool is_repeated_scalar = false;
  std::vector<std::string> labels;
  std::optional<Tensor> default_value;  // Of an input that a request may leave out.
};

using PlacesByName = absl::flat_hash_map<std::string, size_t>;

struct Signature {
  std::vector<Port> inputs, outputs;         // In the configuration's order.
  PlacesByName input_places, output_places;  // In those two.
  bool has_batch_axis = false;
  // Unset if the configuration gives no limit, so that the batch axis is only a guess.
  std::optional<int64_t> max_rows;
};

// An input or an output.
struct NetworkTensor {
  std::string name;
  std::optional<TensorType> type;  // That of an output may be unknown.
  bool is_guessed = false;  // Whether the type is that of one plan, since the model declares none.
  std::optional<Tensor> default_value;
  bool is_state = false;  // Such an output is served only if the configuration lists it.
};

// Fills in what `config` leaves out, as Triton does. With `wraps_scalars`, that includes showing a
// tensor with no axes of its own as [1].
absl::StatusOr<Signature> CompleteConfig(inference::ModelConfig& config,
                                         std::span<const NetworkTensor> inputs,
                                         std::span<const NetworkTensor> outputs,
                                         int default_max_batch_size, bool wraps_scalars);

// Gives the shape of an input whose rank the model leaves open, if `config` has its dims. Like
// Triton, it takes sizes of 1 for a scalar. The result must not outlive `config`.
std::function<Dims(const std::string& input)> AssumedShapes(const inference::ModelConfig& config);

// Whether it is a way to declare a scalar, which a configuration cannot say.
bool HasOnlyOnes(const Dims& shape);

// `shape`, which fits `from`, in the form of `to`. The dynamic sizes keep their order.
Dims Reshape(const Dims& shape, const Dims& from, Dims to);

}  // namespace opserve::serving
