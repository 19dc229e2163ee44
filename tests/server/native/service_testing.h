// The real server, called through the generated stub as a client in any language would.
#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proto/opserve/v1/service.grpc.pb.h"
#include "proto/wire/status.h"
#include "tests/e2e/server_process.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {

void ParseText(const std::string& text, google::protobuf::Message& message);

class ServiceTest : public ::testing::Test {
 protected:
  using Stub = v1::OpService::Stub;

  // Starts a server on the cpu back end, and opens a session.
  void Start(std::vector<std::string> flags = {});

  // `text` is the request in Protobuf's text format. The session is filled in unless it is given.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const std::string& text = "") {
    Request request;
    ParseText(text, request);
    if constexpr (requires { request.session_id(); }) {
      if (request.session_id().empty()) request.set_session_id(session_);
    }
    grpc::ClientContext context;
    Response response;
    RETURN_IF_ERROR(wire::FromGrpc(((*stub_).*method)(&context, request, &response)));
    return response;
  }

  int64_t Counter(const std::string& name) {
    return Call(&Stub::GetServerInfo)->counters().at(name);
  }

  std::optional<ServerProcess> server_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
  std::string session_;
};

}  // namespace opserve::testing
