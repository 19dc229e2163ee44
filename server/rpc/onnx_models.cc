#include "proto/wire/convert.h"
#include "server/onnx/import.h"
#include "server/rpc/handlers.h"
#include "server/rpc/tensor_codec.h"

namespace opserve::rpc {
namespace {

// `held` keeps the bytes alive.
absl::StatusOr<std::string_view> ReadFile(const Call& call, const v1::Tensor& proto,
                                          std::vector<Tensor>& held) {
  ASSIGN_OR_RETURN(const TensorType type, ReadType(call, proto));
  if (type.dtype != DType::kUint8 || type.rank() != 1) {
    return Error(Reason::kInvalidRequest, "a file must be a uint8 vector, got {}", type);
  }
  ASSIGN_OR_RETURN(Tensor bytes, ReadTensor(call, proto));
  ASSIGN_OR_RETURN(bytes, bytes.To(call.host()));
  held.push_back(bytes);
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), type.byte_size());
}

absl::StatusOr<NetworkSpec> Import(const Call& call, const v1::ImportOnnxRequest& request) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  std::vector<Session::Charge> charges;
  onnx_import::Source source{.allocate = [&](const TensorType& type) -> absl::StatusOr<Tensor> {
                               ASSIGN_OR_RETURN(charges.emplace_back(),
                                                session->Reserve(type.byte_size()));
                               return Tensor::Allocate(type, call.host());
                             },
                             .may_go_on = [&] { return call.interruption().Check(); }};
  std::vector<Tensor> held;
  ASSIGN_OR_RETURN(source.model, ReadFile(call, request.model(), held));
  for (const v1::Tensor& file : request.files()) {
    ASSIGN_OR_RETURN(const std::string_view bytes, ReadFile(call, file, held));
    if (!source.files.emplace(file.name(), bytes).second) {
      return Error(Reason::kInvalidRequest, "the file {:?} is given twice", file.name());
    }
  }
  return onnx_import::Import(source);
}

void Write(const Attr& attr, google::protobuf::Value& proto) {
  if (const auto* flag = std::get_if<bool>(&attr.value)) return proto.set_bool_value(*flag);
  if (const auto* number = std::get_if<double>(&attr.value)) return proto.set_number_value(*number);
  if (const auto* text = std::get_if<std::string>(&attr.value))
    return proto.set_string_value(*text);
  google::protobuf::ListValue& list = *proto.mutable_list_value();
  for (const Attr& item : std::get<Attr::List>(attr.value)) Write(item, *list.add_values());
}

void Write(const NodeSpec& node, v1::Node& proto) {
  proto.set_op(node.op);
  proto.mutable_inputs()->Assign(node.inputs.begin(), node.inputs.end());
  proto.mutable_outputs()->Assign(node.outputs.begin(), node.outputs.end());
  for (const auto& [name, attr] : node.attrs) {
    Write(attr, (*proto.mutable_attrs()->mutable_fields())[name]);
  }
}

void Write(const NamedType& value, v1::Tensor& proto) {
  proto.set_name(value.name);
  wire::SetType(value.type, proto);
}

}  // namespace

absl::Status Handle(Call& call, const v1::ImportOnnxRequest& request,
                    v1::ImportOnnxResponse& response) {
  ASSIGN_OR_RETURN(const NetworkSpec spec, Import(call, request));
  v1::Network& network = *response.mutable_network();
  for (const NamedType& input : spec.inputs) Write(input, *network.add_inputs());
  for (const NodeSpec& node : spec.nodes) Write(node, *network.add_nodes());
  network.mutable_outputs()->Assign(spec.outputs.begin(), spec.outputs.end());
  for (const NamedType& output : spec.output_types) Write(output, *network.add_output_types());

  std::vector<Tensor> tensors;
  tensors.reserve(spec.parameters.size());
  for (const NamedTensor& parameter : spec.parameters) tensors.push_back(parameter.tensor);
  RETURN_IF_ERROR(
      WriteOutputs(call, tensors, v1::DELIVERY_BY_SIZE, {}, *network.mutable_parameters()));
  for (int i = 0; i < network.parameters_size(); ++i) {
    network.mutable_parameters(i)->set_name(spec.parameters[i].name);
  }
  return absl::OkStatus();
}

}  // namespace opserve::rpc
