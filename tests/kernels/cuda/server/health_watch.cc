#include "tests/kernels/cuda/server/health_watch.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

namespace opserve {

// gRPC ships no stubs for this service, and its messages are two bytes at most.
struct HealthWatch::Call {
  bool Completed() {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  }

  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
};

HealthWatch::HealthWatch(const std::string& address) : call_(std::make_unique<Call>()) {
  grpc::GenericStub stub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
  call_->context.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(2));
  call_->stream = stub.PrepareCall(&call_->context, "/grpc.health.v1.Health/Watch", &call_->queue);
  call_->stream->StartCall(this);
  call_->Completed();
  const grpc::Slice whole_server;
  call_->stream->WriteLast(grpc::ByteBuffer(&whole_server, 1), {}, this);
  call_->Completed();
}

HealthWatch::~HealthWatch() {
  call_->context.TryCancel();
  grpc::Status status;
  call_->stream->Finish(&status, this);
  call_->Completed();
}

std::string HealthWatch::Next() {
  grpc::ByteBuffer message;
  call_->stream->Read(&message, this);
  grpc::Slice bytes;
  if (!call_->Completed() || !message.DumpToSingleSlice(&bytes).ok()) return "";
  const std::string text(bytes.begin(), bytes.end());
  return text == "\x08\x01" ? "SERVING" : text == "\x08\x02" ? "NOT_SERVING" : text;
}

}  // namespace opserve
