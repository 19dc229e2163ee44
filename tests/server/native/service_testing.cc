#include "tests/server/native/service_testing.h"

#include <absl/log/check.h>
#include <google/protobuf/text_format.h>

namespace opserve::testing {

void ParseText(const std::string& text, google::protobuf::Message& message) {
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
}

void ServiceTest::Start(std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--backend", "cpu"});
  server_.emplace(ServerProcess::Options{.flags = std::move(flags)});
  channel_ = grpc::CreateChannel(server_->address(), grpc::InsecureChannelCredentials());
  stub_ = v1::OpService::NewStub(channel_);
  session_ = Call(&Stub::CreateSession).value().session_id();
}

}  // namespace opserve::testing
