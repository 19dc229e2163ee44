#include "server/import/common/network_writer.h"

#include <algorithm>

#include "kernels/ops/registry.h"

namespace opserve::model_import {

using Kind = Refusals::Kind;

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

const std::string& NetworkWriter::LeftOut() {
  if (left_out_.empty()) left_out_ = Ints({});
  return left_out_;
}

void NetworkWriter::Append(NodeSpec spec) {
  (subgraph_ != nullptr ? subgraph_->nodes : spec_.nodes).push_back(std::move(spec));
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

absl::StatusOr<NetworkSpec> NetworkWriter::Finish() && {
  RETURN_IF_ERROR(status_);
  RETURN_IF_ERROR(refusals_.ToStatus());
  return std::move(spec_);
}

std::vector<std::string> Capture(std::span<Subgraph> subgraphs) {
  absl::flat_hash_set<std::string_view> known;
  for (const Subgraph& subgraph : subgraphs) {
    known.insert(subgraph.inputs.begin(), subgraph.inputs.end());
    for (const NodeSpec& node : subgraph.nodes) {
      known.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  std::vector<std::string> captured;
  const auto read = [&](const std::string& name) {
    if (known.insert(name).second) captured.push_back(name);
  };
  for (const Subgraph& subgraph : subgraphs) {
    for (const NodeSpec& node : subgraph.nodes) std::ranges::for_each(node.inputs, read);
    std::ranges::for_each(subgraph.outputs, read);
  }
  for (Subgraph& subgraph : subgraphs) {
    subgraph.inputs.insert(subgraph.inputs.end(), captured.begin(), captured.end());
  }
  return captured;
}

}  // namespace opserve::model_import
