#include "server/import/onnx/network_writer.h"

#include <algorithm>

#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/registry.h"
#include "server/import/onnx/tensors.h"

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;

std::string FullName(std::string_view op) { return fmt::format("onnx.{}", op); }

// The dtype of an output that no input decides.
std::optional<DType> OwnDType(const onnx::OpSchema::FormalParameter& output, const Attrs& attrs) {
  if (output.GetTypes().size() == 1) {
    return **output.GetTypes().begin() == "tensor(bool)" ? DType::kBool : DType::kInt64;
  }
  for (const std::string_view name : {"to", "dtype", "stash_type"}) {
    const auto found = attrs.find(name);
    if (found != attrs.end()) return ops::onnx::NumberedDType().Parse(found->second);
  }
  return DType::kFloat32;
}

}  // namespace

bool HasOp(std::string_view op) { return FindOp(FullName(op)) != nullptr; }

std::string NetworkWriter::NewName(std::string_view hint) {
  std::string name(hint);
  while (!names_.insert(name).second) name = fmt::format("{}#{}", name, names_.size());
  return name;
}

std::optional<DType> NetworkWriter::DTypeOf(std::string_view name) const {
  const auto found = dtypes_.find(name);
  return found == dtypes_.end() ? std::nullopt : std::optional(found->second);
}

void NetworkWriter::DeclareDType(const std::string& name, std::optional<DType> dtype) {
  if (dtype) dtypes_[name] = *dtype;
}

void NetworkWriter::DeclareShape(const std::string& name, const Dims& shape) {
  if (std::ssize(shape) <= kMaxRank) shapes_.emplace(name, shape);
}

std::optional<Dims> NetworkWriter::DeclaredShape(std::string_view name) const {
  if (const Tensor* parameter = FindParameter(name)) return parameter->shape();
  const auto found = shapes_.find(name);
  return found == shapes_.end() ? std::nullopt : std::optional(found->second);
}

const Tensor* NetworkWriter::FindParameter(std::string_view name) const {
  const auto found = parameters_.find(name);
  return found == parameters_.end() ? nullptr : &found->second;
}

std::optional<DType> NetworkWriter::Require(int64_t element_type, std::string_view user) {
  const std::optional<DType> dtype = ops::onnx::DTypeNumbered(element_type);
  if (!dtype) refusals_.Add(Kind::kType, ElementTypeName(element_type), user);
  return dtype;
}

void NetworkWriter::AddInput(const std::string& name, TensorType type) {
  dtypes_[name] = type.dtype;
  spec_.inputs.push_back({name, std::move(type)});
}

void NetworkWriter::AddOutput(const std::string& name, std::optional<TensorType> type) {
  spec_.outputs.push_back(name);
  if (type) spec_.output_types.push_back({name, *std::move(type)});
}

void NetworkWriter::AddParameter(const std::string& name, absl::StatusOr<Tensor> tensor) {
  if (!tensor.ok()) return Fail(WithContext(tensor.status(), fmt::format("tensor {:?}", name)));
  dtypes_[name] = tensor->dtype();
  parameters_.emplace(name, *tensor);
  spec_.parameters.push_back({name, *std::move(tensor)});
}

void NetworkWriter::AddParameter(const std::string& name, const onnx::TensorProto& proto) {
  if (!Require(proto.data_type(), fmt::format("tensor {:?}", name))) return;
  AddParameter(name, ReadTensor(proto, source_));
}

void NetworkWriter::AddParameter(const std::string& name, const onnx::SparseTensorProto& proto) {
  if (!Require(proto.values().data_type(), fmt::format("tensor {:?}", name))) return;
  AddParameter(name, ReadTensor(proto, source_));
}

std::optional<Tensor> NetworkWriter::Read(const onnx::TensorProto& proto, std::string_view user) {
  if (!Require(proto.data_type(), user)) return std::nullopt;
  absl::StatusOr<Tensor> tensor = ReadTensor(proto, source_);
  if (tensor.ok()) return *std::move(tensor);
  Fail(WithContext(tensor.status(), user));
  return std::nullopt;
}

std::string NetworkWriter::Constant(const onnx::TensorProto& proto) {
  std::string name = NewName("constant");
  AddParameter(name, proto);
  return name;
}

std::string NetworkWriter::Ints(std::span<const int64_t> values) {
  std::string name = NewName("constant");
  absl::StatusOr<Tensor> tensor = source_.allocate({DType::kInt64, {std::ssize(values)}});
  if (tensor.ok()) std::ranges::copy(values, tensor->elements<int64_t>().begin());
  AddParameter(name, std::move(tensor));
  return name;
}

std::string NetworkWriter::Reals(const TensorType& type, const std::vector<double>& values) {
  std::string name = NewName("constant");
  AddParameter(name, Tensor::FromValues(type, values));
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
  more.merge(ToAttrs(node, refusals_));
  NodeSpec spec = SpecOf(node, std::move(more));
  Check(node.op, spec);
  InferDTypes(node.op, spec);
  Append(std::move(spec));
}

void NetworkWriter::AddWithSubgraphs(OnnxNode node, Attrs attrs, std::vector<Subgraph> subgraphs) {
  NodeSpec spec = SpecOf(node, std::move(attrs));
  spec.subgraphs = std::move(subgraphs);
  Append(std::move(spec));
}

NodeSpec NetworkWriter::SpecOf(OnnxNode& node, Attrs attrs) {
  for (std::string& name : node.inputs) {
    if (!name.empty()) continue;
    if (left_out_.empty()) left_out_ = Ints({});
    name = left_out_;
  }
  for (std::string& name : node.outputs) {
    if (name.empty()) name = NewName("unused");
  }
  return {FullName(node.op), std::move(node.inputs), std::move(node.outputs), std::move(attrs)};
}

void NetworkWriter::Append(NodeSpec spec) {
  (subgraph_ != nullptr ? subgraph_->nodes : spec_.nodes).push_back(std::move(spec));
}

std::string NetworkWriter::Op(std::string op, std::vector<std::string> inputs, Attrs attrs) {
  // After a value of the model, by which an error can be traced.
  std::string output = NewName(inputs.empty() ? op : inputs[0] + '/' + op);
  Add({std::move(op), std::move(inputs), {output}}, std::move(attrs));
  return output;
}

void NetworkWriter::Check(const std::string& op, const NodeSpec& spec) {
  const OpDef& def = *FindOp(spec.op);
  // The op tells only its first fault, so each faulty attribute makes way for the next.
  for (Attrs attrs = spec.attrs;;) {
    const absl::Status status = def.create(attrs).status();
    if (status.ok()) break;
    const std::string name = Details(status)["attribute"];
    refusals_.Add(Kind::kAttribute, fmt::format("{}.{}", op, Printable(name)), status.message());
    if (attrs.erase(name) == 0) break;
  }

  Types types;
  for (const std::string& name : spec.inputs) {
    const std::optional<DType> dtype = DTypeOf(name);
    if (!dtype) return;
    const Tensor* parameter = FindParameter(name);
    types.push_back(parameter != nullptr ? parameter->type() : TensorType{*dtype});
  }
  if (const absl::Status status = def.schema.Check(types); !status.ok()) {
    refusals_.Add(Kind::kOperand, fmt::format("{} ({})", op, status.message()));
  }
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
      const auto alike = std::ranges::find(inputs, output.GetTypeStr(),
                                           &onnx::OpSchema::FormalParameter::GetTypeStr);
      const size_t index = alike - inputs.begin();
      dtype = alike != inputs.end() && index < spec.inputs.size() ? DTypeOf(spec.inputs[index])
                                                                  : OwnDType(output, spec.attrs);
    }
    DeclareDType(spec.outputs[i], dtype);
  }
}

absl::StatusOr<NetworkSpec> NetworkWriter::Finish() && {
  RETURN_IF_ERROR(status_);
  RETURN_IF_ERROR(refusals_.ToStatus());
  return std::move(spec_);
}

}  // namespace opserve::onnx_import
