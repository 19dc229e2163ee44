#include "server/main/listener.h"

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using ::testing::ElementsAre;

TEST(ListenerTest, TheDefaultIsLoopback) {
  EXPECT_THAT(*ListeningAddresses({}), ElementsAre("127.0.0.1:8001"));
  EXPECT_THAT(*ListeningAddresses({.address = "::1", .grpc_port = 9}), ElementsAre("[::1]:9"));
}

TEST(ListenerTest, GoingBeyondLoopbackMustBeAskedFor) {
  for (const char* address : {"0.0.0.0", "[::]", "127.0.0.1.example", ""}) {
    EXPECT_THAT(ListeningAddresses({.address = address}),
                testing::FailsWith(Reason::kInvalidRequest, "--allow-unauthenticated"));
  }
  EXPECT_THAT(*ListeningAddresses({.address = "[::]", .allow_unauthenticated = true}),
              ElementsAre("[::]:8001"));
}

}  // namespace
}  // namespace opserve
