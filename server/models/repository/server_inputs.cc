#include "server/models/repository/server_inputs.h"

#include <algorithm>

#include "server/models/repository/ragged_batch.h"
#include "server/models/repository/sequence_inputs.h"

namespace opserve::serving {

absl::StatusOr<std::vector<size_t>> TakeServerInputs(const inference::ModelConfig& config,
                                                     std::vector<NetworkTensor>& inputs) {
  const bool is_sequence = config.has_sequence_batching();
  const std::vector<std::string> names =
      is_sequence ? SequenceInputs::ServerInputs(config) : RaggedBatch::ServerInputs(config);
  if (names.empty()) return std::vector<size_t>();
  const std::string_view field = is_sequence ? "sequence_batching" : "batch_input";
  PlacesByName own;
  for (const std::string& name : names) {
    if (std::ranges::count(inputs, name, &NetworkTensor::name) == 0) {
      return Error(Reason::kInvalidNetwork, "{} names {:?}, which is no input of the model", field,
                   name);
    }
    if (!own.emplace(name, own.size()).second ||
        std::ranges::count(config.input(), name, &inference::ModelInput::name) > 0) {
      return Error(Reason::kInvalidNetwork, "{} fills the input {:?}, so nothing else may list it",
                   field, name);
    }
  }
  std::vector<size_t> places;
  size_t sent = 0;
  for (const NetworkTensor& input : inputs) {
    const auto found = own.find(input.name);
    places.push_back(found == own.end() ? sent++ : inputs.size() - own.size() + found->second);
  }
  std::erase_if(inputs, [&](const NetworkTensor& input) { return own.contains(input.name); });
  return places;
}

}  // namespace opserve::serving
