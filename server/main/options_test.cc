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
  EXPECT_THAT(options.ignored_flags, ElementsAre("--backend-config=a,b", "--backend-config=a,c"));
  EXPECT_FALSE(options.auto_complete_config);
}

TEST(OptionsTest, TheLastOfARepeatedFlagCounts) {
  const ServerOptions options = Parse({"--http-port=8080",
                                       "--allow-grpc=true",
                                       "--exit-on-error",
                                       "--memory-limit=1GiB",
                                       "--log-verbose=1",
                                       "--model-control-mode=none",
                                       "--grpc-use-ssl=1",
                                       "--max-queue=1",
                                       "--grpc-keepalive-time=5",
                                       "--allow-unauthenticated",
                                       "--allow-sagemaker=true",
                                       "--http-port",
                                       "7",
                                       "--allow-grpc=false",
                                       "--exit-on-error=false",
                                       "--memory-limit=2KiB",
                                       "--log-verbose=0",
                                       "--model-control-mode=EXPLICIT",
                                       "--grpc-use-ssl=0",
                                       "--max-queue=2",
                                       "--grpc-keepalive-time=6",
                                       "--allow-unauthenticated",
                                       "--allow-sagemaker=false"});
  EXPECT_EQ(options.http.port, 7);
  EXPECT_EQ(options.grpc_port, 0);
  EXPECT_FALSE(options.exit_on_error);
  EXPECT_EQ(options.limits.memory_limit, 2048);
  EXPECT_EQ(options.limits.max_queue, 2);
  EXPECT_EQ(options.log_level, "info");
  EXPECT_EQ(options.model_control_mode, "explicit");
  EXPECT_THAT(options.grpc_settings, ElementsAre(Pair("grpc.keepalive_time_ms", 6)));
  EXPECT_TRUE(Parse({"--exit-on-error=0", "--exit-on-error"}).exit_on_error);
}

TEST(OptionsTest, ARepositoryThatIsNamedTwiceCountsOnce) {
  EXPECT_THAT(Parse({"--model-store=/m", "--model-repository=/a", "--model-repository=/m/"})
                  .model_repositories,
              ElementsAre("/m", "/a"));
}

TEST(OptionsTest, AConnectionAgeOfZeroIsUnset) {
  EXPECT_THAT(
      Parse({"--grpc-max-connection-age=0", "--grpc-max-connection-age-grace=0"}).grpc_settings,
      ElementsAre());
  EXPECT_THAT(
      Parse({"--grpc-max-connection-age=9", "--grpc-max-connection-age-grace=0"}).grpc_settings,
      ElementsAre(Pair("grpc.max_connection_age_ms", 9)));
}

TEST(OptionsTest, MetricsFollowTheHttpAddress) {
  EXPECT_EQ(Parse({"--address=0.0.0.0", "--http-address=::1"}).metrics.address, "::1");
  EXPECT_EQ(Parse({"--metrics-address=127.0.0.2", "--http-address=::1"}).metrics.address,
            "127.0.0.2");
}

TEST(OptionsTest, OnnxRuntimesDefaultBatchSizeWinsOverTheGlobalOne) {
  const auto size = [](Flags flags) { return Parse(std::move(flags)).default_max_batch_size; };
  EXPECT_EQ(size({"--backend-config=tensorflow,default-max-batch-size=9"}), 4);
  EXPECT_EQ(size({"--backend-config", "default-max-batch-size=9"}), 9);
  EXPECT_EQ(size({"--backend-config=onnxruntime,default-max-batch-size=0",
                  "--backend-config=default-max-batch-size=9"}),
            0);
  EXPECT_TRUE(Parse({"--strict-model-config=false"}).auto_complete_config);
  EXPECT_FALSE(Parse({"--strict-model-config=true"}).auto_complete_config);
}

TEST(OptionsTest, TakesTheUsualAbbreviationAndWhatIsTurnedOff) {
  const ServerOptions options = Parse(
      {"--model-repo=m", "--allow-vertex-ai=false", "--grpc-use-ssl", "0", "--trace-level=OFF"});
  EXPECT_THAT(options.model_repositories, ElementsAre("m"));
  EXPECT_THAT(options.ignored_flags, ElementsAre("--trace-level"));
}

TEST(OptionsTest, RefusesWhatItWouldBeWrongToIgnore) {
  for (const char* flag :
       {"--grpc-use-ssl=1", "--http-restricted-api=health:k=v", "--load-model=a",
        "--trace-config=mode=file", "--trace-config=opentelemetry,url=host:99999999999",
        "--cache-config=local,size=big", "--metrics-config=summary_quantiles=2:0.1",
        "--allow-http=maybe", "--grpc-use-ssl", "--allow-sagemaker=true",
        "--backend-config=onnxruntime", "--backend-config=default-max-batch-size=many",
        "--model-config-name=a", "--grpc-max-connection-age=-1"}) {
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
                    Not(HasSubstr("--trace-level"))));
}

}  // namespace
}  // namespace opserve
