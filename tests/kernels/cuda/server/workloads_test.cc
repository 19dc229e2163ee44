// Every file of tests/workloads, in each of its modes, through the CUDA back end with no fallback.

#include <absl/strings/ascii.h>
#include <gmock/gmock.h>

#include "client/workload/discovery.h"
#include "client/workload/runner.h"
#include "tests/kernels/cuda/server/harness_server.h"

namespace opserve {
namespace {

constexpr char kFolder[] = "tests/workloads";

class CudaWorkloadTest : public ::testing::TestWithParam<std::filesystem::path> {
 protected:
  static void SetUpTestSuite() { server_.emplace(OnHarness({"--backend", "cuda"})); }
  static void TearDownTestSuite() {
    EXPECT_EQ(server_->process().Stop(), 0);
    server_.reset();
  }

  static inline std::optional<ServerProcess> server_;
};

TEST_P(CudaWorkloadTest, Passes) {
#ifdef __SANITIZE_ADDRESS__
  if (GetParam().filename() == "conv3d_fp16.json") {
    GTEST_SKIP() << "a billion emulated operations are too many under AddressSanitizer";
  }
#endif
  const bool needs_host = GetParam().parent_path().filename() == "linear_algebra";
  const client::Client client(server_->address(),
                              {.defaults = {.backend = "cuda", .forbid_fallback = !needs_host}});
  const client::workload::Verdict verdict = client::workload::RunWorkload(client, GetParam());
  EXPECT_TRUE(verdict.passed) << verdict.message;
  // No back end runs in a file that expects an error.
  EXPECT_THAT(verdict.backend, ::testing::AnyOf("cuda", ""));
  EXPECT_EQ(verdict.fallbacks.empty(), !needs_host || verdict.backend.empty());
}

INSTANTIATE_TEST_SUITE_P(, CudaWorkloadTest,
                         ::testing::ValuesIn(client::workload::FindWorkloads({kFolder})),
                         [](const auto& info) {
                           std::string name =
                               info.param.lexically_relative(kFolder).replace_extension();
                           for (char& c : name) c = absl::ascii_isalnum(c) ? c : '_';
                           return name;
                         });

}  // namespace
}  // namespace opserve
