// Plugins in the real server.

#include <gmock/gmock.h>

#include "tests/e2e/cli_process.h"
#include "tests/e2e/server_process.h"

namespace opserve {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kRight[] = "kernels/plugin/examples/max_pool.so";
constexpr char kWrong[] = "tests/kernels/plugin/wrong_max_pool.so";
constexpr char kNewOps[] = "tests/kernels/plugin/new_ops.so";
constexpr char kSamePadding[] = "tests/kernels/plugin/max_pool_same.json";

// What it prints, if it exits with `exit_code`.
std::string Cli(std::vector<std::string> args, int exit_code = 0) {
  const CliResult result = RunCaptured(CliCommand(std::move(args)));
  EXPECT_EQ(result.exit_code, exit_code) << result;
  return result.output;
}

TEST(PluginTest, TheExamplePassesTheWorkloadsOfTheOpThatItReplaces) {
  Cli({"test", "tests/workloads", kSamePadding, "--filter", "*max_pool*", "--plugin", kRight,
       "--backend", "cpu", "--no-fallback"});
}

TEST(PluginTest, ExplainNamesThePluginsKernelUnlessItDeclines) {
  EXPECT_THAT(Cli({"explain", kSamePadding, "--plugin", kRight, "--backend", "cpu"}),
              HasSubstr("plugin max_pool: loops"));
  EXPECT_THAT(Cli({"explain", kSamePadding, "--plugin", kRight, "--backend", "cpu", "--precision",
                   "force_fp16"}),
              AllOf(HasSubstr("MaxPool"), Not(HasSubstr("plugin max_pool"))));
}

TEST(PluginTest, TheReferenceKeepsTheBuiltInKernel) {
  for (const char* mode : {"eager", "graph"}) {
    EXPECT_THAT(
        Cli({"test", kSamePadding, "--plugin", kWrong, "--backend", "cpu", "--mode", mode}, 1),
        HasSubstr("1 of 4 values is off; worst at index [0,0,0,1]: got 12, want 11"));
  }
  Cli({"test", kSamePadding, "--plugin", kWrong, "--backend", "reference"});
}

// The folder also has kernels that fail, which the server outlives.
TEST(PluginTest, NewOpsWorkInEveryMode) {
  for (const char* backend : {"cpu", "reference"}) {
    EXPECT_THAT(Cli({"test", "tests/kernels/plugin/new_ops", "--plugin", kRight, "--plugin",
                     kNewOps, "--backend", backend, "--no-fallback"}),
                HasSubstr("9 passed, 0 failed"));
  }
}

TEST(PluginTest, NewOpsAreListed) {
  EXPECT_THAT(Cli({"ops", "Fold", "--plugin", kNewOps, "--backend", "cpu"}),
              AllOf(HasSubstr("Sums the last axis."), HasSubstr("[start]"),
                    HasSubstr("one of values, squares"), HasSubstr("Multiplies the result.")));
}

TEST(PluginTest, TheServerDoesNotStartWithABadPlugin) {
  const std::pair<const char*, const char*> cases[] = {
      {"tests/kernels/plugin/absent.so", "No such file"},
      {"tests/kernels/plugin/other_version.so", "version 999"},
      {kWrong, "plugin max_pool: loops already runs MaxPool on cpu"}};
  for (const auto& [file, message] : cases) {
    // The socket is never reached. Should the server get that far, it exits with 3.
    const CliResult result =
        RunCaptured({.program = kServerProgram,
                     .args = {"--grpc-port", "0", "--unix-socket", "absent/grpc", "--backend",
                              "cpu", "--plugin", kRight, "--plugin", file}});
    EXPECT_EQ(result.exit_code, 2) << result;
    EXPECT_THAT(result.errors, AllOf(HasSubstr(file), HasSubstr(message)));
  }
}

}  // namespace
}  // namespace opserve
