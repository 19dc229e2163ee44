// A network with its options, as the binary form of a workload whose inputs hold their own values.

#include "proto/wire/convert.h"
#include "tests/parser_fuzz/mutate_message.h"
#include "tests/parser_fuzz/run_network.h"
#include "tests/parser_fuzz/seed_networks.h"
#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {
namespace {

v1::Tensor Declaration(const v1::Workload::Tensor& tensor) {
  v1::Tensor declared;
  declared.set_name(tensor.name());
  declared.set_dtype(tensor.dtype());
  *declared.mutable_shape() = tensor.shape();
  return declared;
}

absl::StatusOr<NetworkSpec> SpecOf(const v1::Workload::Network& network) {
  v1::Network message;
  for (const auto& input : network.inputs()) *message.add_inputs() = Declaration(input);
  *message.mutable_nodes() = network.nodes();
  *message.mutable_outputs() = network.outputs();
  ASSIGN_OR_RETURN(NetworkSpec spec, wire::StructureOf(message));
  for (const v1::Workload::Tensor& parameter : network.parameters()) {
    ASSIGN_OR_RETURN(const TensorType type, wire::TypeOf(Declaration(parameter)));
    ASSIGN_OR_RETURN(Tensor tensor,
                     parameter.has_init()
                         ? Initialize(wire::FromProto(parameter.init()), type, SmallHost())
                         : Repeating(ValuesOf(parameter), type));
    spec.parameters.push_back({parameter.name(), std::move(tensor)});
  }
  return spec;
}

}  // namespace

absl::Status Read(std::string_view input) {
  v1::Workload workload;
  if (!workload.ParseFromString(input)) return absl::InvalidArgumentError("it is no message");
  RunOptions options;
  ASSIGN_OR_RETURN(options.precision, ParsePrecision(workload.precision()));
  if (workload.has_vmap()) {
    ASSIGN_OR_RETURN(options.vmap, wire::FromProto(workload.vmap()));
  }
  std::map<std::string, std::vector<double>> values;
  for (const auto& tensor : workload.network().inputs()) values[tensor.name()] = ValuesOf(tensor);
  ASSIGN_OR_RETURN(NetworkSpec spec, SpecOf(workload.network()));
  return RunNetwork(std::move(spec), options, std::move(values));
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const v1::Workload& seed : SeedNetworks()) seeds.push_back(seed.SerializeAsString());
  return seeds;
}

void Mutate(std::string& input, Mutator& mutator) {
  static const MessageMutator workloads(v1::Workload(), Seeds());
  workloads.Mutate(input, mutator);
}

}  // namespace opserve::fuzzers
