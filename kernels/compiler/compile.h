// From a network and the types of its inputs to a plan.
#pragma once

#include <span>

#include "kernels/compiler/network.h"
#include "kernels/compiler/placement/placement.h"
#include "kernels/compiler/run_options.h"

namespace opserve {

class SlotPool;

// A back end, and how plans are made for it.
struct Target {
  // The back end, then those that take what it declines. The last runs on the host.
  std::vector<const Backend*> backends;
  // Off for the reference, so that comparing with it tests the passes too.
  bool optimizes = true;
  int64_t max_step_work = INT64_MAX;  // As in EngineConfig.
  // Where long work on constants waits its turn. Without it, none waits.
  SlotPool* host_slots = nullptr;
};

// What the earlier stages of a run have given.
struct Progress {
  std::vector<Tensor> answers;  // To their questions, on the host.
  Values carried;               // The next plan takes these as inputs, after the network's own.
};

// The plan of the run's next stage. Unless shapes depend on data, there is only one.
absl::StatusOr<Plan> Compile(const Network& network, std::span<const TensorType> inputs,
                             const Progress& progress, const RunOptions& options,
                             const Target& target, Counters& counters,
                             const RequestContext& request_context);

}  // namespace opserve
