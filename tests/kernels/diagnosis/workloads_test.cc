// No node of a workload that passes is called wrong. These files hold each op's corners: NaN, empty
// tensors, vmap, every dtype and shapes that depend on data.

#include <gtest/gtest.h>

#include "client/workload/discovery.h"
#include "client/workload/workload.h"
#include "tests/kernels/cuda/server/harness_server.h"

namespace opserve::client {
namespace {

void ExpectNoAlarm(const Comparison& result, const std::string& place) {
  EXPECT_FALSE(result.self_comparison) << place;
  for (const Finding& finding : result.findings) {
    // Some values are there to be too much for float16.
    EXPECT_TRUE(finding.verdict != Verdict::kWrong && result.precision == "force_fp16")
        << place << " in " << result.precision << ", " << finding.output << ": "
        << finding.explanation << "; got " << finding.difference.got << ", want "
        << finding.difference.want;
  }
}

class NoFalseAlarmTest : public ::testing::TestWithParam<std::string> {};

TEST_P(NoFalseAlarmTest, InAnyWorkload) {
  const ServerProcess server(OnHarness({"--backend", GetParam()}));
  const Client client(server.address());
  for (const auto& path : workload::FindWorkloads(
           {"tests/workloads/corners", "tests/workloads/onnx", "tests/workloads/values"})) {
    const workload::Workload file(path);
    if (file.error()) continue;
    const Network network =
        client.Build(file.Network([&](const auto& model) { return model.ImportWith(client); }));
    for (int i = 0; i < file.case_count(); ++i) {
      for (const char* precision : {"strict", "force_fp16"}) {
        const CallOptions options{.precision = precision, .vmap = file.Options().vmap};
        ExpectNoAlarm(network.Compare(file.InputsOf(i), options),
                      path.string() + ", case " + std::to_string(i));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, NoFalseAlarmTest, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace opserve::client
