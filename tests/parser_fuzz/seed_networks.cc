#include "tests/parser_fuzz/seed_networks.h"

#include <absl/log/check.h>
#include <google/protobuf/json/json.h>

#include <algorithm>
#include <set>

#include "kernels/ops/registry.h"
#include "proto/wire/convert.h"
#include "tests/parser_fuzz/bytes.h"

namespace opserve::fuzzers {
namespace {

using TensorProto = v1::Workload::Tensor;

constexpr int kMostValues = 12;

TensorProto Shortened(TensorProto tensor, const std::string& name) {
  tensor.set_name(name);
  if (tensor.has_file() || tensor.values().values_size() > kMostValues) tensor.clear_contents();
  return tensor;
}

v1::Node WithDefaults(const v1::Node& node) {
  absl::StatusOr<NodeSpec> spec = wire::FromProto(node, 0);
  if (!spec.ok() || !CreateOp(spec->op, spec->attrs).ok()) return node;
  Attrs resolved = FindOp(spec->op)->resolve(spec->attrs);
  if (CreateOp(spec->op, resolved).ok()) spec->attrs = std::move(resolved);
  v1::Node full;
  wire::ToProto(*spec, full);
  return full;
}

// What `output` needs of `file`. A vmap's axes go by position, so with one, all is kept.
v1::Workload Slice(const v1::Workload& file, const std::string& output) {
  const v1::Workload::Network& whole = file.network();
  v1::Workload slice;
  slice.set_precision(file.precision());
  if (file.has_vmap()) *slice.mutable_vmap() = file.vmap();
  v1::Workload::Network& part = *slice.mutable_network();
  part.add_outputs(output);
  if (file.has_vmap()) *part.mutable_outputs() = whole.outputs();

  std::set<std::string> needed(part.outputs().begin(), part.outputs().end());
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  for (auto node = whole.nodes().rbegin(); node != whole.nodes().rend(); ++node) {
    if (std::ranges::none_of(node->outputs(), is_needed)) continue;
    needed.insert(node->inputs().begin(), node->inputs().end());
    *part.add_nodes() = WithDefaults(*node);
  }
  for (const TensorProto& parameter : whole.parameters()) {
    if (is_needed(parameter.name()))
      *part.add_parameters() = Shortened(parameter, parameter.name());
  }
  for (const TensorProto& input : whole.inputs()) {
    const std::string& name = input.name();
    if (file.has_vmap()) {
      *part.add_inputs() = input;
    } else if (is_needed(name)) {
      const bool is_given = !file.cases().empty() && file.cases(0).inputs().contains(name);
      *part.add_inputs() = Shortened(is_given ? file.cases(0).inputs().at(name) : input, name);
    }
  }
  return slice;
}

}  // namespace

std::vector<v1::Workload> SeedNetworks() {
  std::vector<v1::Workload> seeds;
  for (const std::string& json : FilesUnder("tests/workloads", ".json")) {
    v1::Workload file;
    CHECK_OK(google::protobuf::json::JsonStringToMessage(json, &file));
    for (const std::string& output : file.network().outputs()) seeds.push_back(Slice(file, output));
  }
  return seeds;
}

std::vector<double> ValuesOf(const TensorProto& tensor) {
  std::vector<double> values(tensor.values().values_size());
  std::ranges::transform(tensor.values().values(), values.begin(),
                         &google::protobuf::Value::number_value);
  return values;
}

}  // namespace opserve::fuzzers
