#include <algorithm>

#include "proto/wire/convert.h"
#include "server/native/handlers.h"
#include "server/native/tensor_codec.h"

namespace opserve::rpc {
namespace {

// Charges the quota, has `make` make the tensor, and keeps it on the device that was asked for.
absl::Status MakeResident(const Call& call, const v1::CreateTensorRequest& request,
                          absl::FunctionRef<absl::StatusOr<Tensor>(const TensorType&)> make,
                          v1::Tensor& created) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  ASSIGN_OR_RETURN(const Backend* backend, call.engine().FindBackend(request.backend()));
  ASSIGN_OR_RETURN(const TensorType type, ReadType(call, request.tensor()));
  ASSIGN_OR_RETURN(Session::Charge charge, session->Reserve(type.byte_size(), backend->device()));
  ASSIGN_OR_RETURN(Tensor tensor, make(type));
  ASSIGN_OR_RETURN(tensor, tensor.To(backend->device()));
  RETURN_IF_ERROR(call.request_context().Check());  // Else nobody would learn the id.
  ASSIGN_OR_RETURN(const uint64_t id, session->AddTensor(std::move(tensor), std::move(charge)));
  wire::SetType(type, created);
  created.set_id(id);
  return absl::OkStatus();
}

// `message` is the first of the stream.
absl::StatusOr<Tensor> Receive(const Call& call, const TensorType& type,
                               v1::UploadTensorRequest& message, Exchange& exchange) {
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, call.host()));
  int64_t received = 0;
  for (bool has_message = true; has_message;) {
    const auto chunk = std::as_bytes(std::span(message.chunk()));
    if (std::ssize(chunk) > type.byte_size() - received) {
      return Error(Reason::kShapeMismatch, "{} has {} bytes, but the upload sent more", type,
                   type.byte_size());
    }
    std::ranges::copy(chunk, tensor.data() + received);
    received += std::ssize(chunk);
    Diversion next{v1::UploadTensorRequest::kChunkFieldNumber,
                   {tensor.data() + received, tensor.data() + type.byte_size()}};
    has_message = exchange.Read(message, &next);
    received += next.size;
  }
  if (received < type.byte_size()) {
    return Error(Reason::kShapeMismatch, "{} has {} bytes, but the upload ended after {}", type,
                 type.byte_size(), received);
  }
  wire::NormalizeBools(tensor);
  return tensor;
}

}  // namespace

absl::Status Handle(Call& call, const v1::CreateTensorRequest& request,
                    v1::CreateTensorResponse& response) {
  return MakeResident(
      call, request, [&](const TensorType&) { return ReadTensor(call, request.tensor()); },
      *response.mutable_tensor());
}

absl::Status Handle(Call& call, const v1::GetTensorRequest& request,
                    v1::GetTensorResponse& response) {
  ASSIGN_OR_RETURN(const Session* session, call.session());
  ASSIGN_OR_RETURN(const Tensor tensor, session->FindTensor(request.id()));
  return WriteData(call, tensor, *response.mutable_tensor());
}

absl::Status Handle(Call& call, const v1::DeleteTensorsRequest& request,
                    v1::DeleteTensorsResponse&) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  session->DeleteTensors(request.ids());
  return absl::OkStatus();
}

absl::Status Upload(Call& call, Exchange& exchange, v1::UploadTensorResponse& response) {
  v1::UploadTensorRequest message;
  if (!exchange.Read(message) || !message.has_header() ||
      message.header().tensor().contents_case() != v1::Tensor::CONTENTS_NOT_SET) {
    return Error(Reason::kInvalidRequest,
                 "an upload starts with a header, whose tensor has a type and no contents");
  }
  const v1::CreateTensorRequest header = message.header();
  RETURN_IF_ERROR(call.Join(header.session_id()));
  return MakeResident(
      call, header, [&](const TensorType& type) { return Receive(call, type, message, exchange); },
      *response.mutable_tensor());
}

absl::Status Download(Call& call, const v1::DownloadTensorRequest& request,
                      absl::FunctionRef<bool(const v1::DownloadTensorResponse&)> write) {
  RETURN_IF_ERROR(call.Join(request.session_id()));
  ASSIGN_OR_RETURN(const Session* session, call.session());
  ASSIGN_OR_RETURN(const Tensor tensor, session->FindTensor(request.id()));
  RETURN_IF_ERROR(
      call.ExpectReply(std::min<int64_t>(wire::kChunkBytes, tensor.type().byte_size())));
  v1::DownloadTensorResponse message;
  wire::SetType(tensor.type(), *message.mutable_header());
  int64_t sent = 0;
  do {
    const int64_t bytes = std::min(wire::kChunkBytes, tensor.type().byte_size() - sent);
    std::string& chunk = *message.mutable_chunk();
    chunk.resize(bytes);
    RETURN_IF_ERROR(tensor.device().Download(tensor.data() + sent,
                                             reinterpret_cast<std::byte*>(chunk.data()), bytes));
    if (!write(message)) return Error(Reason::kCancelled, "the client stopped reading");
    message.clear_header();
    sent += bytes;
  } while (sent < tensor.type().byte_size());
  return absl::OkStatus();
}

}  // namespace opserve::rpc
