#include "proto/wire/convert.h"
#include "server/import/onnx/import.h"
#include "server/native/handlers.h"
#include "server/native/tensor_codec.h"

namespace opserve::rpc {
namespace {

// `held` keeps the bytes alive.
absl::StatusOr<std::string_view> ReadFile(const Call& call, const v1::Tensor& proto,
                                          std::vector<Tensor>& held) {
  ASSIGN_OR_RETURN(const TensorType type, ReadType(call, proto));
  if (type.dtype != DType::kUint8 || type.rank() != 1) {
    return Error(Reason::kInvalidRequest, "a file must be a uint8 vector, got {}", type);
  }
  ASSIGN_OR_RETURN(Tensor bytes, ReadInput(call, proto));
  ASSIGN_OR_RETURN(bytes, bytes.To(call.host()));
  held.push_back(bytes);
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), type.byte_size());
}

absl::StatusOr<NetworkSpec> Import(const Call& call, const v1::ImportOnnxRequest& request) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  std::vector<Session::Charge> charges;
  Device::Reservation expected(call.host());
  onnx_import::Source source{.allocate = [&](const TensorType& type) -> absl::StatusOr<Tensor> {
                               ASSIGN_OR_RETURN(charges.emplace_back(),
                                                session->Reserve(type.byte_size(), call.host()));
                               return Tensor::AllocateFrom(expected, type);
                             },
                             .expect = [&](int64_t bytes) { return expected.GrowTo(bytes); },
                             .may_go_on = [&] { return call.request_context().Check(); }};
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

}  // namespace

absl::Status Handle(Call& call, const v1::ImportOnnxRequest& request,
                    v1::ImportOnnxResponse& response) {
  ASSIGN_OR_RETURN(const NetworkSpec spec, Import(call, request));
  v1::Network& network = *response.mutable_network();
  for (const NamedType& input : spec.inputs) wire::ToProto(input, *network.add_inputs());
  for (const NodeSpec& node : spec.nodes) wire::ToProto(node, *network.add_nodes());
  network.mutable_outputs()->Assign(spec.outputs.begin(), spec.outputs.end());
  for (const NamedType& output : spec.output_types)
    wire::ToProto(output, *network.add_output_types());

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
