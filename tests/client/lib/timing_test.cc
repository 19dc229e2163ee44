#include "client/cli/timing.h"

#include <gtest/gtest.h>

#include <numeric>
#include <stdexcept>

namespace opserve::client::cli {
namespace {

TEST(TimingTest, SummarizesSamples) {
  std::vector<double> samples(200);
  std::iota(samples.rbegin(), samples.rend(), 1);
  const Timing timing = Summarize(samples, /*seconds=*/4);
  EXPECT_EQ(timing.min_ms, 1);
  EXPECT_EQ(timing.median_ms, 100.5);
  EXPECT_EQ(timing.p99_ms, 198);
  EXPECT_EQ(timing.runs_per_second, 50);
  EXPECT_EQ(Summarize({7}, 1).p99_ms, 7);
}

TEST(TimingTest, LeavesOutTheWarmUpAndRunsAtLeastOnce) {
  double next = 0;
  const Timing timing = Measure([&] { return ++next; }, {}, /*callers=*/1);
  EXPECT_EQ(timing.runs, 1);
  EXPECT_EQ(timing.min_ms, 2);
}

TEST(TimingTest, PassesOnTheErrorOfAnyCaller) {
  EXPECT_THROW(Measure([]() -> double { throw std::range_error(""); }, {}, 3), std::range_error);
}

}  // namespace
}  // namespace opserve::client::cli
