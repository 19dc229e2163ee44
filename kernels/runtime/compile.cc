#include "kernels/runtime/compile.h"

#include <algorithm>

#include "kernels/passes/fuse_epilogues.h"
#include "kernels/passes/fuse_maps.h"
#include "kernels/passes/rewrite.h"
#include "kernels/passes/simplify.h"
#include "kernels/passes/vmap.h"
#include "kernels/runtime/lane.h"

namespace opserve {
namespace {

// The passes count elements, and ops check only their own inputs and outputs.
absl::StatusOr<Graph> Lower(const Network& network, std::span<const TensorType> inputs,
                            const RunOptions& options) {
  ASSIGN_OR_RETURN(Graph graph, network.Lower(inputs, options.precision == Precision::kForceFp16));
  for (const Node& node : graph.nodes) {
    if (absl::Status fits = CheckSizeFits(node.type); !fits.ok()) {
      return network.Blame(fits, node.origins);
    }
  }
  return Extract(graph, graph.outputs);
}

absl::StatusOr<Graph> LowerAndMap(const Network& network, std::span<const TensorType> inputs,
                                  const RunOptions& options, const Target& target) {
  if (!options.vmap) return Lower(network, inputs, options);
  ASSIGN_OR_RETURN(const Slicing slicing, Slicing::Of(*options.vmap, inputs));
  const absl::StatusOr<Graph> slice = Lower(network, slicing.slice_types, options);
  if (!slice.ok()) return WithContext(slice.status(), "in one slice of the vmap");
  return ApplyVmap(*slice, slicing, target.optimizes ? Batching::kByRule : Batching::kByLoop);
}

absl::StatusOr<Tensor> EvaluateOnHost(const Graph& expression, const Target& target,
                                      Counters& counters, const Blame& blame) {
  Placement placement{target.backends};
  std::erase_if(placement.backends, [](const Backend* b) { return !b->device().is_host(); });
  ASSIGN_OR_RETURN(const Plan plan, Place(FuseMaps(expression), placement, counters, blame));
  ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                   Lane(counters).Run(plan, {}, {.blame = blame}));
  ++counters.constants_folded;
  return results[0];
}

}  // namespace

absl::StatusOr<Plan> Compile(const Network& network, std::span<const TensorType> inputs,
                             const RunOptions& options, const Target& target, Counters& counters) {
  const Blame blame = std::bind_front(&Network::Blame, &network);
  ASSIGN_OR_RETURN(Graph graph, LowerAndMap(network, inputs, options, target));
  if (target.optimizes) {
    const auto evaluate = [&](const Graph& expression) {
      return network.constants().GetOrEvaluate(expression, [&](const Graph& missing) {
        return EvaluateOnHost(missing, target, counters, blame);
      });
    };
    ASSIGN_OR_RETURN(graph, FoldConstants(FuseEpilogues(Simplify(graph)), evaluate));
    graph = FuseMaps(Simplify(graph));
  }
  const Placement placement{target.backends, options.forbid_fallback,
                            options.precision == Precision::kTf32};
  ASSIGN_OR_RETURN(Plan plan, Place(graph, placement, counters, blame));
  ++counters.plans_compiled;
  return plan;
}

}  // namespace opserve
