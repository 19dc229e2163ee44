#include "kernels/compiler/compile.h"

#include <algorithm>

#include "kernels/compiler/lower/lower.h"
#include "kernels/compiler/passes/carry.h"
#include "kernels/compiler/passes/fuse_epilogues.h"
#include "kernels/compiler/passes/fuse_maps.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/compiler/passes/simplify.h"
#include "kernels/compiler/passes/vmap.h"
#include "kernels/runtime/slot_pool.h"

namespace opserve {
namespace {

struct Stage {
  Graph graph;
  std::optional<ShapeRequest> question;
};

ShapeRequest QuestionOf(const Lowered& lowered) {
  ShapeRequest question{.consumer = *lowered.consumer};
  const Node& asked = lowered.graph[lowered.graph.outputs[0]];
  if (const auto* input = std::get_if<prim::Input>(&asked.primitive)) question.input = input->index;
  return question;
}

Stage WholeStage(Lowered lowered, const Progress& progress) {
  TakeAsInputs(lowered.graph, progress.carried);
  Values outputs = lowered.graph.outputs;
  std::optional<ShapeRequest> question;
  if (lowered.consumer) {
    question = QuestionOf(lowered);
    question->carried = FindCarried(lowered.graph, lowered.read_later);
    outputs.insert(outputs.end(), question->carried.begin(), question->carried.end());
  }
  return {Extract(lowered.graph, std::move(outputs)), std::move(question)};
}

// All slices must have one shape, so a question is asked once for all of them.
absl::StatusOr<Stage> MappedStage(const Network& network, const Lowered& lowered,
                                  const Slicing& slicing, const Target& target) {
  Graph slice = Extract(lowered.graph, lowered.graph.outputs);
  if (!lowered.consumer) {
    const Batching batching = target.optimizes ? Batching::kByRule : Batching::kByLoop;
    ASSIGN_OR_RETURN(Graph whole, ApplyVmap(slice, slicing, batching));
    return Stage{std::move(whole)};
  }
  for (const Node& node : slice.nodes) {
    const auto* input = std::get_if<prim::Input>(&node.primitive);
    if (input == nullptr || !slicing.in_axes[input->index]) continue;
    return network.Blame(Error(Reason::kInvalidVmap,
                               "vmap: a shape in it depends on the values of input {}, so "
                               "in_axes cannot map it",
                               input->index),
                         {*lowered.consumer});
  }
  slice.input_types = slicing.whole_types;
  return Stage{std::move(slice), QuestionOf(lowered)};
}

// Other work takes no longer than making its operands did.
bool MayTakeLong(const Graph& expression) {
  constexpr int64_t kShortReduction = 1 << 20;
  return std::ranges::any_of(expression.nodes, [](const Node& node) {
    if (const auto* reduce = std::get_if<prim::Reduce>(&node.primitive)) {
      return Product(reduce->domain) > kShortReduction;
    }
    return Is<prim::Conv, prim::DeformConv, prim::MatMul, prim::Pool, prim::Suppress>(
        node.primitive);
  });
}

absl::StatusOr<Tensor> EvaluateOnHost(const Graph& expression, const Target& target,
                                      Counters& counters, const RunControl& control) {
  Placement placement{.backends = target.backends,
                      .max_step_work = target.max_step_work,
                      .request_context = control.request_context};
  std::erase_if(placement.backends, [](const Backend* b) { return !b->device().is_host(); });
  Graph graph = FuseMaps(expression);
  // Or stand-ins would take this for a run that recurs, and keep their contents for it.
  for (Node& node : graph.nodes) {
    if (auto* constant = std::get_if<prim::Constant>(&node.primitive)) {
      ASSIGN_OR_RETURN(constant->tensor, constant->tensor.WithContents());
    }
  }
  ASSIGN_OR_RETURN(const Plan plan, Place(graph, placement, counters, control.blame));
  SlotPool::Loan turn;
  if (target.host_slots != nullptr && MayTakeLong(expression)) {
    ASSIGN_OR_RETURN(turn, target.host_slots->Borrow(control.request_context,
                                                     [&] { return RunCost::Of(plan); }));
  }
  ASSIGN_OR_RETURN(
      const std::vector<Tensor> results,
      turn ? turn->Run(plan, {}, control) : ExecutionSlot(counters).Run(plan, {}, control));
  ++counters.constants_folded;
  return results[0];
}

absl::StatusOr<Stage> NextStage(const Network& network, std::span<const TensorType> inputs,
                                const Progress& progress, const RunOptions& options,
                                const Target& target, Counters& counters,
                                CompileReservation& room) {
  const auto lower = [&](std::span<const TensorType> types) {
    return Lower(
        network, types, progress.answers, options.precision == Precision::kForceFp16,
        [&](const Graph& known) {
          return EvaluateOnHost(known, target, counters, {room.request_context()});
        },
        target.backends.front()->name(), room);
  };
  if (!options.vmap) {
    ASSIGN_OR_RETURN(Lowered whole, lower(inputs));
    return WholeStage(std::move(whole), progress);
  }
  ASSIGN_OR_RETURN(const Slicing slicing, Slicing::Of(*options.vmap, inputs));
  const absl::StatusOr<Lowered> slice = lower(slicing.slice_types);
  if (!slice.ok()) return WithContext(slice.status(), "in one slice of the vmap");
  return MappedStage(network, *slice, slicing, target);
}

}  // namespace

absl::StatusOr<Plan> Compile(const Network& network, std::span<const TensorType> inputs,
                             const Progress& progress, const RunOptions& options,
                             const Target& target, Counters& counters,
                             const RequestContext& request_context) {
  const Blame blame = std::bind_front(&Network::Blame, &network);
  CompileReservation room(request_context);
  ASSIGN_OR_RETURN(Stage stage,
                   NextStage(network, inputs, progress, options, target, counters, room));
  if (stage.question && stage.question->input) return Plan{.question = std::move(stage.question)};
  Graph& graph = stage.graph;
  RETURN_IF_ERROR(room.GrowTo(graph.size()));
  if (target.optimizes) {
    const auto evaluate = [&](const Graph& expression) -> absl::StatusOr<Tensor> {
      RETURN_IF_ERROR(request_context.Check());
      return network.constants().GetOrEvaluate(expression, [&](const Graph& missing) {
        return EvaluateOnHost(missing, target, counters, {request_context, blame});
      });
    };
    const auto inspect = [&](const Graph& expression) {
      Counters uncounted;  // Nothing of this becomes part of a plan.
      return EvaluateOnHost(expression, target, uncounted, {request_context, blame});
    };
    ASSIGN_OR_RETURN(graph, FuseEpilogues(Simplify(graph), !options.exact, inspect));
    ASSIGN_OR_RETURN(graph, FoldConstants(graph, evaluate));
    RETURN_IF_ERROR(request_context.Check());
    graph = FuseMaps(Simplify(graph));
  }
  const Placement placement{.backends = target.backends,
                            .forbid_fallback = options.forbid_fallback,
                            .allow_tf32 = options.precision == Precision::kTf32,
                            .allow_winograd = !options.exact,
                            .max_step_work = target.max_step_work,
                            .request_context = request_context};
  ASSIGN_OR_RETURN(Plan plan, Place(graph, placement, counters, blame));
  plan.question = std::move(stage.question);
  ++counters.plans_compiled;
  return plan;
}

}  // namespace opserve
