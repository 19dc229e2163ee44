// From a network and the types of its inputs to a plan.
#pragma once

#include <span>

#include "kernels/runtime/network.h"
#include "kernels/runtime/placement.h"
#include "kernels/runtime/run_options.h"

namespace opserve {

// A back end, and how plans are made for it.
struct Target {
  // The back end, then those that take what it declines. The last runs on the host.
  std::vector<const Backend*> backends;
  // Off for the reference, so that comparing with it tests the passes too.
  bool optimizes = true;
};

absl::StatusOr<Plan> Compile(const Network& network, std::span<const TensorType> inputs,
                             const RunOptions& options, const Target& target, Counters& counters);

}  // namespace opserve
