#include "server/main/drain.h"

#include <spdlog/spdlog.h>

#include <thread>

namespace opserve {

void Drain(Listeners& listeners, DrainTimes times, StopSignal& stop) {
  // For cancelled calls to return in, and for memory to be freed.
  constexpr double kWindingUpSeconds = 3;
  const auto sweep_for = [&](double seconds, const auto& is_done) {
    const access::Clock::time_point end = access::SecondsFromNow(seconds);
    while (!is_done() && access::Clock::now() < end) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      listeners.Sweep();
    }
  };
  stop.ExitAtTheLatestAfter(
      rpc::Seconds(times.delay_seconds + times.timeout_seconds + kWindingUpSeconds));
  listeners.StopKeepingAlive();
  spdlog::info("stopping");
  sweep_for(times.delay_seconds, [] { return false; });
  listeners.BeginDrain();
  sweep_for(times.timeout_seconds, [&] { return listeners.has_drained(); });
  if (!listeners.has_drained()) spdlog::warn("the time to drain is up: running calls are cut off");
}

}  // namespace opserve
