// What each method of OpService does, with gRPC left out. A request's session has been joined.
#pragma once

#include <absl/functional/function_ref.h>

#include "proto/opserve/v1/service.pb.h"
#include "server/native/call.h"
#include "server/transport/grpc/service.h"

namespace opserve::rpc {

// discovery.cc
absl::Status Handle(Call&, const v1::GetServerInfoRequest&, v1::GetServerInfoResponse&);
absl::Status Handle(Call&, const v1::ListOpsRequest&, v1::ListOpsResponse&);

// sessions.cc
absl::Status Handle(Call&, const v1::CreateSessionRequest&, v1::CreateSessionResponse&);
absl::Status Handle(Call&, const v1::RenewSessionRequest&, v1::RenewSessionResponse&);
absl::Status Handle(Call&, const v1::DeleteSessionRequest&, v1::DeleteSessionResponse&);

// tensors.cc. `read` and `write` return false once the stream has ended.
absl::Status Handle(Call&, const v1::CreateTensorRequest&, v1::CreateTensorResponse&);
absl::Status Handle(Call&, const v1::GetTensorRequest&, v1::GetTensorResponse&);
absl::Status Handle(Call&, const v1::DeleteTensorsRequest&, v1::DeleteTensorsResponse&);
absl::Status Upload(Call&, Exchange& exchange, v1::UploadTensorResponse&);
absl::Status Download(Call&, const v1::DownloadTensorRequest&,
                      absl::FunctionRef<bool(const v1::DownloadTensorResponse&)> write);

// eager.cc
absl::Status Handle(Call&, const v1::InferOpRequest&, v1::InferOpResponse&);
absl::Status Handle(Call&, const v1::RunOpRequest&, v1::RunOpResponse&);
// One entry of the RunOps stream. It joins the session itself, and is tried up to `max_attempts`
// times while the queue is full.
absl::Status RunEntry(Call&, const v1::RunOpsRequest::Entry&, int max_attempts, v1::RunOpResponse&);

// imports.cc
absl::Status Handle(Call&, const v1::ImportOnnxRequest&, v1::ImportOnnxResponse&);
absl::Status Handle(Call&, const v1::ImportMindirRequest&, v1::ImportMindirResponse&);

// networks.cc
absl::Status Handle(Call&, const v1::CreateNetworkRequest&, v1::CreateNetworkResponse&);
absl::Status Handle(Call&, const v1::GetNetworkRequest&, v1::GetNetworkResponse&);
absl::Status Handle(Call&, const v1::ListNetworksRequest&, v1::ListNetworksResponse&);
absl::Status Handle(Call&, const v1::DeleteNetworkRequest&, v1::DeleteNetworkResponse&);
absl::Status Handle(Call&, const v1::ExplainNetworkRequest&, v1::ExplainNetworkResponse&);
absl::Status Handle(Call&, const v1::RunNetworkRequest&, v1::RunNetworkResponse&);

}  // namespace opserve::rpc
