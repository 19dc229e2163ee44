#include "server/main/options.h"

#include <gmock/gmock.h>

#include <cstring>

namespace opserve {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;
using ::testing::VariantWith;
using Flags = std::vector<const char*>;

std::variant<ServerOptions, int> TryToParse(Flags flags) {
  flags.insert(flags.begin(), "opserved");
  return ParseCommandLine(static_cast<int>(flags.size()), flags.data());
}

ServerOptions Parse(Flags flags) { return std::get<ServerOptions>(TryToParse(std::move(flags))); }

std::vector<int> PortsOf(Flags flags) {
  const ServerOptions options = Parse(std::move(flags));
  return {options.http.port, options.grpc_port, options.metrics.port};
}

TEST(OptionsTest, AServerThatPlacesOnlyGrpcOpensNothingElse) {
  EXPECT_THAT(PortsOf({"--grpc-port", "7"}), ElementsAre(0, 7, 0));
  EXPECT_THAT(PortsOf({"--unix-socket", "s"}), ElementsAre(0, 8001, 0));
  EXPECT_THAT(PortsOf({"--unix-socket=s", "--grpc-port=0", "--model-store=m"}),
              ElementsAre(0, 0, 0));
  EXPECT_THAT(PortsOf({"--grpc-port=7", "--allow-http", "--metrics-port=9"}),
              ElementsAre(8000, 7, 9));
}

TEST(OptionsTest, OthersGetTritonsPorts) {
  EXPECT_THAT(PortsOf({}), ElementsAre(8000, 8001, 8002));
  EXPECT_THAT(PortsOf({"--model-repository=m", "--grpc-port=7"}), ElementsAre(8000, 7, 8002));
  EXPECT_THAT(PortsOf({"--allow-grpc=false", "--allow-metrics", "0"}), ElementsAre(8000, 0, 0));
}

TEST(OptionsTest, TakesTheCommandLineOfKServe) {
  const ServerOptions options =
      Parse({"tritonserver", "--model-store=/mnt/models", "--grpc-port=9000", "--http-port=8080",
             "--allow-grpc=true", "--allow-http=true"});
  EXPECT_THAT(options.model_repositories, ElementsAre("/mnt/models"));
  EXPECT_EQ(options.grpc_port, 9000);
  EXPECT_THAT(options.http, FieldsAre(8080, "127.0.0.1", true));
  EXPECT_THAT(options.metrics, FieldsAre(8002, "127.0.0.1", false));
}

TEST(OptionsTest, TakesTheFlagsOfTritonsUsers) {
  const ServerOptions options =
      Parse({"--model-control-mode=EXPLICIT", "--load-model=a b,c", "--load-model", "*",
             "--strict-readiness=True", "--exit-on-error=off", "--allow-client-shm",
             "--log-verbose=1", "--grpc-address=::1", "--grpc-keepalive-time=5",
             "--backend-config=a,b=1", "--backend-config=a,c=2", "--disable-auto-complete-config"});
  EXPECT_EQ(options.model_control_mode, "explicit");
  EXPECT_THAT(options.load_models, ElementsAre("a b,c", "*"));
  EXPECT_TRUE(options.strict_readiness);
  EXPECT_FALSE(options.exit_on_error);
  EXPECT_TRUE(options.allow_client_shm);
  EXPECT_EQ(options.log_level, "debug");
  EXPECT_EQ(options.address, "::1");
  EXPECT_EQ(options.http.address, "127.0.0.1");
  EXPECT_THAT(options.grpc_settings, ElementsAre(Pair("grpc.keepalive_time_ms", 5)));
  EXPECT_THAT(options.ignored_flags,
              ElementsAre("--backend-config", "--disable-auto-complete-config"));
}

TEST(OptionsTest, TakesTheUsualAbbreviationAndWhatIsTurnedOff) {
  const ServerOptions options = Parse(
      {"--model-repo=m", "--allow-vertex-ai=false", "--grpc-use-ssl", "0", "--trace-level=OFF"});
  EXPECT_THAT(options.model_repositories, ElementsAre("m"));
  EXPECT_THAT(options.ignored_flags, ElementsAre("--trace-level"));
}

TEST(OptionsTest, RefusesWhatItWouldBeWrongToIgnore) {
  for (const char* flag : {"--grpc-use-ssl=1", "--http-restricted-api=health:k=v", "--load-model=a",
                           "--model-control-mode=poll", "--allow-http=maybe", "--grpc-use-ssl",
                           "--allow-sagemaker=true"}) {
    ::testing::internal::CaptureStderr();
    EXPECT_THAT(TryToParse({flag}), VariantWith<int>(kBadUsage)) << flag;
    EXPECT_THAT(::testing::internal::GetCapturedStderr(),
                HasSubstr(std::string(flag, std::strcspn(flag, "="))));
  }
}

TEST(OptionsTest, HelpLeavesOutTritonsOwnFlags) {
  ::testing::internal::CaptureStdout();
  EXPECT_THAT(TryToParse({"--help"}), VariantWith<int>(0));
  EXPECT_THAT(::testing::internal::GetCapturedStdout(),
              AllOf(HasSubstr("--http-port"), Not(HasSubstr("--allow-http")),
                    Not(HasSubstr("--trace-config"))));
}

}  // namespace
}  // namespace opserve
