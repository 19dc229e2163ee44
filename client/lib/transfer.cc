#include "client/lib/transfer.h"

#include <algorithm>
#include <cstring>

#include "client/lib/messages.h"
#include "proto/wire/convert.h"

namespace opserve::client::internal {
namespace {

void Report(const CallScope& scope, const Progress& progress) {
  if (const auto& callback = scope.session->options().on_progress) callback(progress);
}

template <typename Contents>
v1::CreateTensorRequest CreateRequest(const CallScope& scope, const Contents& contents) {
  v1::CreateTensorRequest request;
  request.set_session_id(scope.session->id());
  request.set_backend(Utf8(scope.options.backend));
  Encode(contents, *request.mutable_tensor());
  return request;
}

v1::Tensor UploadInChunks(const CallScope& scope, const Array& array) {
  const Channel& channel = scope.session->channel();
  v1::UploadTensorRequest message;
  *message.mutable_header() = CreateRequest(scope, array.type());
  Rpc<grpc::ClientAsyncWriter<v1::UploadTensorRequest>, v1::UploadTensorResponse> rpc(
      scope.deadline);
  rpc->stream = channel.stub().AsyncUploadTensor(&rpc->context, &rpc->response, &rpc->queue, &rpc);

  const std::string_view bytes(reinterpret_cast<const char*>(array.bytes().data()),
                               array.bytes().size());
  int64_t done = 0;
  for (bool open = rpc.Await(); open && done < std::ssize(bytes);) {
    message.set_chunk(bytes.substr(done, wire::kChunkBytes));
    done += std::ssize(message.chunk());
    grpc::WriteOptions options;
    if (done == std::ssize(bytes)) options.set_last_message();
    rpc->stream->Write(message, options, &rpc);
    message.clear_header();
    open = rpc.Await();
    if (open)
      Report(scope, {.is_upload = true, .done_bytes = done, .total_bytes = std::ssize(bytes)});
  }
  Check(channel.Translate(rpc.Finish()));
  return rpc->response.tensor();
}

Array DownloadInChunks(const CallScope& scope, uint64_t id, const opserve::TensorType& type) {
  const opserve::Tensor target = Unwrap(opserve::Tensor::Allocate(type));
  const Channel& channel = scope.session->channel();
  v1::DownloadTensorRequest request;
  request.set_session_id(scope.session->id());
  request.set_id(id);
  Rpc<grpc::ClientAsyncReader<v1::DownloadTensorResponse>, v1::DownloadTensorResponse> rpc(
      scope.deadline);
  rpc->stream = channel.stub().AsyncDownloadTensor(&rpc->context, request, &rpc->queue, &rpc);
  const auto read = [&] {
    rpc->stream->Read(&rpc->response, &rpc);
    return rpc.Await();
  };

  const int64_t total = type.byte_size();
  int64_t done = 0;
  for (const bool started = rpc.Await(); started && read();) {
    const std::string& chunk = rpc->response.chunk();
    if (std::ssize(chunk) > total - done) {
      Throw(Reason::kInternal, "the server sent more than the {} bytes of {}", total, type);
    }
    std::memcpy(target.data() + done, chunk.data(), chunk.size());
    done += std::ssize(chunk);
    Report(scope, {.is_upload = false, .done_bytes = done, .total_bytes = total});
  }
  Check(channel.Translate(rpc.Finish()));
  if (done != total) {
    Throw(Reason::kInternal, "the server sent {} of the {} bytes of {}", done, total, type);
  }
  return FromCore(target);
}

}  // namespace

v1::Tensor CreateResident(const CallScope& scope, const Array& array) {
  scope.session->FlushReleases(scope.deadline);
  if (array.bytes().size() > kMaxInlineBytes) return UploadInChunks(scope, array);
  return scope.Invoke(&Stub::AsyncCreateTensor, CreateRequest(scope, array)).tensor();
}

v1::Tensor CreateResident(const CallScope& scope, const Init& init) {
  scope.session->FlushReleases(scope.deadline);
  return scope.Invoke(&Stub::AsyncCreateTensor, CreateRequest(scope, init)).tensor();
}

Array DownloadResident(const CallScope& scope, const v1::Tensor& resident) {
  const opserve::TensorType type = Unwrap(wire::TypeOf(resident));
  if (std::cmp_greater(type.byte_size(), kMaxInlineBytes)) {
    return DownloadInChunks(scope, resident.id(), type);
  }
  v1::GetTensorRequest request;
  request.set_id(resident.id());
  return TakeArray(*scope.Invoke(&Stub::AsyncGetTensor, std::move(request)).mutable_tensor());
}

}  // namespace opserve::client::internal
