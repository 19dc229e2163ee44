// The steps of an ensemble as a graph of its tensors, and ensembles as a graph of their members.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <vector>

#include "kernels/core/status.h"
#include "proto/inference/model_config.pb.h"

namespace opserve::serving {

inline constexpr int kMaxEnsembleDepth = 32;

// Steps that need nothing of each other, and so run side by side.
struct Wave {
  static constexpr size_t kMaxSteps = 8;

  std::vector<int> steps;
  std::vector<std::string> last_read;  // The tensors that nothing needs afterwards.
};

// Fails on a tensor that is not made exactly once, and on a cycle.
absl::StatusOr<std::vector<Wave>> WavesOf(const inference::ModelConfig& config);

// `step 2 (model "m")`
std::string DescribeStep(const inference::ModelConfig& config, int step);

// Those that its steps name. None for a model that is no ensemble.
std::vector<std::string> MembersOf(const inference::ModelConfig& config);

// Its members and theirs, each after its own. Fails on a cycle.
absl::StatusOr<std::vector<std::string>> AllMembersOf(
    const inference::ModelConfig& config,
    absl::FunctionRef<std::vector<std::string>(const std::string&)> members_of);

}  // namespace opserve::serving
