// What becomes of a network once it has been read: it is checked, compiled, and run if it is small.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "kernels/compiler/run_options.h"
#include "kernels/core/network_spec.h"

namespace opserve::fuzzers {

// It has so little memory that no run takes long.
Device& SmallHost();

// A tensor there that holds `values` over and over. With none, it holds zeros and ones.
absl::StatusOr<Tensor> Repeating(std::span<const double> values, const TensorType& type);

// Dynamic sizes and mapped axes are 2. `values` are those of the inputs, by name.
absl::Status RunNetwork(NetworkSpec spec, const RunOptions& options = {},
                        std::map<std::string, std::vector<double>> values = {});

}  // namespace opserve::fuzzers
