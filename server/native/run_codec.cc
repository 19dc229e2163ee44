#include "server/native/run_codec.h"

#include <algorithm>

#include "proto/wire/convert.h"

namespace opserve::rpc {
namespace {

void DescribeStep(const Network& network, const Step& step, v1::Plan::Step& described) {
  described.set_name(step.name);
  described.set_kernel(step.kernel->spec().name);
  described.set_backend(step.backend->name());
  for (const int node : step.origins) described.add_nodes(network.spec().nodes[node].outputs[0]);
  for (const Operand& input : step.inputs) described.add_inputs(format_as(input.layout));
  std::string outputs = format_as(step.output.layout);
  for (const Operand& extra : step.extra_outputs) outputs += ", " + format_as(extra.layout);
  described.set_output(outputs);
  described.set_scratch_bytes(step.kernel->spec().scratch_bytes);
  described.set_fallback_reason(step.fallback_reason);
}

// Stages run in turn, so the largest arenas are all that a run needs.
void AddMemory(const Plan& stage, v1::Plan& proto) {
  int64_t arena_bytes = 0;
  for (const Arena& arena : stage.arenas) arena_bytes += arena.bytes;
  proto.set_arena_bytes(std::max(proto.arena_bytes(), arena_bytes));
  for (const Storage& storage : stage.storages) {
    if (storage.kind == Storage::Kind::kConstant || storage.kind == Storage::Kind::kDerived) {
      proto.set_constant_bytes(proto.constant_bytes() + storage.bytes);
    }
  }
}

}  // namespace

absl::StatusOr<RunOptions> ReadOptions(const v1::RunOptions& proto, const RunOptions& defaults) {
  if (proto.exact() && proto.not_exact()) {
    return Error(Reason::kInvalidRequest, "the options set both exact and not_exact");
  }
  RunOptions options{.backend = proto.backend(),
                     .precision = defaults.precision,
                     .forbid_fallback = proto.forbid_fallback(),
                     .exact = proto.exact() || (defaults.exact && !proto.not_exact())};
  if (proto.has_seed()) options.seed = proto.seed();
  if (!proto.precision().empty()) {
    ASSIGN_OR_RETURN(options.precision, ParsePrecision(proto.precision()));
  }
  if (proto.has_vmap()) {
    ASSIGN_OR_RETURN(options.vmap, wire::FromProto(proto.vmap()));
  }
  return options;
}

v1::RunStats StatsOf(const RunResult& result) {
  v1::RunStats stats;
  stats.set_backend(result.compiled.backend->name());
  stats.set_precision(NameOf(result.compiled.precision));
  stats.set_compute_ms(result.compute_ms);
  stats.set_plan_cached(result.compiled.was_cached);
  for (const Plan* stage : result.compiled.Stages()) {
    for (const Step& step : stage->steps) {
      if (step.fallback_reason.empty()) continue;
      stats.add_fallbacks(
          fmt::format("{}; it ran on {}", step.fallback_reason, step.backend->name()));
    }
  }
  return stats;
}

v1::Plan DescribePlan(const Network& network, const CompiledPlan& compiled,
                      std::span<const double> step_times) {
  const Plan& plan = *compiled.plan;
  v1::Plan proto;
  proto.set_backend(compiled.backend->name());
  proto.set_precision(NameOf(compiled.precision));
  for (const Plan* stage : compiled.Stages()) {
    for (const Step& step : stage->steps) DescribeStep(network, step, *proto.add_steps());
    AddMemory(*stage, proto);
  }
  for (int i = 0; i < std::ssize(step_times); ++i)
    proto.mutable_steps(i)->set_time_ms(step_times[i]);
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    v1::Tensor& output = *proto.add_outputs();
    output.set_name(network.outputs()[i].name);
    wire::SetType(plan.outputs[i].layout, output);
  }
  return proto;
}

}  // namespace opserve::rpc
