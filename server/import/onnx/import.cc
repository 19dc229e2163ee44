#include "server/import/onnx/import.h"

#include <absl/strings/strip.h>
#include <utf8_validity.h>

#include <algorithm>

#include "kernels/core/any_rank.h"
#include "server/import/onnx/graph.h"
#include "server/import/onnx/model_file.h"
#include "server/import/onnx/network_writer.h"
#include "server/import/onnx/translator.h"

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;

void Validate(const TensorType& type, const std::string& user, NetworkWriter& writer) {
  if (HasAnyRank(type.shape)) return;
  const absl::Status valid = ValidateType(type, Sizes::kMayBeDynamic);
  if (!valid.ok()) writer.Fail(WithContext(valid, user));
}

// Refuses what is not a tensor of one of our dtypes. Unset also if no dtype is declared.
std::optional<TensorType> DeclaredType(const onnx::TypeProto& proto, const std::string& user,
                                       NetworkWriter& writer) {
  if (proto.value_case() == onnx::TypeProto::VALUE_NOT_SET) return std::nullopt;
  if (!proto.has_tensor_type()) {
    const auto* field = onnx::TypeProto::descriptor()->FindFieldByNumber(proto.value_case());
    writer.refusals().Add(Kind::kType, absl::StripSuffix(field->name(), "_type"), user);
    return std::nullopt;
  }
  const onnx::TypeProto::Tensor& tensor = proto.tensor_type();
  if (tensor.elem_type() == onnx::TensorProto::UNDEFINED) return std::nullopt;
  const std::optional<DType> dtype = writer.Require(tensor.elem_type(), user);
  if (!dtype) return std::nullopt;
  TensorType type{*dtype, tensor.has_shape() ? SizesOf(tensor.shape()) : Dims{kAnyRank}};
  Validate(type, user, writer);
  return type;
}

void AddInput(const std::string& name, const onnx::TypeProto& proto, const Source& source,
              NetworkWriter& writer) {
  const std::string user = fmt::format("input {:?}", name);
  const int64_t refused = writer.refusals().count();
  if (std::optional<TensorType> type = DeclaredType(proto, user, writer)) {
    if (HasAnyRank(type->shape) && source.assume_shape) {
      type->shape = source.assume_shape(name);
      Validate(*type, user, writer);
    }
    writer.AddInput(name, *std::move(type));
  } else if (writer.refusals().count() == refused) {
    writer.refusals().Add(Kind::kOperand, user, "it must declare its dtype");
  }
}

// Null unless the initializer is to be an input.
const onnx::ValueInfoProto* FindOverridable(const onnx::GraphProto& graph, const std::string& name,
                                            const Source& source) {
  if (!source.overridable.contains(name)) return nullptr;
  const auto input = std::ranges::find(graph.input(), name, &onnx::ValueInfoProto::name);
  return input == graph.input().end() ? nullptr : &*input;
}

// Values keep their names, unless the service's messages could not hold them.
Names ChooseNames(const std::vector<std::string>& given, const NodeProtos& nodes,
                  NetworkWriter& writer) {
  std::vector<std::string_view> all(given.begin(), given.end());
  for (const onnx::NodeProto& node : nodes) {
    all.insert(all.end(), node.output().begin(), node.output().end());
  }
  std::erase(all, "");
  Names names;
  for (const std::string_view name : all) {
    if (utf8_range::IsStructurallyValid(name)) names[name] = writer.NewName(name);
  }
  for (const std::string_view name : all) {
    if (!names.contains(name)) names[name] = writer.NewName(Printable(name));
  }
  return names;
}

}  // namespace

absl::StatusOr<NetworkSpec> Import(const Source& source) {
  onnx::ModelProto model;
  RETURN_IF_ERROR(ParseModel(source, model));
  const onnx::GraphProto& graph = model.graph();

  const auto [inputs, given, outputs] = InterfaceOf(graph);
  ASSIGN_OR_RETURN(const std::vector<size_t> order, Sort(given, graph.node(), outputs));

  NetworkWriter writer(source);
  const Names names = ChooseNames(given, graph.node(), writer);
  DeclareShapes(graph, names, writer);
  for (const onnx::ValueInfoProto* input : inputs) {
    AddInput(names.at(input->name()), input->type(), source, writer);
  }
  absl::flat_hash_set<std::string_view> listed;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    if (!listed.insert(output.name()).second) continue;
    const std::string& name = names.at(output.name());
    writer.AddOutput(name, DeclaredType(output.type(), fmt::format("output {:?}", name), writer));
  }
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    RETURN_IF_ERROR(source.may_go_on());
    RETURN_IF_ERROR(writer.status());
    const std::string& name = names.at(tensor.name());
    if (const onnx::ValueInfoProto* input = FindOverridable(graph, tensor.name(), source)) {
      AddInput(name, input->type(), source, writer);
      if (const auto value = writer.Read(tensor, fmt::format("tensor {:?}", name))) {
        source.take_default(name, *value);
      }
    } else {
      writer.AddParameter(name, tensor);
    }
  }
  for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) {
    writer.AddParameter(names.at(sparse.values().name()), sparse);
  }
  RETURN_IF_ERROR(Translator(model, source, writer).TranslateGraph(order, names));
  return std::move(writer).Finish();
}

}  // namespace opserve::onnx_import
