// The calls of DiagnosisService.

#include <array>

#include "client/lib/handles.h"
#include "client/lib/network_call.h"
#include "client/lib/transfer.h"
#include "proto/opserve/v1/diagnosis.grpc.pb.h"
#include "proto/wire/convert.h"

namespace opserve::client {
namespace internal {
namespace {

using DiagnosisStub = v1::DiagnosisService::Stub;

Difference Decode(const v1::Difference& proto) {
  return {.type = FromCore(
              Unwrap(ParseType(proto.dtype(), {proto.shape().begin(), proto.shape().end()}))),
          .error = proto.error(),
          .tolerance = proto.tolerance(),
          .count_over_tolerance = proto.count_over_tolerance(),
          .non_finite_count = proto.non_finite_count(),
          .worst_index = {proto.worst_index().begin(), proto.worst_index().end()},
          .got = proto.got(),
          .want = proto.want(),
          .shapes_differ = proto.shapes_differ()};
}

Finding Decode(const v1::Finding& proto) {
  Finding finding{.verdict = static_cast<Verdict>(proto.verdict()),
                  .output = proto.output(),
                  .nodes = Strings(proto.nodes()),
                  .ops = Strings(proto.ops()),
                  .kernels = Strings(proto.kernels()),
                  .explanation = proto.explanation(),
                  .difference = Decode(proto.difference())};
  if (proto.has_heat_map()) {
    const v1::HeatMap& map = proto.heat_map();
    finding.heat_map = {map.row_axis(),
                        map.column_axis(),
                        map.rows(),
                        map.columns(),
                        {map.errors().begin(), map.errors().end()}};
  }
  return finding;
}

Reproducer TakeReproducer(const CallScope& scope, v1::Reproducer& proto) {
  v1::Network& network = *proto.mutable_network();
  // Adopted first, so that all of them are freed even if a download fails.
  std::vector<Tensor> resident;
  for (const auto* tensors : {&network.parameters(), &proto.inputs(), &proto.expected()}) {
    for (const v1::Tensor& tensor : *tensors) {
      if (tensor.has_id()) resident.push_back(Adopt(scope, tensor));
    }
  }
  const auto take = [&](v1::Tensor& tensor) {
    return tensor.has_id() ? DownloadResident(scope, tensor) : TakeArray(tensor);
  };

  const v1::RunOptions& options = proto.options();
  Reproducer result{.options = {.backend = options.backend(),
                                .precision = options.precision(),
                                .forbid_fallback = options.forbid_fallback(),
                                .exact = options.exact()},
                    .rtol = proto.tolerance().rtol(),
                    .atol = proto.tolerance().atol(),
                    .fails = proto.fails()};
  if (options.has_seed()) result.options.seed = options.seed();
  if (options.has_vmap()) {
    const opserve::Vmap vmap = Unwrap(wire::FromProto(options.vmap()));
    result.options.vmap = {vmap.in_axes, vmap.out_axes, vmap.axis_size};
  }
  for (const v1::Tensor& input : network.inputs())
    result.network.Input(input.name(), DecodeType(input));
  for (v1::Tensor& each : *network.mutable_parameters())
    result.network.Parameter(each.name(), take(each));
  for (const v1::Node& node : network.nodes()) {
    result.network.Add(FromCore(Unwrap(wire::FromProto(node, result.network.nodes().size()))));
  }
  for (const std::string& name : network.outputs()) result.network.Output(name);
  for (v1::Tensor& each : *proto.mutable_inputs()) result.inputs.emplace(each.name(), take(each));
  for (v1::Tensor& each : *proto.mutable_expected())
    result.expected.emplace(each.name(), take(each));
  return result;
}

Comparison TakeComparison(const CallScope& scope, v1::CompareResponse proto) {
  Comparison result{.backend = proto.backend(),
                    .precision = proto.precision(),
                    .self_comparison = proto.self_comparison(),
                    .first_non_finite = proto.first_non_finite(),
                    .first_non_finite_in_reference = proto.first_non_finite_in_reference(),
                    .fallbacks = Strings(proto.fallbacks())};
  if (proto.has_reproducer())
    result.reproducer = TakeReproducer(scope, *proto.mutable_reproducer());
  for (const v1::NodeComparison& node : proto.nodes()) {
    result.nodes.push_back({node.node(), node.op(), node.output(),
                            static_cast<Verdict>(node.verdict()), Decode(node.own()),
                            Decode(node.total()), Strings(node.kernels())});
  }
  for (const v1::Finding& finding : proto.findings()) result.findings.push_back(Decode(finding));
  for (const v1::CompareResponse::Output& output : proto.outputs()) {
    result.outputs.push_back({output.name(), Decode(output.difference())});
  }
  return result;
}

std::string DrawPlan(const NetworkState& network, v1::DrawPlanRequest request, const Inputs& inputs,
                     const CallOptions& options) {
  const CallScope scope(network.session, options);
  return InvokeOnNetwork(scope, &DiagnosisStub::AsyncDrawPlan, std::move(request), network.id,
                         inputs)
      .dot();
}

}  // namespace
}  // namespace internal

std::string ToString(Verdict verdict) {
  static constexpr std::array kNames = {"ok",    "inherited", "sensitive", "unchecked",
                                        "wrong", "overflow",  "imprecise"};
  const auto index = static_cast<size_t>(verdict) - 1;
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::string Network::Draw(const std::map<std::string, TensorType>& inputs,
                          const CallOptions& options) const {
  v1::DrawPlanRequest request;
  for (const auto& [name, type] : inputs)
    internal::Encode(NamedType{name, type}, *request.add_inputs());
  return internal::DrawPlan(*state_, std::move(request), {}, options);
}

std::string Network::DrawProfile(const Inputs& inputs, const CallOptions& options) const {
  v1::DrawPlanRequest request;
  request.set_profile(true);
  return internal::DrawPlan(*state_, std::move(request), inputs, options);
}

Comparison Network::Compare(const Inputs& inputs, const CallOptions& options,
                            const CompareOptions& how) const {
  v1::CompareRequest request;
  request.set_reproduce(how.reproduce);
  if (how.rtol) request.mutable_tolerance()->set_rtol(*how.rtol);
  if (how.atol) request.mutable_tolerance()->set_atol(*how.atol);
  const internal::CallScope scope(state_->session, options);
  return internal::TakeComparison(
      scope, internal::InvokeOnNetwork(scope, &internal::DiagnosisStub::AsyncCompare,
                                       std::move(request), state_->id, inputs));
}

}  // namespace opserve::client
