#include "client/cli/timing.h"

#include <algorithm>
#include <future>

namespace opserve::client::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kMaxWarmUp(0.2);

Timing Repeat(const std::function<double()>& run, Seconds duration, int callers) {
  const Clock::time_point start = Clock::now();
  const auto call_repeatedly = [&] {
    std::vector<double> samples;
    do {
      samples.push_back(run());
    } while (Clock::now() - start < duration);
    return samples;
  };
  std::vector<std::future<std::vector<double>>> threads(callers);
  for (auto& thread : threads) thread = std::async(std::launch::async, call_repeatedly);
  std::vector<double> samples;
  for (auto& thread : threads) std::ranges::copy(thread.get(), std::back_inserter(samples));
  return Summarize(std::move(samples), Seconds(Clock::now() - start).count());
}

}  // namespace

Timing Summarize(std::vector<double> samples_ms, double seconds) {
  std::ranges::sort(samples_ms);
  const int64_t count = std::ssize(samples_ms);
  return {.median_ms = (samples_ms[(count - 1) / 2] + samples_ms[count / 2]) / 2,
          .min_ms = samples_ms.front(),
          .p99_ms = samples_ms[(count * 99 - 1) / 100],  // By nearest rank.
          .runs = count,
          .runs_per_second = static_cast<double>(count) / seconds};
}

Timing Measure(const std::function<double()>& run, Seconds duration, int callers) {
  Repeat(run, std::min(duration / 4, kMaxWarmUp), callers);
  return Repeat(run, duration, callers);
}

}  // namespace opserve::client::cli
