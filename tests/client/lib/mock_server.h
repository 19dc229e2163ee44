// A server that computes nothing, records what it is asked, and answers ops when told to.
#pragma once

#include <grpcpp/server.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "proto/opserve/v1/service.grpc.pb.h"

namespace opserve::client {

// Every tensor is a float32 scalar. The op "Hangup" ends the stream unanswered. Thread-safe.
class MockServer final : public v1::OpService::Service {
 public:
  struct Record {
    std::vector<v1::RunOpsRequest::Entry> ops;
    int answered_ops = 0;
    int streams_opened = 0, streams_closed = 0;  // Closed by the client.
    int renewals = 0;
    bool session_deleted = false;
    // By DeleteTensors, and not along with an op.
    std::vector<uint64_t> deleted_ids;
    // Calls outside the stream that named a tensor while an op was unanswered.
    int overtakings = 0;
  };

  // It answers no op until `batch_size` of them are waiting.
  explicit MockServer(size_t batch_size);
  ~MockServer() override;

  std::string address() const { return "unix:" + (folder_ / "grpc").string(); }
  Record record() const;

 private:
  using Context = grpc::ServerContext;
  using OpStream = grpc::ServerReaderWriter<v1::RunOpsResponse, v1::RunOpsRequest>;

  grpc::Status CreateSession(Context*, const v1::CreateSessionRequest*,
                             v1::CreateSessionResponse* response) override;
  grpc::Status RenewSession(Context*, const v1::RenewSessionRequest*,
                            v1::RenewSessionResponse*) override;
  grpc::Status DeleteSession(Context*, const v1::DeleteSessionRequest*,
                             v1::DeleteSessionResponse*) override;
  grpc::Status GetTensor(Context*, const v1::GetTensorRequest*,
                         v1::GetTensorResponse* response) override;
  grpc::Status DeleteTensors(Context*, const v1::DeleteTensorsRequest* request,
                             v1::DeleteTensorsResponse*) override;
  grpc::Status CreateNetwork(Context*, const v1::CreateNetworkRequest*,
                             v1::CreateNetworkResponse*) override;
  grpc::Status RunOps(Context*, OpStream* stream) override;

  void NoteUseOfTensors();

  const size_t batch_size_;
  const std::filesystem::path folder_;
  mutable std::mutex mutex_;
  Record record_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace opserve::client
