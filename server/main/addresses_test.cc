#include "server/main/addresses.h"

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using ::testing::ElementsAre;

TEST(AddressesTest, TheDefaultIsLoopback) {
  EXPECT_THAT(*ListeningAddresses({}), ElementsAre("127.0.0.1:8001"));
  EXPECT_THAT(*ListeningAddresses({.address = "::1", .grpc_port = 9}), ElementsAre("[::1]:9"));
}

TEST(AddressesTest, GoingBeyondLoopbackMustBeAskedFor) {
  for (const char* address : {"0.0.0.0", "[::]", "127.0.0.1.example", ""}) {
    EXPECT_THAT(ListeningAddresses({.address = address}),
                testing::FailsWith(Reason::kInvalidRequest, "--allow-unauthenticated"));
  }
  EXPECT_THAT(*ListeningAddresses({.address = "[::]", .allow_unauthenticated = true}),
              ElementsAre("[::]:8001"));
}

TEST(AddressesTest, TokensOrClientCertificatesAllowItButTlsAloneDoesNot) {
  EXPECT_TRUE(ListeningAddresses({.address = "0.0.0.0", .token_file = "t"}).ok());
  EXPECT_TRUE(ListeningAddresses({.address = "0.0.0.0", .tls_client_ca = "a"}).ok());
  EXPECT_THAT(ListeningAddresses({.address = "0.0.0.0", .tls_cert = "c", .tls_key = "k"}),
              testing::FailsWith(Reason::kInvalidRequest, "--token-file"));
}

TEST(AddressesTest, HttpListenersObeyTheSameRule) {
  const WebPort anywhere{.port = 9, .address = "0.0.0.0"};
  for (ServerOptions options : {ServerOptions{.http = anywhere}, {.metrics = anywhere}}) {
    EXPECT_THAT(ListeningAddresses(options),
                testing::FailsWith(Reason::kInvalidRequest, "--allow-unauthenticated"));
    options.allow_unauthenticated = true;
    EXPECT_THAT(*ListeningAddresses(options), ElementsAre("127.0.0.1:8001"));
  }
}

}  // namespace
}  // namespace opserve
