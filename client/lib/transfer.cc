#include "client/lib/transfer.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <array>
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

// An UploadTensorRequest, serialised here so that gRPC sends the chunk straight from
// `array`. The generated code would copy it twice.
grpc::ByteBuffer WithChunk(const v1::UploadTensorRequest& message, const Array& array,
                           std::span<const std::byte> chunk) {
  constexpr uint32_t kLengthDelimited = 2;
  std::string prefix = message.SerializeAsString();
  {
    google::protobuf::io::StringOutputStream appender(&prefix);
    google::protobuf::io::CodedOutputStream out(&appender);
    out.WriteTag(v1::UploadTensorRequest::kChunkFieldNumber << 3 | kLengthDelimited);
    out.WriteVarint64(chunk.size());
  }
  const auto release = [](void* held) { delete static_cast<Array*>(held); };
  const std::array slices{
      grpc::Slice(prefix),
      grpc::Slice(const_cast<std::byte*>(chunk.data()), chunk.size(), release, new Array(array))};
  return {slices.data(), slices.size()};
}

absl::StatusOr<v1::Tensor> UploadInChunks(const CallScope& scope, const Array& array) {
  using Response = v1::UploadTensorResponse;
  const Channel& channel = scope.session->channel();
  v1::UploadTensorRequest message;
  *message.mutable_header() = CreateRequest(scope, array.type());
  Rpc<grpc::ClientAsyncReaderWriter<grpc::ByteBuffer, Response>, Response> rpc(scope.deadline);
  channel.AddHeaders(rpc->context);
  rpc->stream = grpc::TemplatedGenericStub<grpc::ByteBuffer, Response>(channel.connection())
                    .PrepareCall(&rpc->context, "/opserve.v1.OpService/UploadTensor", &rpc->queue);
  rpc->stream->StartCall(&rpc);

  const int64_t total = std::ssize(array.bytes());
  int64_t done = 0;
  bool open = rpc.Await();
  while (open && done < total) {
    const auto chunk =
        array.bytes().subspan(done, std::min<int64_t>(total - done, wire::kChunkBytes));
    done += std::ssize(chunk);
    grpc::WriteOptions options;
    if (done == total) options.set_last_message();
    rpc->stream->Write(WithChunk(message, array, chunk), options, &rpc);
    message.clear_header();
    open = rpc.Await();
    if (open) Report(scope, {.is_upload = true, .done_bytes = done, .total_bytes = total});
  }
  if (open) {
    rpc->stream->Read(&rpc->response, &rpc);
    rpc.Await();
  }
  RETURN_IF_ERROR(channel.Translate(rpc.Finish()));
  return rpc->response.tensor();
}

absl::StatusOr<Array> DownloadInChunks(const CallScope& scope, uint64_t id,
                                       const opserve::TensorType& type) {
  const opserve::Tensor target = Unwrap(opserve::Tensor::Allocate(type));
  const Channel& channel = scope.session->channel();
  v1::DownloadTensorRequest request;
  request.set_session_id(scope.session->id());
  request.set_id(id);
  Rpc<grpc::ClientAsyncReader<v1::DownloadTensorResponse>, v1::DownloadTensorResponse> rpc(
      scope.deadline);
  channel.AddHeaders(rpc->context);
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
  RETURN_IF_ERROR(channel.Translate(rpc.Finish()));
  if (done != total) {
    Throw(Reason::kInternal, "the server sent {} of the {} bytes of {}", done, total, type);
  }
  return FromCore(target);
}

}  // namespace

v1::Tensor CreateResident(const CallScope& scope, const Array& array) {
  scope.session->FlushReleases(scope.deadline);
  if (array.bytes().size() > kMaxInlineBytes) {
    return Unwrap(scope.session->WithRetries<v1::UploadTensorRequest>(
        scope.deadline, [&] { return UploadInChunks(scope, array); }));
  }
  return scope.Invoke(&Stub::AsyncCreateTensor, CreateRequest(scope, array)).tensor();
}

v1::Tensor CreateResident(const CallScope& scope, const Init& init) {
  scope.session->FlushReleases(scope.deadline);
  return scope.Invoke(&Stub::AsyncCreateTensor, CreateRequest(scope, init)).tensor();
}

Array DownloadResident(const CallScope& scope, const v1::Tensor& resident) {
  const opserve::TensorType type = Unwrap(wire::TypeOf(resident));
  if (std::cmp_greater(type.byte_size(), kMaxInlineBytes)) {
    return Unwrap(scope.session->WithRetries<v1::DownloadTensorRequest>(
        scope.deadline, [&] { return DownloadInChunks(scope, resident.id(), type); }));
  }
  v1::GetTensorRequest request;
  request.set_id(resident.id());
  return TakeArray(*scope.Invoke(&Stub::AsyncGetTensor, std::move(request)).mutable_tensor());
}

}  // namespace opserve::client::internal
