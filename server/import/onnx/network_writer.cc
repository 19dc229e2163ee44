#include "server/import/onnx/network_writer.h"

#include <algorithm>

#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/registry.h"
#include "server/import/onnx/tensors.h"

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;

std::string FullName(std::string_view op) { return fmt::format("onnx.{}", op); }

// The dtype of an output whose type constraint is no input's. It is `otherwise` if no attribute
// names it.
std::optional<DType> OwnDType(const onnx::OpSchema::FormalParameter& output, const Attrs& attrs,
                              std::optional<DType> otherwise) {
  if (output.GetTypes().size() == 1) {
    for (const auto& [number, dtype] : ops::onnx::kDTypeNumbers) {
      if (**output.GetTypes().begin() == fmt::format("tensor({})", ElementTypeName(number)))
        return dtype;
    }
    return std::nullopt;
  }
  for (const std::string_view name : {"to", "dtype", "stash_type"}) {
    const auto found = attrs.find(name);
    if (found != attrs.end()) return ops::onnx::NumberedDType().Parse(found->second);
  }
  return otherwise;
}

}  // namespace

bool HasOp(std::string_view op) { return FindOp(FullName(op)) != nullptr; }

std::optional<DType> NetworkWriter::Require(int64_t element_type, std::string_view user) {
  const std::optional<DType> dtype = ops::onnx::DTypeNumbered(element_type);
  if (!dtype) refusals().Add(Kind::kType, ElementTypeName(element_type), user);
  return dtype;
}

std::optional<NarrowInteger> NetworkWriter::NarrowTypeOf(std::string_view name) const {
  const auto found = narrow_types_.find(name);
  return found == narrow_types_.end() ? std::nullopt : std::optional(found->second);
}

void NetworkWriter::DeclareNarrow(const std::string& name, std::optional<NarrowInteger> type) {
  if (type) narrow_types_[name] = *type;
}

bool NetworkWriter::AdmitParameter(const std::string& name, int64_t element_type) {
  const std::optional<NarrowInteger> narrow = NarrowIntegerNumbered(element_type);
  DeclareNarrow(name, narrow);
  return narrow || Require(element_type, fmt::format("tensor {:?}", name));
}

// A value's width would be lost on its way into a subgraph or out of it, unless it is captured.
void NetworkWriter::RefuseNarrowOperands(const OnnxNode& node, const Subgraph& subgraph) {
  if (narrow_types_.empty()) return;
  const absl::flat_hash_set<std::string_view> own(subgraph.inputs.begin(), subgraph.inputs.end());
  for (const auto* names : {&node.inputs, &subgraph.outputs}) {
    for (const std::string& name : *names) {
      if (!NarrowTypeOf(name) || (names == &node.inputs && own.contains(name))) continue;
      refusals().Add(Kind::kOperand, node.op, fmt::format("{:?} has fewer than 8 bits", name));
    }
  }
}

void NetworkWriter::AddParameter(const std::string& name, const onnx::TensorProto& proto) {
  if (!AdmitParameter(name, proto.data_type())) return;
  AddParameter(name, ReadTensor(proto, source()));
}

void NetworkWriter::AddParameter(const std::string& name, const onnx::SparseTensorProto& proto) {
  if (!AdmitParameter(name, proto.values().data_type())) return;
  AddParameter(name, ReadTensor(proto, source()));
}

std::optional<Tensor> NetworkWriter::Read(const onnx::TensorProto& proto, std::string_view user) {
  if (!Require(proto.data_type(), user)) return std::nullopt;
  absl::StatusOr<Tensor> tensor = ReadTensor(proto, source());
  if (tensor.ok()) return *std::move(tensor);
  Fail(WithContext(tensor.status(), user));
  return std::nullopt;
}

std::string NetworkWriter::Constant(const onnx::TensorProto& proto) {
  std::string name = NewName("constant");
  AddParameter(name, proto);
  return name;
}

void NetworkWriter::Add(OnnxNode node, Attrs more) {
  // Some exporters write the default so.
  std::erase_if(node.attributes, [](const auto& entry) {
    const auto& [name, value] = entry;
    return name == "auto_pad" && value->type() == onnx::AttributeProto::STRING &&
           value->s().empty();
  });
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  more.merge(ToAttrs(node, refusals()));
  NodeSpec spec = SpecOf(node, std::move(more));
  Check(node.op, spec);
  InferDTypes(node.op, spec);
  Append(std::move(spec));
}

void NetworkWriter::AddWithSubgraphs(OnnxNode node, Attrs attrs, std::vector<Subgraph> subgraphs) {
  for (const Subgraph& subgraph : subgraphs) RefuseNarrowOperands(node, subgraph);
  NodeSpec spec = SpecOf(node, std::move(attrs));
  spec.subgraphs = std::move(subgraphs);
  Append(std::move(spec));
}

NodeSpec NetworkWriter::SpecOf(OnnxNode& node, Attrs attrs) {
  for (std::string& name : node.inputs) {
    if (name.empty()) name = LeftOut();
  }
  for (std::string& name : node.outputs) {
    if (name.empty()) name = NewName("unused");
  }
  return {FullName(node.op), std::move(node.inputs), std::move(node.outputs), std::move(attrs)};
}

std::string NetworkWriter::Op(std::string op, std::vector<std::string> inputs, Attrs attrs) {
  // After a value of the model, by which an error can be traced.
  std::string output = NewName(inputs.empty() ? op : inputs[0] + '/' + op);
  Add({std::move(op), std::move(inputs), {output}}, std::move(attrs));
  return output;
}

// From the type constraints of the newest opset. libonnx's own inference trusts a model's shapes
// and attributes too far to be run on what a caller sends.
void NetworkWriter::InferDTypes(const std::string& op, const NodeSpec& spec) {
  if (spec.inputs.empty()) return;
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(op);
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    std::optional<DType> dtype = DTypeOf(spec.inputs[0]);
    if (schema != nullptr) {
      const auto& output = schema->outputs()[std::min(i, schema->outputs().size() - 1)];
      const auto& inputs = schema->inputs();
      if (!inputs.empty() && inputs[0].GetTypeStr() == output.GetTypeStr()) {
        DeclareNarrow(spec.outputs[i], NarrowTypeOf(spec.inputs[0]));
      }
      const auto alike = std::ranges::find(inputs, output.GetTypeStr(),
                                           &onnx::OpSchema::FormalParameter::GetTypeStr);
      const size_t index = alike - inputs.begin();
      dtype = alike != inputs.end() && index < spec.inputs.size()
                  ? DTypeOf(spec.inputs[index])
                  : OwnDType(output, spec.attrs, op.ends_with("Like") ? dtype : DType::kFloat32);
    }
    DeclareDType(spec.outputs[i], dtype);
  }
}

}  // namespace opserve::onnx_import
