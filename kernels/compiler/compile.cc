#include "kernels/compiler/compile.h"

#include <algorithm>

#include "kernels/compiler/lower/lower.h"
#include "kernels/compiler/passes/expand_complex.h"
#include "kernels/compiler/passes/fuse_attention.h"
#include "kernels/compiler/passes/fuse_epilogues.h"
#include "kernels/compiler/passes/fuse_maps.h"
#include "kernels/compiler/passes/fuse_tails.h"
#include "kernels/compiler/passes/inline_composites.h"
#include "kernels/compiler/passes/match_norms.h"
#include "kernels/compiler/passes/merge_gathers.h"
#include "kernels/compiler/passes/merge_projections.h"
#include "kernels/compiler/passes/narrow_operands.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/compiler/passes/sign_operands.h"
#include "kernels/compiler/passes/simplify.h"
#include "kernels/compiler/passes/vmap.h"
#include "kernels/compiler/run_keys.h"
#include "kernels/ir/composites.h"
#include "kernels/runtime/slot_pool.h"

namespace opserve {
namespace {

// Other work takes no longer than making its operands did.
bool MayTakeLong(const Graph& expression) {
  constexpr int64_t kShortReduction = 1 << 20;
  return std::ranges::any_of(expression.nodes, [](const Node& node) {
    if (const auto* reduce = std::get_if<prim::Reduce>(&node.primitive)) {
      return Product(reduce->domain) > kShortReduction;
    }
    return composites::WorkOf(node.primitive) >= Traits::Work::kSuperlinear;
  });
}

// With only the composites and the dtypes that the back end has kernels for.
absl::StatusOr<Graph> Legalize(Graph graph, const Backend& backend, const Blame& blame) {
  graph = InlineComposites(std::move(graph), backend);
  if (!HasComplex(graph)) return graph;
  Origins culprit;
  absl::StatusOr<Graph> real = ExpandComplex(graph, culprit);
  if (real.ok()) return InlineComposites(*std::move(real), backend);
  return blame ? blame(real.status(), culprit) : real.status();
}

absl::StatusOr<Tensor> EvaluateOnHost(const Graph& expression, const Target& target,
                                      const RequestContext& request_context, Counters& counters,
                                      const Blame& blame) {
  Placement placement{.backends = target.backends,
                      .max_step_work = target.max_step_work,
                      .request_context = request_context};
  std::erase_if(placement.backends, [](const Backend* b) { return !b->device().is_host(); });
  ASSIGN_OR_RETURN(Graph graph, Legalize(expression, *placement.backends.front(), blame));
  graph = FuseMaps(std::move(graph));
  // Or stand-ins would take this for a run that recurs, and keep their contents for it.
  for (Node& node : graph.nodes) {
    if (auto* constant = std::get_if<prim::Constant>(&node.primitive)) {
      ASSIGN_OR_RETURN(constant->tensor, constant->tensor.WithContents());
    }
  }
  ASSIGN_OR_RETURN(const Plan plan, Place(graph, placement, counters, blame));
  SlotPool::Loan slot;
  if (target.host_slots != nullptr && MayTakeLong(expression)) {
    ASSIGN_OR_RETURN(slot,
                     target.host_slots->Borrow(request_context, [&] { return RunCost::Of(plan); }));
  }
  const RunControl control{request_context, blame};
  ASSIGN_OR_RETURN(
      const std::vector<Tensor> results,
      slot ? slot->Run(plan, {}, control) : ExecutionSlot(counters).Run(plan, {}, control));
  ++counters.constants_folded;
  return Tensor(expression[expression.outputs[0]].type, results[0].buffer());
}

class Compiler {
 public:
  Compiler(const Network& network, const Frame& frame, const RunOptions& options,
           const Target& target, Counters& counters, const RequestContext& request_context)
      : network_(network),
        frame_(frame),
        options_(options),
        target_(target),
        counters_(counters),
        request_context_(request_context),
        blame_(std::bind_front(&Network::Blame, &network)),
        reservation_(request_context) {}

  absl::StatusOr<Stage> Run() && {
    ASSIGN_OR_RETURN(Lowered lowered, LowerStage());
    Graph graph = std::move(lowered.graph);
    if (options_.vmap) {
      ASSIGN_OR_RETURN(graph,
                       Vectorize(InlineComposites(std::move(graph), backend()), lowered.boundary));
    }
    Types output_types;
    for (const Value output : graph.outputs) output_types.push_back(graph[output].type);
    ASSIGN_OR_RETURN(graph, Legalize(std::move(graph), backend(), blame_));
    RETURN_IF_ERROR(reservation_.GrowTo(graph.size()));
    if (target_.optimizes) {
      ASSIGN_OR_RETURN(graph, Optimize(std::move(graph)));
    }
    const Placement placement{.backends = target_.backends,
                              .forbid_fallback = options_.forbid_fallback,
                              .allow_tf32 = options_.precision == Precision::kTf32,
                              .operand_dtype = OperandDTypeOf(options_.precision),
                              .allow_winograd = !options_.exact && !network_.is_one_op(),
                              .max_step_work = target_.max_step_work,
                              .request_context = request_context_,
                              .kernels = target_.kernels};
    ASSIGN_OR_RETURN(Plan plan, Place(graph, placement, counters_, blame_));
    for (size_t i = 0; i < output_types.size(); ++i) {
      if (IsComplex(output_types[i].dtype))
        plan.outputs[i].layout = Layout::RowMajor(output_types[i]);
    }
    Stage stage{std::move(plan), std::move(lowered.boundary)};
    counters_.plans_compiled += stage.is_last() || !stage.steps.empty();
    return stage;
  }

 private:
  const Backend& backend() const { return *target_.backends.front(); }

  absl::StatusOr<Lowered> LowerStage() {
    // The call that needs the value is blamed for an error.
    const auto evaluate = [&](const Graph& known) { return OnHost(known, counters_, nullptr); };
    absl::StatusOr<Lowered> lowered = Lower(
        network_, frame_, {options_.precision == Precision::kForceFp16, backend().name(), evaluate},
        reservation_);
    if (lowered.ok() || !options_.vmap) return lowered;
    return WithContext(lowered.status(), "in one slice of the vmap");
  }

  // From the graph of one slice to that of all.
  absl::StatusOr<Graph> Vectorize(Graph slice, Boundary& boundary) const {
    MappedInputs inputs{.count = *frame_.slice_count};
    for (const int number : boundary.inputs) {
      inputs.types.push_back(frame_.values.at(number).type);
      inputs.axes.push_back(frame_.values.at(number).mapped_axis);
    }
    slice = InlineUnbatchable(std::move(slice), inputs);
    const Batching batching = target_.optimizes ? Batching::kByRule : Batching::kByLoop;
    if (boundary.exit == Boundary::Exit::kDone) {
      return ApplyVmap(std::move(slice), inputs, batching, options_.vmap->out_axes);
    }
    const std::vector<std::optional<int>> sources = MappedSources(slice, inputs);
    // All slices must have one shape and take one branch, so they share each answer.
    if (const std::optional<int> source = sources[slice.outputs[0]]) {
      const int number = boundary.inputs[*source];
      if (number == kRunKeysValue) {
        return network_.BlameCall(
            Error(Reason::kInvalidVmap,
                  "vmap: a shape in it depends on random numbers, which differ between slices"),
            network_.schedule().calls[boundary.position]);
      }
      return network_.BlameCall(
          Error(Reason::kInvalidVmap,
                "vmap: a shape in it depends on the values of {}, so in_axes cannot map it",
                number < std::ssize(network_.spec().inputs) ? fmt::format("input {}", number)
                                                            : "a mapped input"),
          network_.schedule().calls[boundary.position]);
    }
    size_t output = boundary.argument_count;
    for (Boundary::Export& exported : boundary.exports) {
      if (!exported.constant) exported.is_mapped = sources[slice.outputs[output++]].has_value();
    }
    return ApplyVmap(std::move(slice), inputs, batching, std::nullopt);
  }

  absl::StatusOr<Graph> Optimize(Graph graph) const {
    const auto fold = [&](const Graph& expression) -> absl::StatusOr<Tensor> {
      RETURN_IF_ERROR(request_context_.Check());
      return network_.constants().GetOrEvaluate(
          expression, [&](const Graph& missing) { return OnHost(missing, counters_, blame_); });
    };
    const auto inspect = [&](const Graph& expression) {
      Counters uncounted;  // Nothing of this becomes part of a plan.
      return OnHost(expression, uncounted, blame_);
    };
    graph = Simplify(std::move(graph));
    if (!options_.exact) graph = NarrowOperands(MatchNorms(std::move(graph), backend()), backend());
    const bool is_on_gpu = !backend().device().is_host();
    if (is_on_gpu) graph = SignOperands(std::move(graph));
    ASSIGN_OR_RETURN(graph, FuseEpilogues(graph, !options_.exact, is_on_gpu, inspect));
    // A CPU's products are no faster for being wider.
    if (is_on_gpu && !options_.exact) graph = MergeProjections(Prune(std::move(graph)));
    ASSIGN_OR_RETURN(graph, FoldConstants(std::move(graph), fold));
    RETURN_IF_ERROR(request_context_.Check());
    graph = MergeGathers(std::move(graph), backend());
    return FuseTails(FuseAttention(FuseMaps(std::move(graph)), backend()), backend());
  }

  absl::StatusOr<Tensor> OnHost(const Graph& expression, Counters& counters,
                                const Blame& blame) const {
    return EvaluateOnHost(expression, target_, request_context_, counters, blame);
  }

  const Network& network_;
  const Frame& frame_;
  const RunOptions& options_;
  const Target& target_;
  Counters& counters_;
  const RequestContext& request_context_;
  const Blame blame_;
  CompileReservation reservation_;
};

}  // namespace

absl::StatusOr<Frame> StartingFrame(std::span<const TensorType> inputs, const RunOptions& options) {
  Frame frame;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    frame.values.emplace(i, FrameValue{inputs[i], inputs[i].dtype});
  }
  FrameValue keys{RunKeysType(), DType::kUint32};
  if (options.vmap) {
    ASSIGN_OR_RETURN(const Slicing slicing, Slicing::Of(*options.vmap, inputs));
    frame.slice_count = slicing.count;
    for (auto& [number, value] : frame.values) value.mapped_axis = slicing.in_axes[number];
    keys.type = RunKeysType(slicing.count);
    keys.mapped_axis = 0;
  }
  frame.values.emplace(kRunKeysValue, std::move(keys));
  return frame;
}

absl::StatusOr<Stage> Compile(const Network& network, const Frame& frame, const RunOptions& options,
                              const Target& target, Counters& counters,
                              const RequestContext& request_context) {
  return Compiler(network, frame, options, target, counters, request_context).Run();
}

absl::StatusOr<Inferred> InferOutputs(const Network& network, InputContents contents,
                                      const Target& target, const RequestContext& request_context) {
  const auto evaluate = [&](const Graph& known) {
    Counters uncounted;  // Nothing of this becomes part of a plan.
    return EvaluateOnHost(known, target, request_context, uncounted, nullptr);
  };
  CompileReservation reservation(request_context);
  return InferCall(
      network, contents,
      {.force_fp16 = false, .backend = target.backends.front()->name(), .evaluate = evaluate},
      reservation);
}

}  // namespace opserve
