// Turns a graph into a plan: picks a back end and a kernel for each node, and inserts the copies
// and transfers that they need.
#pragma once

#include <vector>

#include "kernels/compiler/placement/kernel_cache.h"
#include "kernels/ir/graph.h"
#include "kernels/runtime/counters.h"
#include "kernels/runtime/plan.h"
#include "kernels/runtime/request_context.h"

namespace opserve {

struct Placement {
  // A node goes to the first that takes it. The plan's inputs are on the first one's device, and
  // all the others run on the host.
  std::vector<const Backend*> backends;
  bool forbid_fallback = false;
  bool allow_tf32 = false;
  std::optional<DType> operand_dtype;
  bool allow_winograd = false;
  int64_t max_step_work = INT64_MAX;  // As in EngineConfig.
  RequestContext request_context;     // Checked before each kernel is prepared.
  KernelCache* kernels = nullptr;     // Without it, each step has a kernel of its own.
};

absl::StatusOr<Plan> Place(const Graph& graph, const Placement& placement, Counters& counters,
                           const Blame& blame = nullptr);

}  // namespace opserve
