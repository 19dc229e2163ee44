// Runs plans, one at a time.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "kernels/runtime/counters.h"
#include "kernels/runtime/plan.h"
#include "kernels/runtime/replayer.h"
#include "kernels/runtime/request_context.h"

namespace opserve {

struct RunControl {
  RequestContext request_context;
  Blame blame;
  // If set, each step is waited for, and its milliseconds are appended.
  std::vector<double>* step_times = nullptr;
  // If set, the engine shows it the plan that will give the outputs, before that is queued. An
  // error ends the run.
  std::function<absl::Status(const Plan&)> admit;
  // Whether the engine runs a vmap slice by slice where control flow may differ between slices.
  // Otherwise that fails with kInvalidVmap.
  bool may_run_slices_apart = true;
  // If set, it becomes true when the run packs a weight.
  bool* has_packed_weights = nullptr;
};

// A stream on each device, and the graphs captured on them. For one thread at a time.
class ExecutionSlot {
 public:
  explicit ExecutionSlot(Counters& counters) : counters_(counters), replayer_(counters) {}

  // `inputs` are on the device of the plan's first back end. The work is finished on return, also
  // after an error, so the outputs can be used on any stream. It yields at the thread's YieldPoint.
  absl::StatusOr<std::vector<Tensor>> Run(const Plan& plan, std::span<const Tensor> inputs,
                                          const RunControl& control = {});

 private:
  class Execution;

  absl::StatusOr<Stream*> StreamOn(Device& device);

  Counters& counters_;
  std::map<Device*, std::unique_ptr<Stream>> streams_;
  Replayer replayer_;
};

}  // namespace opserve
