// The CUDA example: its source on the host harness, and what nvcc makes of it with no GPU.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/e2e/cli_process.h"
#include "tests/e2e/server_process.h"

namespace opserve {
namespace {

using ::testing::HasSubstr;

// The CUDA back end and the plugin in one library, since they must share the harness.
constexpr char kOnHost[] = "tests/kernels/plugin/cuda_with_swish_on_host.so";

class OnHarnessTest : public ::testing::Test {
 protected:
  nlohmann::json Cli(std::vector<std::string> args) {
    args.insert(args.end(), {"--server", server_.address(), "--no-fallback", "--json"});
    const CliResult result = RunCaptured(CliCommand(std::move(args)));
    EXPECT_EQ(result.exit_code, 0) << result;
    return nlohmann::json::parse(result.output);
  }

  // A kernel reaches the second GPU only if the server has made it current.
  ServerProcess server_{
      {.flags = {"--backend", "cuda", "--device", "1", "--cuda-library", kOnHost, "--plugin",
                 kOnHost, "--plugin", "tests/kernels/plugin/wrong_max_pool.so"}}};
};

TEST_F(OnHarnessTest, TheKernelRunsOnTheStreamAndInACapturedGraph) {
  EXPECT_EQ(Cli({"test", "tests/kernels/plugin/swish"})["results"][0]["backend"], "cuda");
  EXPECT_GT(Cli({"info"})["counters"]["graphs_replayed"], 0);
}

TEST_F(OnHarnessTest, TheKernelAgreesWithItsReference) {
  const nlohmann::json report = Cli({"fuzz", "Swish", "--calls", "30"});
  EXPECT_EQ(report["kernels"]["Swish on cuda: plugin swish: elementwise"], 30);
}

TEST_F(OnHarnessTest, AKernelForTheCpuLeavesCudaAlone) {
  EXPECT_EQ(Cli({"test", "tests/kernels/plugin/max_pool_same.json"})["results"][0]["backend"],
            "cuda");
}

TEST(CompiledByNvccTest, WithNoGpuItLoadsAndFallsBackOnItsReference) {
  const CliResult result =
      RunCaptured(CliCommand({"test", "tests/kernels/plugin/swish", "--backend", "cpu", "--plugin",
                              "kernels/plugin/examples/swish.so"}));
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.output, HasSubstr("cpu declines Swish: no plugin has a cpu kernel for it"));
}

}  // namespace
}  // namespace opserve
