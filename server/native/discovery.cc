#include <cmath>

#include "kernels/compiler/compile_reservation.h"
#include "kernels/compiler/network_limits.h"
#include "kernels/compiler/passes/vmap.h"
#include "kernels/core/version.h"
#include "kernels/engine/plan_cache.h"
#include "kernels/ops/registry.h"
#include "proto/wire/convert.h"
#include "server/native/handlers.h"
#include "server/native/paging.h"

namespace opserve::rpc {
namespace {

void DescribeBackends(const EngineConfig& config, v1::GetServerInfoResponse& response) {
  response.set_default_backend(config.backends.front()->name());
  for (const std::unique_ptr<Backend>& backend : config.backends) {
    v1::GetServerInfoResponse::Backend& info = *response.add_backends();
    info.set_name(backend->name());
    info.set_description(backend->description());
    info.set_available(true);
    info.set_memory_limit_bytes(backend->device().limit_bytes());
    info.set_memory_used_bytes(backend->device().used_bytes());
    for (const auto& [family, reason] : backend->disabled_kernels()) {
      (*info.mutable_disabled_kernels())[family] = reason;
    }
  }
  for (const auto& [name, reason] : config.unavailable) {
    v1::GetServerInfoResponse::Backend& info = *response.add_backends();
    info.set_name(name);
    info.set_description(reason);
  }
}

// docs/limits.md has a row for each.
void DescribeLimits(const Call& call, google::protobuf::Map<std::string, int64_t>& limits) {
  limits["max_message_bytes"] = wire::kMaxMessageBytes;
  limits["max_rank"] = kMaxRank;
  limits["max_nodes"] = Network::kMaxNodes;
  limits["max_names"] = kMaxNames;
  limits["max_name_bytes"] = kMaxNameBytes;
  limits["max_attribute_size"] = kMaxAttributeSize;
  limits["max_attribute_depth"] = kMaxAttributeDepth;
  limits["max_eager_outputs"] = Network::kMaxEagerOutputs;
  limits["max_primitives"] = CompileReservation::kMaxPrimitives;
  limits["max_table_bytes"] = CompileReservation::kMaxTableBytes;
  limits["max_unrolled_nodes"] = kMaxUnrolledNodes;
  limits["max_stages"] = Engine::kMaxStages;
  limits["max_loop_iterations"] = Engine::kMaxIterations;
  limits["max_subgraph_depth"] = kMaxSubgraphDepth;
  limits["max_cached_eager_ops"] = Engine::kMaxEagerOps;

  const EngineConfig& engine = call.engine().config();
  limits["memory_limit_bytes"] = engine.backends.front()->device().limit_bytes();
  limits["max_queue"] = engine.max_queue;
  limits["queue_timeout_ms"] = engine.queue_timeout.count();
  limits["run_timeout_ms"] = engine.run_timeout.count();
  limits["max_step_work"] = engine.max_step_work;
  limits["plan_cache_bytes"] = engine.plan_cache_bytes;

  const access::TransportLimits& transport = call.transport_limits();
  limits["max_connections"] = transport.max_connections;
  limits["max_calls"] = transport.max_calls;
  limits["max_bytes_in_flight"] = transport.max_bytes_in_flight;
  limits["transfer_timeout_ms"] = std::llround(1000 * transport.transfer_timeout_seconds);

  const SessionPolicy& sessions = call.sessions().policy();
  limits["max_sessions"] = static_cast<int64_t>(sessions.max_sessions);
  limits["max_session_networks"] = Session::kMaxNetworks;
  limits["max_session_tensors"] = Session::kMaxTensors;
  limits["session_quota_bytes"] = sessions.quota_bytes;
  limits["session_lease_ms"] =
      std::chrono::round<std::chrono::milliseconds>(sessions.lease).count();
  limits["client_share_percent"] = sessions.shared.client_share_percent;
  limits["metadata_limit_bytes"] = sessions.shared.metadata_bytes;
}

void DescribeMemory(const Call& call, google::protobuf::Map<std::string, int64_t>& counters) {
  for (const Device* device : call.engine().devices()) {
    const Device::Usage usage = device->usage();
    counters["cached_block_bytes"] += usage.cached;
    counters["reserved_bytes"] += usage.reserved;
    counters["served_model_bytes"] += usage.set_aside;
  }
  counters["bytes_in_flight"] = call.bytes_in_flight().used();
  counters["waiting_messages"] = call.bytes_in_flight().waiter_count();
  counters["metadata_bytes"] = call.sessions().quotas().metadata_bytes();
}

void DescribeAttribute(const AttrSchema& attribute, v1::OpInfo::Attribute& info) {
  const AttrType& type = attribute.type;
  info.set_name(attribute.name);
  info.set_type(format_as(type));
  info.set_default_value(attribute.DefaultAsJson());
  info.set_doc(attribute.doc);
  info.set_kind(NameOf(type.kind));
  if (std::isfinite(type.min)) info.set_min(type.min);
  if (std::isfinite(type.max)) info.set_max(type.max);
  info.set_excludes_min(type.excludes_min);
  info.set_count(type.count);
  info.set_or_one(type.or_one);
  for (const std::string_view choice : type.choices) info.add_choices(choice);
  info.set_mindspore_name(attribute.mindspore_name);
}

void DescribeOperand(std::string_view name, Arity arity, v1::OpInfo::Operand& info) {
  info.set_name(name);
  info.set_is_optional(arity == Arity::kOptional || arity == Arity::kZeroOrMore);
  info.set_is_variadic(IsVariadic(arity));
}

void DescribeDomain(const Domain& domain, v1::OpInfo::Domain& info) {
  info.set_low(domain.low);
  info.set_high(domain.high);
  info.set_edges(NameOf(domain.edges));
}

void DescribePrimitive(const OpSchema& op, v1::OpInfo& info) {
  for (const std::string_view name : op.call) info.add_call(name);
  if (op.call.empty()) {
    for (const InputSchema& input : op.inputs) info.add_call(input.name);
  }
  for (const std::string_view name : op.constructor) info.add_constructor(name);
  if (!op.constructor.empty()) return;
  for (const AttrSchema& attribute : op.attributes) {
    if (std::ranges::count(op.call, attribute.name) == 0) info.add_constructor(attribute.name);
  }
}

void DescribeOp(const OpSchema& op, v1::OpInfo& info) {
  info.set_name(op.name);
  info.set_doc(op.doc);
  for (const DType dtype : op.dtypes) info.add_dtypes(NameOf(dtype));
  for (const InputSchema& input : op.inputs) {
    info.add_inputs(format_as(input));
    v1::OpInfo::Operand& typed = *info.add_typed_inputs();
    DescribeOperand(input.name, input.arity, typed);
    typed.set_role(NameOf(input.role));
    for (const DType dtype : input.dtypes) typed.add_dtypes(NameOf(dtype));
    if (input.axes) typed.set_axes(*input.axes);
    if (input.indexes != 0) typed.set_indexes(std::string(1, input.indexes));
    if (input.domain) DescribeDomain(*input.domain, *typed.mutable_domain());
  }
  for (const OutputSchema& output : op.outputs) {
    v1::OpInfo::Operand& typed = *info.add_outputs();
    DescribeOperand(output.name, output.arity, typed);
    typed.set_updates(output.updates);
    typed.set_is_hidden(output.is_hidden);
  }
  for (const AttrSchema& attribute : op.attributes) {
    DescribeAttribute(attribute, *info.add_attributes());
  }
  for (const std::string_view subgraph : op.subgraphs) info.add_subgraphs(subgraph);
  info.set_family(NameOf(op.family));
  DescribeDomain(op.domain, *info.mutable_domain());
  if (!op.is_onnx()) DescribePrimitive(op, info);
  info.set_fails_on_data(op.fails_on_data);
  info.set_may_read_values(op.shapes == OutputShapes::kFromValues);
  info.set_example(op.example);
  info.set_group(op.group);
}

}  // namespace

absl::Status Handle(Call& call, const v1::GetServerInfoRequest&,
                    v1::GetServerInfoResponse& response) {
  const Engine& engine = call.engine();
  response.set_version(kVersion);
  DescribeBackends(engine.config(), response);

  DescribeLimits(call, *response.mutable_limits());

  auto& counters = *response.mutable_counters();
  counters["plans_compiled"] = engine.counters().plans_compiled;
  counters["kernels_prepared"] = engine.counters().kernels_prepared;
  counters["constants_folded"] = engine.counters().constants_folded;
  counters["weights_packed"] = engine.counters().weights_packed;
  counters["graphs_captured"] = engine.counters().graphs_captured;
  counters["graphs_failed"] = engine.counters().graphs_failed;
  counters["graphs_replayed"] = engine.counters().graphs_replayed;
  counters["runs"] = engine.counters().runs;
  counters["queued"] = engine.queue_length();
  const PlanCache::Usage plans = engine.plans().usage();
  counters["cached_plans"] = plans.plans;
  counters["cached_plan_bytes"] = plans.bytes;
  const SessionTable::Usage usage = call.sessions().usage();
  counters["sessions"] = usage.sessions;
  counters["resident_tensors"] = usage.tensors;
  counters["resident_bytes"] = usage.bytes;
  DescribeMemory(call, counters);
  return absl::OkStatus();
}

absl::Status Handle(Call&, const v1::ListOpsRequest& request, v1::ListOpsResponse& response) {
  return FillPage(
      request, response, AllOps(), [](const OpDef& op) { return op.schema.name; },
      [&](const OpDef& op) { DescribeOp(op.schema, *response.add_ops()); });
}

}  // namespace opserve::rpc
