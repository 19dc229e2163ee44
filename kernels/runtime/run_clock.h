#pragma once

#include <chrono>

namespace opserve {

// A steady clock for each thread, which stands still while that thread's run is suspended.
class RunClock {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  // Stops the clock for as long as it lives.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();
  };

  static TimePoint Now();

  static double MillisecondsSince(TimePoint start) {
    return std::chrono::duration<double, std::milli>(Now() - start).count();
  }
};

}  // namespace opserve
