// opserved as a process: its listeners, gRPC's standard services, and how it ends.

#include <grpcpp/generic/generic_stub.h>

#include <future>

#include "tests/server/native/service_testing.h"

namespace opserve::testing {
namespace {

std::optional<int> ExitCodeWith(std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--backend", "cpu"});
  return client::ChildProcess({kServerProgram, std::move(flags)}).Wait(std::chrono::minutes(1));
}

// Sends one serialised message and returns the one reply: gRPC ships no stubs for its own services.
std::string RawCall(const std::shared_ptr<grpc::Channel>& channel, const std::string& method,
                    const std::string& request) {
  const grpc::Slice slice(request);
  const grpc::ByteBuffer sent(&slice, 1);
  grpc::ByteBuffer received;
  grpc::ClientContext context;
  std::promise<grpc::Status> done;
  grpc::GenericStub(channel).UnaryCall(&context, method, {}, &sent, &received,
                                       [&](const grpc::Status& status) { done.set_value(status); });
  grpc::Slice reply;
  if (!done.get_future().get().ok() || !received.DumpToSingleSlice(&reply).ok()) return "";
  return {reply.begin(), reply.end()};
}

TEST_F(ServiceTest, AnswersHealthChecksAndReflection) {
  Start();
  EXPECT_EQ(RawCall(channel_, "/grpc.health.v1.Health/Check", ""), "\x08\x01");  // SERVING
  EXPECT_THAT(RawCall(channel_, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                      "\x3a\x01*"),  // list_services
              ::testing::HasSubstr("opserve.v1.OpService"));
}

TEST_F(ServiceTest, StopsCleanlyOnSigterm) {
  Start();
  EXPECT_EQ(server_->process().Stop(), 0);
}

TEST_F(ServiceTest, ASecondServerLeavesTheSocketToTheFirst) {
  Start();
  const std::string path = server_->address().substr(std::string_view("unix:").size());
  EXPECT_EQ(ExitCodeWith({"--grpc-port", "0", "--unix-socket", path}), 3);
  EXPECT_TRUE(std::filesystem::is_socket(path));
}

TEST(ProcessTest, BadFlagsExitWith2) {
  EXPECT_EQ(ExitCodeWith({"--threads", "0"}), 2);
  EXPECT_EQ(ExitCodeWith({"--memory-limit", "lots"}), 2);
  EXPECT_EQ(ExitCodeWith({"--grpc-port", "0"}), 2);
}

}  // namespace
}  // namespace opserve::testing
