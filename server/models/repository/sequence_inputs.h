// The inputs that the server adds to a sequence's requests: its controls, and its implicit state.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/models/batching/mover.h"
#include "server/models/batching/sequence_table.h"
#include "server/models/repository/model_files.h"
#include "server/models/repository/signature.h"

namespace opserve::serving {

class SequenceInputs {
 public:
  // The network's inputs that the server fills, in the order in which Append adds them.
  static std::vector<std::string> ServerInputs(const inference::ModelConfig& config);

  // `network` has all of those.
  static absl::StatusOr<SequenceInputs> Create(const inference::ModelConfig& config,
                                               const Network& network, const ModelFiles& files,
                                               Device& host);

  // `state` is empty for a sequence's first request.
  absl::Status Append(const SequenceTag& tag, std::span<const Tensor> state, Device& host,
                      std::vector<Tensor>& inputs) const;
  // From a request's outputs.
  absl::StatusOr<std::vector<Tensor>> NextState(std::span<const OutputPart> outputs,
                                                const Mover& mover) const;

 private:
  struct Control {
    inference::ModelSequenceBatching::Control::Kind kind;
    TensorType type;             // With one element.
    std::vector<Tensor> values;  // For false and for true. None for the id.
  };
  struct State {
    std::string output_name;
    size_t output;
    TensorType type;
    Tensor initial;
  };

  class Reader;

  std::vector<Control> controls_;
  std::vector<State> states_;
};

}  // namespace opserve::serving
