#include "proto/wire/convert.h"
#include "server/import/mindir/import.h"
#include "server/import/onnx/import.h"
#include "server/native/handlers.h"
#include "server/native/tensor_codec.h"

namespace opserve::rpc {
namespace {

// What an import is given by a request. What it allocates is charged to the session while it lives.
class SentFiles {
 public:
  SentFiles(const Call& call, Session& session) : call_(call), expected_(call.host()) {
    source_.allocate = [this, &session](const TensorType& type) -> absl::StatusOr<Tensor> {
      ASSIGN_OR_RETURN(charges_.emplace_back(), session.Reserve(type.byte_size(), call_.host()));
      return Tensor::AllocateFrom(expected_, type);
    };
    source_.expect = [this](int64_t bytes) { return expected_.GrowTo(bytes); };
    source_.may_go_on = [this] { return call_.request_context().Check(); };
  }
  SentFiles(const SentFiles&) = delete;
  SentFiles& operator=(const SentFiles&) = delete;

  const model_import::Source& source() const { return source_; }

  absl::StatusOr<std::string_view> ReadFile(const v1::Tensor& proto) {
    ASSIGN_OR_RETURN(const TensorType type, ReadType(call_, proto));
    if (type.dtype != DType::kUint8 || type.rank() != 1) {
      return Error(Reason::kInvalidRequest, "a file must be a uint8 vector, got {}", type);
    }
    ASSIGN_OR_RETURN(const Tensor sent, ReadInput(call_, proto));
    ASSIGN_OR_RETURN(const Tensor bytes, sent.To(call_.host()));
    files_.push_back(bytes);
    return std::string_view(reinterpret_cast<const char*>(bytes.data()), type.byte_size());
  }

  absl::Status ReadModel(const v1::Tensor& model,
                         const google::protobuf::RepeatedPtrField<v1::Tensor>& external_data) {
    ASSIGN_OR_RETURN(source_.model, ReadFile(model));
    for (const v1::Tensor& file : external_data) {
      ASSIGN_OR_RETURN(const std::string_view bytes, ReadFile(file));
      if (!source_.files.emplace(file.name(), bytes).second) {
        return Error(Reason::kInvalidRequest, "the file {:?} is given twice", file.name());
      }
    }
    return absl::OkStatus();
  }

 private:
  const Call& call_;
  std::vector<Session::Charge> charges_;
  Device::Reservation expected_;
  std::vector<Tensor> files_;  // They keep the bytes alive.
  model_import::Source source_;
};

absl::StatusOr<NetworkSpec> Import(const Call& call, const v1::ImportOnnxRequest& request) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  SentFiles files(call, *session);
  RETURN_IF_ERROR(files.ReadModel(request.model(), request.files()));
  return onnx_import::Import(files.source());
}

absl::StatusOr<NetworkSpec> Import(const Call& call, const v1::ImportMindirRequest& request) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  SentFiles files(call, *session);
  std::optional<ByteSource> checkpoint;
  if (request.has_checkpoint()) {
    ASSIGN_OR_RETURN(checkpoint, files.ReadFile(request.checkpoint()));
  }
  if (request.has_model()) {
    RETURN_IF_ERROR(files.ReadModel(request.model(), request.files()));
    return mindir_import::Import(files.source(), checkpoint);
  }
  if (!checkpoint || !request.files().empty()) {
    return Error(Reason::kInvalidRequest, "it needs a model, or else a checkpoint alone");
  }
  return mindir_import::ImportCheckpoint(files.source(), *checkpoint);
}

absl::Status Write(Call& call, const NetworkSpec& spec, v1::Network& network) {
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

}  // namespace

absl::Status Handle(Call& call, const v1::ImportOnnxRequest& request,
                    v1::ImportOnnxResponse& response) {
  ASSIGN_OR_RETURN(const NetworkSpec spec, Import(call, request));
  return Write(call, spec, *response.mutable_network());
}

absl::Status Handle(Call& call, const v1::ImportMindirRequest& request,
                    v1::ImportMindirResponse& response) {
  ASSIGN_OR_RETURN(const NetworkSpec spec, Import(call, request));
  return Write(call, spec, *response.mutable_network());
}

}  // namespace opserve::rpc
