// From a network and a frame to the plan of a stage.
#pragma once

#include "kernels/compiler/lower/infer.h"
#include "kernels/compiler/network.h"
#include "kernels/compiler/placement/placement.h"
#include "kernels/compiler/run_options.h"
#include "kernels/compiler/stage.h"

namespace opserve {

class SlotPool;

// A back end, and how plans are made for it.
struct Target {
  // The back end, then those that take what it declines. The last runs on the host.
  std::vector<const Backend*> backends;
  // Off for the reference, so that comparing with it tests the passes too.
  bool optimizes = true;
  int64_t max_step_work = INT64_MAX;  // As in EngineConfig.
  // Where long work on constants queues. Without it, none waits.
  SlotPool* host_slots = nullptr;
  KernelCache* kernels = nullptr;
};

// Before the first stage, with the inputs' types but not their contents.
absl::StatusOr<Frame> StartingFrame(std::span<const TensorType> inputs, const RunOptions& options);

// The stage that starts where `frame` is. Unless shapes or control flow depend on data, the first
// is the only one.
absl::StatusOr<Stage> Compile(const Network& network, const Frame& frame, const RunOptions& options,
                              const Target& target, Counters& counters,
                              const RequestContext& request_context);

// Checks the network of an eager call, and makes no plan for it.
absl::StatusOr<Inferred> InferOutputs(const Network& network, InputContents contents,
                                      const Target& target, const RequestContext& request_context);

}  // namespace opserve
