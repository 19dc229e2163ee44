// Every file of tests/workloads, through the CLI and a separately started server.

#include <gmock/gmock.h>

#include <algorithm>
#include <cctype>

#include "client/workload/discovery.h"
#include "tests/e2e/cli_process.h"
#include "tests/e2e/server_process.h"

namespace opserve {
namespace {

constexpr char kFolder[] = "tests/workloads";

using FileAndBackend = std::tuple<std::filesystem::path, std::string>;

class WorkloadFileTest : public ::testing::TestWithParam<FileAndBackend> {
 protected:
  static void SetUpTestSuite() {
    server_.emplace(ServerProcess::Options{.flags = {"--backend", "cpu"}});
  }
  static void TearDownTestSuite() {
    EXPECT_EQ(server_->process().Stop(), 0);
    server_.reset();
  }

  static inline std::optional<ServerProcess> server_;
};

TEST_P(WorkloadFileTest, PassesInEachOfItsModes) {
  const auto& [file, backend] = GetParam();
  const CliResult result = RunCaptured(CliCommand(
      {"test", file, "--server", server_->address(), "--backend", backend, "--no-fallback"}));
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.output, ::testing::EndsWith("\n1 passed, 0 failed\n"));
}

std::string CaseName(const ::testing::TestParamInfo<FileAndBackend>& info) {
  const auto& [file, backend] = info.param;
  std::string name = file.lexically_relative(kFolder).replace_extension().string() + "_" + backend;
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(
    , WorkloadFileTest,
    ::testing::Combine(::testing::ValuesIn(client::workload::FindWorkloads({kFolder})),
                       ::testing::Values("reference", "cpu")),
    CaseName);

}  // namespace
}  // namespace opserve
