#include "server/metrics/gpus.h"

#include <absl/strings/str_split.h>

#include "tests/support/status_testing.h"

namespace opserve::metrics {
namespace {

TEST(GpusTest, ReportsWhatEachGpuTellsInTritonsUnits) {
  ASSERT_OK_AND_ASSIGN(const Gpus gpus, Gpus::Open("server/metrics/libnvml_double.so"));
  Sheet sheet;
  gpus.Report(sheet);
  const std::vector<std::string> samples = absl::StrSplit(
      sheet.Text(), '\n', [](std::string_view line) { return line.starts_with("nv_"); });
  EXPECT_THAT(samples, ::testing::UnorderedElementsAre(
                           R"(nv_gpu_utilization{gpu_uuid="GPU-first"} 0.25)",
                           R"(nv_gpu_memory_total_bytes{gpu_uuid="GPU-first"} 85899345920)",
                           R"(nv_gpu_memory_total_bytes{gpu_uuid="GPU-third"} 85899345920)",
                           R"(nv_gpu_memory_used_bytes{gpu_uuid="GPU-first"} 3221225472)",
                           R"(nv_gpu_memory_used_bytes{gpu_uuid="GPU-third"} 3221225472)",
                           R"(nv_gpu_power_usage{gpu_uuid="GPU-first"} 123.5)",
                           R"(nv_gpu_power_limit{gpu_uuid="GPU-first"} 700)",
                           R"(nv_energy_consumption{gpu_uuid="GPU-first"} 2)"));
}

TEST(GpusTest, AMissingLibraryIsNamed) {
  EXPECT_THAT(Gpus::Open("server/metrics/none.so"),
              testing::FailsWith(Reason::kBackendUnavailable, "none.so"));
}

}  // namespace
}  // namespace opserve::metrics
