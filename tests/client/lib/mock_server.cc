#include "tests/client/lib/mock_server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include "client/process/unix_socket.h"

namespace opserve::client {

MockServer::MockServer(size_t batch_size) : batch_size_(batch_size), folder_(MakeSocketFolder()) {
  server_ = grpc::ServerBuilder()
                .AddListeningPort(address(), grpc::InsecureServerCredentials())
                .RegisterService(this)
                .BuildAndStart();
}

MockServer::~MockServer() {
  server_->Shutdown(std::chrono::system_clock::now());
  std::filesystem::remove_all(folder_);
}

MockServer::Record MockServer::record() const {
  const std::lock_guard lock(mutex_);
  return record_;
}

grpc::Status MockServer::CreateSession(Context*, const v1::CreateSessionRequest*,
                                       v1::CreateSessionResponse* response) {
  response->set_session_id("mock");
  response->set_lease_seconds(0.1);
  return grpc::Status::OK;
}

grpc::Status MockServer::RenewSession(Context*, const v1::RenewSessionRequest*,
                                      v1::RenewSessionResponse*) {
  const std::lock_guard lock(mutex_);
  ++record_.renewals;
  return grpc::Status::OK;
}

grpc::Status MockServer::DeleteSession(Context*, const v1::DeleteSessionRequest*,
                                       v1::DeleteSessionResponse*) {
  const std::lock_guard lock(mutex_);
  record_.session_deleted = true;
  return grpc::Status::OK;
}

grpc::Status MockServer::GetTensor(Context*, const v1::GetTensorRequest*,
                                   v1::GetTensorResponse* response) {
  NoteUseOfTensors();
  response->mutable_tensor()->set_dtype("float32");
  response->mutable_tensor()->set_data(std::string(sizeof(float), '\0'));
  return grpc::Status::OK;
}

grpc::Status MockServer::DeleteTensors(Context*, const v1::DeleteTensorsRequest* request,
                                       v1::DeleteTensorsResponse*) {
  NoteUseOfTensors();
  const std::lock_guard lock(mutex_);
  std::ranges::copy(request->ids(), std::back_inserter(record_.deleted_ids));
  return grpc::Status::OK;
}

grpc::Status MockServer::CreateNetwork(Context*, const v1::CreateNetworkRequest*,
                                       v1::CreateNetworkResponse*) {
  NoteUseOfTensors();
  return grpc::Status::OK;
}

grpc::Status MockServer::RunOps(Context*, OpStream* stream) {
  {
    const std::lock_guard lock(mutex_);
    ++record_.streams_opened;
  }
  v1::RunOpsResponse response;
  for (v1::RunOpsRequest request; stream->Read(&request);) {
    for (const v1::RunOpsRequest::Entry& entry : request.entries()) {
      if (entry.op().op() == "Hangup") return {grpc::UNAVAILABLE, "hung up"};
      response.add_outcomes()->mutable_result()->add_outputs()->set_dtype("float32");
      std::unique_lock lock(mutex_);
      record_.ops.push_back(entry);
      if (record_.ops.size() % batch_size_ != 0) continue;
      record_.answered_ops = std::ssize(record_.ops);
      lock.unlock();
      stream->Write(std::exchange(response, {}));
    }
  }
  const std::lock_guard lock(mutex_);
  ++record_.streams_closed;
  return grpc::Status::OK;
}

void MockServer::NoteUseOfTensors() {
  const std::lock_guard lock(mutex_);
  record_.overtakings += record_.answered_ops < std::ssize(record_.ops);
}

}  // namespace opserve::client
