#include "server/native/diagnosis_service.h"

#include <cmath>

#include "kernels/core/op_label.h"
#include "kernels/diagnosis/compare.h"
#include "kernels/diagnosis/dot.h"
#include "kernels/diagnosis/reproduce.h"
#include "proto/opserve/v1/diagnosis.pb.h"
#include "proto/wire/convert.h"
#include "server/native/dispatcher.h"
#include "server/native/network_request.h"
#include "server/native/run_codec.h"

namespace opserve::rpc {
namespace {

static_assert(static_cast<int>(diagnosis::Verdict::kImprecise) == v1::VERDICT_IMPRECISE);

absl::StatusOr<std::optional<diagnosis::Tolerance>> ReadTolerance(
    const v1::CompareRequest& request) {
  if (!request.has_tolerance()) return std::nullopt;
  const diagnosis::Tolerance tolerance{request.tolerance().rtol(), request.tolerance().atol()};
  for (const double value : {tolerance.rtol, tolerance.atol}) {
    if (!std::isfinite(value) || value < 0) {
      return Error(Reason::kInvalidRequest, "rtol and atol must be finite and not negative, got {}",
                   value);
    }
  }
  return tolerance;
}

void Write(const diagnosis::Difference& difference, v1::Difference& proto) {
  proto.set_error(difference.error);
  proto.set_tolerance(difference.tolerance);
  proto.set_count_over_tolerance(difference.count_over_tolerance);
  proto.set_non_finite_count(difference.non_finite_count);
  proto.mutable_worst_index()->Assign(difference.worst_index.begin(), difference.worst_index.end());
  proto.set_got(difference.got);
  proto.set_want(difference.want);
  proto.set_dtype(NameOf(difference.type.dtype));
  proto.mutable_shape()->Assign(difference.type.shape.begin(), difference.type.shape.end());
  proto.set_shapes_differ(difference.shapes_differ);
}

void Write(const diagnosis::HeatMap& map, v1::HeatMap& proto) {
  proto.set_row_axis(map.row_axis);
  proto.set_column_axis(map.column_axis);
  proto.set_rows(map.rows);
  proto.set_columns(map.columns);
  proto.mutable_errors()->Assign(map.errors.begin(), map.errors.end());
}

void Write(const NetworkSpec& spec, const diagnosis::NodeComparison& node,
           v1::NodeComparison& proto) {
  proto.set_node(node.node);
  proto.set_op(OpLabel(spec.nodes[node.node]));
  proto.set_output(node.output);
  proto.set_verdict(static_cast<v1::Verdict>(node.verdict));
  Write(node.own, *proto.mutable_own());
  Write(node.total, *proto.mutable_total());
  proto.mutable_kernels()->Assign(node.kernels.begin(), node.kernels.end());
}

void Write(const NetworkSpec& spec, const diagnosis::Finding& finding, v1::Finding& proto) {
  proto.set_verdict(static_cast<v1::Verdict>(finding.verdict));
  proto.set_output(finding.output);
  for (const int node : finding.nodes) {
    proto.add_nodes(spec.nodes[node].outputs[0]);
    proto.add_ops(OpLabel(spec.nodes[node]));
  }
  proto.mutable_kernels()->Assign(finding.kernels.begin(), finding.kernels.end());
  proto.set_explanation(finding.explanation);
  Write(finding.difference, *proto.mutable_difference());
  if (finding.heat_map) Write(*finding.heat_map, *proto.mutable_heat_map());
}

void Write(const NetworkSpec& spec, const diagnosis::Comparison& comparison,
           v1::CompareResponse& proto) {
  proto.set_backend(comparison.backend->name());
  proto.set_precision(NameOf(comparison.precision));
  proto.set_diverged(!comparison.findings.empty());
  if (proto.diverged()) proto.set_first_divergence(comparison.findings.front().output);
  proto.set_self_comparison(comparison.is_self_comparison);
  for (const auto& node : comparison.nodes) Write(spec, node, *proto.add_nodes());
  for (const auto& finding : comparison.findings) Write(spec, finding, *proto.add_findings());
  for (size_t i = 0; i < comparison.outputs.size(); ++i) {
    v1::CompareResponse::Output& output = *proto.add_outputs();
    output.set_name(spec.outputs[i]);
    Write(comparison.outputs[i], *output.mutable_difference());
  }
  proto.set_first_non_finite(comparison.first_non_finite);
  proto.set_first_non_finite_in_reference(comparison.first_non_finite_in_reference);
  if (comparison.plan)
    *proto.mutable_fallbacks() = StatsOf({.compiled = *comparison.plan}).fallbacks();
}

absl::Status Write(const Call& call, const diagnosis::Reproducer& reproducer,
                   v1::Reproducer& proto) {
  const NetworkSpec& spec = reproducer.network;
  v1::Network& network = *proto.mutable_network();
  for (const NamedType& input : spec.inputs) wire::ToProto(input, *network.add_inputs());
  for (const NodeSpec& node : spec.nodes) wire::ToProto(node, *network.add_nodes());
  network.mutable_outputs()->Assign(spec.outputs.begin(), spec.outputs.end());

  // In one go, so that after an error none is resident.
  std::vector<Tensor> tensors;
  std::vector<std::pair<const std::string*, TensorProtos*>> places;
  const auto add = [&](const std::string& name, const Tensor& tensor, TensorProtos* list) {
    tensors.push_back(tensor);
    places.emplace_back(&name, list);
  };
  for (const auto& [name, tensor] : spec.parameters)
    add(name, tensor, network.mutable_parameters());
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    add(spec.inputs[i].name, reproducer.inputs[i], proto.mutable_inputs());
  }
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    add(spec.outputs[i], reproducer.expected[i], proto.mutable_expected());
  }
  TensorProtos written;
  RETURN_IF_ERROR(WriteOutputs(call, tensors, v1::DELIVERY_BY_SIZE, {}, written));
  for (int i = 0; i < written.size(); ++i) {
    written[i].set_name(*places[i].first);
    places[i].second->Add(std::move(written[i]));
  }

  v1::RunOptions& options = *proto.mutable_options();
  options.set_backend(reproducer.options.backend);
  options.set_precision(NameOf(reproducer.options.precision));
  options.set_forbid_fallback(reproducer.options.forbid_fallback);
  options.set_exact(reproducer.options.exact);
  if (reproducer.options.seed) options.set_seed(*reproducer.options.seed);
  if (reproducer.options.vmap) wire::ToProto(*reproducer.options.vmap, *options.mutable_vmap());
  proto.mutable_tolerance()->set_rtol(reproducer.tolerance.rtol);
  proto.mutable_tolerance()->set_atol(reproducer.tolerance.atol);
  proto.set_fails(reproducer.fails);
  return absl::OkStatus();
}

absl::Status Handle(Call& call, const v1::CompareRequest& request, v1::CompareResponse& response) {
  ASSIGN_OR_RETURN(const auto found, FindNetwork(call, request.network_id(), request.options()));
  const auto& [kept, options] = found;
  ASSIGN_OR_RETURN(const std::shared_ptr<const Network> network, WithPlainWeights(kept));
  diagnosis::Subject subject{
      .engine = call.engine(), .network = *network, .request_context = call.request_context()};
  subject.options = options;
  ASSIGN_OR_RETURN(subject.tolerance, ReadTolerance(request));
  ASSIGN_OR_RETURN(subject.inputs, ReadInputs(call, *network, request.inputs()));
  ASSIGN_OR_RETURN(const diagnosis::Comparison comparison, diagnosis::Compare(subject));
  Write(network->spec(), comparison, response);
  if (!request.reproduce() || comparison.findings.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const diagnosis::Reproducer reproducer,
                   diagnosis::Reproduce(subject, comparison));
  return Write(call, reproducer, *response.mutable_reproducer());
}

absl::Status Handle(Call& call, const v1::DrawPlanRequest& request,
                    v1::DrawPlanResponse& response) {
  ASSIGN_OR_RETURN(const auto found, FindNetwork(call, request.network_id(), request.options()));
  const auto& [network, options] = found;
  ASSIGN_OR_RETURN(const TimedPlan plan,
                   PlanFor(call, *network, request.inputs(), options, request.profile()));
  response.set_dot(diagnosis::ToDot(*network, plan.compiled, plan.step_times));
  return absl::OkStatus();
}

}  // namespace

Service CreateDiagnosisService(const ServerState& server,
                               std::function<void(const absl::Status&)> on_device_lost) {
  const Dispatcher dispatcher(server, std::move(on_device_lost));
  return {"opserve.v1.DiagnosisService",
          {dispatcher.Unary<v1::CompareRequest, v1::CompareResponse>("Compare", Handle),
           dispatcher.Unary<v1::DrawPlanRequest, v1::DrawPlanResponse>("DrawPlan", Handle)}};
}

}  // namespace opserve::rpc
