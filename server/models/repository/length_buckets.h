// Pads requests to a few lengths, so that they can share batches, and cuts their outputs back. That
// is right only for a model that masks, so its configuration must ask for it.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "server/models/batching/mover.h"
#include "server/models/repository/signature.h"

namespace opserve::serving {

class LengthBuckets {
 public:
  // The types of the network's outputs for inputs of these.
  using InferTypes = absl::FunctionRef<absl::StatusOr<Types>(const Types&)>;

  static bool IsParameter(std::string_view key);
  static bool IsAskedFor(const inference::ModelConfig& config);
  // Fails if an output follows the length in a way that cutting cannot undo.
  static absl::StatusOr<LengthBuckets> Create(const inference::ModelConfig& config,
                                              const Signature& signature, InferTypes infer_types);

  // Gives the length that they had. It leaves them as they are, and gives none, if their length is
  // a bucket's or beyond the last, or if they have several.
  absl::StatusOr<std::optional<int64_t>> Pad(std::span<Tensor> inputs, const Mover& mover) const;
  absl::Status Cut(std::span<OutputPart> outputs, int64_t length, const Mover& mover) const;

 private:
  absl::Status ReadParameters(const inference::ModelConfig& config, const Signature& signature);
  // With `other_size` for each further dynamic size of a row.
  absl::Status FindOutputAxes(const Signature& signature, InferTypes infer_types,
                              int64_t other_size);

  int axis_ = 0;
  std::vector<int64_t> lengths_;        // Ascending.
  std::map<size_t, Tensor> fills_;      // By input.
  std::map<size_t, Dims> output_axes_;  // By output, those whose size is the length.
};

}  // namespace opserve::serving
