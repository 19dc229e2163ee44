// A model's configuration as its author wrote it, before it meets the network.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/compiler/run_options.h"
#include "kernels/core/status.h"
#include "proto/inference/model_config.pb.h"

namespace opserve::serving {

inline constexpr std::string_view kConfigFile = "config.pbtxt";

// Both refuse a field that Triton does not have either, since it is a typo.
absl::StatusOr<inference::ModelConfig> ParseConfigText(std::string_view text);
absl::StatusOr<inference::ModelConfig> ParseConfigJson(std::string_view json);

// Names all that the configuration asks for and opserve cannot do, and else what is wrong with it.
absl::Status CheckConfig(const inference::ModelConfig& config, std::string_view model_name);

// Refuses what would change Triton's results on a GPU, and counts for nothing on a CPU. `text` is
// what `config` was parsed from, in either form.
absl::Status CheckForGpu(const inference::ModelConfig& config, std::string_view text);

// The precision and `exact` that its `parameters` choose.
absl::StatusOr<RunOptions> RunOptionsOf(const inference::ModelConfig& config);

// Adds to its `parameters` what it leaves open, and a saved network has.
void CompleteParameters(inference::ModelConfig& config, const RunOptions& saved);

// The fields and parameters that are set and change nothing here.
std::vector<std::string> IgnoredFields(const inference::ModelConfig& config);

// Those of the ascending `present` that its policy serves. There is at least one. As Triton does,
// it logs those that the policy names and that are missing.
absl::StatusOr<std::vector<int64_t>> SelectVersions(const inference::ModelConfig& config,
                                                    std::span<const int64_t> present);

}  // namespace opserve::serving
