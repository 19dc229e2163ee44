#include "server/native/network_request.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "server/native/run_codec.h"

namespace opserve::rpc {
namespace {

constexpr int kProfileRuns = 5;

template <typename T>
absl::StatusOr<std::vector<T>> ReadByName(const Call& call, const Network& network,
                                          const TensorProtos& given,
                                          absl::StatusOr<T> (*read)(const Call&,
                                                                    const v1::Tensor&)) {
  absl::flat_hash_map<std::string_view, const v1::Tensor*> by_name;
  std::vector<std::string_view> names;
  for (const NamedType& input : network.spec().inputs)
    by_name[names.emplace_back(input.name)] = nullptr;
  for (const v1::Tensor& proto : given) {
    const auto found = by_name.find(proto.name());
    if (found == by_name.end()) {
      return Error(Reason::kInvalidRequest, "the network has no input {:?}; its inputs are {}",
                   proto.name(), names);
    }
    if (std::exchange(found->second, &proto) != nullptr) {
      return Error(Reason::kInvalidRequest, "input {:?} is given twice", proto.name());
    }
  }
  std::vector<T> inputs;
  for (const std::string_view name : names) {
    const v1::Tensor* proto = by_name[name];
    if (proto == nullptr) return Error(Reason::kInvalidRequest, "input {:?} is missing", name);
    ASSIGN_OR_RETURN(T input, About("input", *proto, read(call, *proto)));
    inputs.push_back(std::move(input));
  }
  return inputs;
}

}  // namespace

absl::StatusOr<NetworkToRun> FindNetwork(const Call& call, uint64_t id,
                                         const v1::RunOptions& options) {
  ASSIGN_OR_RETURN(const Session* session, call.session());
  ASSIGN_OR_RETURN(const Session::NetworkEntry entry, session->FindNetwork(id));
  ASSIGN_OR_RETURN(RunOptions merged, ReadOptions(options, entry.defaults));
  return NetworkToRun{entry.network, std::move(merged)};
}

absl::StatusOr<std::shared_ptr<const Network>> WithPlainWeights(
    std::shared_ptr<const Network> network) {
  const auto is_plain = [](const NamedTensor& each) {
    return !each.tensor.buffer()->is_stand_in();
  };
  if (std::ranges::all_of(network->spec().parameters, is_plain)) return network;
  NetworkSpec spec = network->spec();
  for (NamedTensor& parameter : spec.parameters) {
    ASSIGN_OR_RETURN(parameter.tensor, parameter.tensor.WithContents());
  }
  return Network::Create(std::move(spec));
}

absl::StatusOr<RunOptions> OptionsToSave(const v1::RunOptions& options,
                                         const RunOptions& defaults) {
  if (!options.has_vmap()) return ReadOptions(options, defaults);
  return Error(Reason::kInvalidVmap,
               "a saved network cannot hold a vmap; give its inputs the mapped axis, or save "
               "it without the vmap and map it when it runs");
}

absl::StatusOr<std::vector<Tensor>> ReadInputs(const Call& call, const Network& network,
                                               const TensorProtos& given) {
  return ReadByName(call, network, given, ReadInput);
}

absl::StatusOr<TimedPlan> PlanFor(const Call& call, const Network& network,
                                  const TensorProtos& given, const RunOptions& options,
                                  bool profile) {
  TimedPlan plan;
  if (!profile) {
    ASSIGN_OR_RETURN(const Types types, ReadByName(call, network, given, ReadType));
    ASSIGN_OR_RETURN(plan.compiled,
                     call.engine().GetPlan(network, types, options, call.request_context()));
    return plan;
  }
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, ReadInputs(call, network, given));
  for (int run = 0; run < kProfileRuns; ++run) {
    std::vector<double> times;
    const RunControl control{.request_context = call.request_context(), .step_times = &times};
    ASSIGN_OR_RETURN(RunResult result, call.engine().Run(network, inputs, options, control));
    if (run > 0) std::ranges::transform(times, plan.step_times, times.begin(), std::ranges::min);
    plan = {std::move(result.compiled), std::move(times)};
  }
  return plan;
}

}  // namespace opserve::rpc
