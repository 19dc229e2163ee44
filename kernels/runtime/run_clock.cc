#include "kernels/runtime/run_clock.h"

namespace opserve {
namespace {

using Clock = std::chrono::steady_clock;

thread_local Clock::duration lag{};
thread_local bool is_paused = false;
thread_local Clock::time_point paused_at;

}  // namespace

RunClock::Pause::Pause() {
  paused_at = Now();
  is_paused = true;
}

RunClock::Pause::~Pause() {
  lag = Clock::now() - paused_at;
  is_paused = false;
}

RunClock::TimePoint RunClock::Now() { return is_paused ? paused_at : Clock::now() - lag; }

}  // namespace opserve
