// An ONNX model, which is imported and then run.

#include <onnx/defs/schema.h>

#include <algorithm>

#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/registry.h"
#include "server/import/onnx/import.h"
#include "tests/parser_fuzz/mutate_message.h"
#include "tests/parser_fuzz/run_network.h"
#include "tests/parser_fuzz/seed_networks.h"
#include "tests/parser_fuzz/target.h"
#include "tests/server/import/models.h"

namespace opserve::fuzzers {
namespace {

using onnx::AttributeProto;
using onnx::OpSchemaRegistry;

constexpr char kSideFile[] = "w.bin";

absl::StatusOr<NetworkSpec> Import(std::string_view model) {
  return onnx_import::Import(
      {.model = model,
       .files = {{kSideFile, std::string_view("some bytes that are weights")}},
       .allocate = [](const TensorType& type) { return Tensor::Allocate(type, SmallHost()); }});
}

void Declare(const std::string& name, int dtype, std::span<const int64_t> shape,
             onnx::ValueInfoProto& value) {
  value.set_name(name);
  onnx::TypeProto::Tensor& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(dtype);
  onnx::TensorShapeProto& sizes = *type.mutable_shape();
  for (const int64_t size : shape) sizes.add_dim()->set_dim_value(size);
}

// Small integers decide shapes, so they keep their values. All else becomes an input.
void AddTensor(const v1::Workload::Tensor& tensor, onnx::GraphProto& graph) {
  const std::vector<double> values = ValuesOf(tensor);
  const DType dtype = DTypeNamed(tensor.dtype()).value_or(DType::kFloat32);
  if (values.empty() || (dtype != DType::kInt64 && dtype != DType::kFloat32)) {
    return Declare(tensor.name(), ops::onnx::NumberOf(dtype), tensor.shape(), *graph.add_input());
  }
  onnx::TensorProto& weight = *graph.add_initializer();
  weight.set_name(tensor.name());
  weight.set_data_type(ops::onnx::NumberOf(dtype));
  *weight.mutable_dims() = tensor.shape();
  for (const double value : values) {
    if (dtype == DType::kFloat32) {
      weight.add_float_data(static_cast<float>(value));
    } else {
      weight.add_int64_data(static_cast<int64_t>(std::clamp(value, -0x1p62, 0x1p62)));
    }
  }
}

void AddAttribute(const onnx::OpSchema::Attribute& defined, const google::protobuf::Value& value,
                  onnx::NodeProto& node) {
  AttributeProto attribute;
  attribute.set_name(defined.name);
  attribute.set_type(defined.type);
  const auto integer = [](const google::protobuf::Value& number) {
    return static_cast<int64_t>(std::clamp(number.number_value(), -0x1p62, 0x1p62));
  };
  const std::optional<DType> dtype = DTypeNamed(value.string_value());
  switch (defined.type) {
    case AttributeProto::INT:
      attribute.set_i(dtype ? ops::onnx::NumberOf(*dtype) : integer(value) + value.bool_value());
      break;
    case AttributeProto::FLOAT: attribute.set_f(static_cast<float>(value.number_value())); break;
    case AttributeProto::STRING: attribute.set_s(value.string_value()); break;
    case AttributeProto::INTS:
      for (const auto& item : value.list_value().values()) attribute.add_ints(integer(item));
      break;
    default: return;
  }
  *node.add_attribute() = std::move(attribute);
}

// In the newest opset. Unset unless it has only ONNX's ops, and no subgraphs: kCases has those.
std::optional<onnx::ModelProto> ModelOf(const v1::Workload::Network& network) {
  const int newest = OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  onnx::ModelProto model = client::Model(newest, "() => () {}");
  onnx::GraphProto& graph = *model.mutable_graph();
  for (const v1::Node& given : network.nodes()) {
    if (!given.op().starts_with("onnx.") || !given.subgraphs().empty()) return std::nullopt;
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type(given.op().substr(given.op().find('.') + 1));
    const onnx::OpSchema* schema = OpSchemaRegistry::Schema(node.op_type());
    if (schema == nullptr) return std::nullopt;
    *node.mutable_input() = given.inputs();
    *node.mutable_output() = given.outputs();
    for (const auto& [name, value] : given.attrs().fields()) {
      const auto defined = schema->attributes().find(name);
      if (defined != schema->attributes().end()) AddAttribute(defined->second, value, node);
    }
  }
  for (const auto& tensor : network.inputs()) AddTensor(tensor, graph);
  for (const auto& tensor : network.parameters()) AddTensor(tensor, graph);
  for (const std::string& name : network.outputs()) graph.add_output()->set_name(name);
  return model;
}

// One node of an op that ONNX defines by a function, with every input and attribute.
onnx::ModelProto ModelOf(const onnx::OpSchema& schema) {
  onnx::ModelProto model = client::Model(schema.since_version(), "() => (float[] y) {}");
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(schema.Name());
  node.add_output("y");
  for (const onnx::OpSchema::FormalParameter& input : schema.inputs()) {
    const bool is_float = std::ranges::any_of(
        input.GetTypes(), [](onnx::DataType type) { return *type == "tensor(float)"; });
    node.add_input(input.GetName());
    Declare(input.GetName(), is_float ? onnx::TensorProto::FLOAT : onnx::TensorProto::INT64,
            Dims{2, 2, 2, 2}, *graph.add_input());
  }
  google::protobuf::Value one;
  one.set_number_value(1);
  for (const auto& [name, defined] : schema.attributes()) {
    if (defined.default_value.has_type()) {
      *node.add_attribute() = defined.default_value;
    } else {
      AddAttribute(defined, one, node);
    }
  }
  return model;
}

// The text syntax has no words for these.
onnx::ModelProto ModelWithOddWeights() {
  onnx::ModelProto model = client::Model(13, R"(
      () => (float[] y)
      <float[2] far = {0,0}, float[2] raw = {0,0}, float[1] sparse = {3}, int64[1] at = {1}> {
      y = Sum(far, raw, sparse) })");
  auto& weights = *model.mutable_graph()->mutable_initializer();
  weights[0].set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] :
       {std::pair("location", kSideFile), std::pair("offset", "4"), std::pair("length", "8")}) {
    onnx::StringStringEntryProto& entry = *weights[0].add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  weights[1].set_raw_data("12345678");
  onnx::SparseTensorProto& sparse = *model.mutable_graph()->add_sparse_initializer();
  sparse.add_dims(2);
  *sparse.mutable_values() = weights[2];
  *sparse.mutable_indices() = weights[3];
  weights.DeleteSubrange(2, 2);
  return model;
}

}  // namespace

absl::Status Read(std::string_view input) {
  ASSIGN_OR_RETURN(NetworkSpec spec, Import(input));
  return RunNetwork(std::move(spec));
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = {ModelWithOddWeights().SerializeAsString()};
  for (const client::Case& each : client::kCases) {
    seeds.push_back(client::Model(each.opset, each.text).SerializeAsString());
  }
  for (const v1::Workload& seed : SeedNetworks()) {
    if (const auto model = ModelOf(seed.network())) seeds.push_back(model->SerializeAsString());
  }
  for (const onnx::OpSchema& schema : OpSchemaRegistry::get_all_schemas_with_history()) {
    const bool has_body = schema.HasFunction() || schema.HasContextDependentFunction();
    if (has_body && schema.domain().empty() && FindOp("onnx." + schema.Name()) == nullptr) {
      seeds.push_back(ModelOf(schema).SerializeAsString());
    }
  }
  return seeds;
}

void Mutate(std::string& input, Mutator& mutator) {
  static const MessageMutator models(onnx::ModelProto(), Seeds());
  mutator.OneIn(20) ? mutator.MutateBytes(input) : models.Mutate(input, mutator);
}

}  // namespace opserve::fuzzers
