// The figures of the machine and of this process, from /proc.
#pragma once

#include <cstdint>
#include <mutex>

#include "server/metrics/sheet.h"

namespace opserve::metrics {

// Thread-safe.
class Host {
 public:
  // The processors' load is that since the last report.
  void Report(Sheet& sheet);

 private:
  struct Ticks {
    int64_t all = 0, idle = 0;
  };

  static Ticks ReadTicks();

  std::mutex mutex_;
  Ticks last_ = ReadTicks();
  double load_ = 0;
};

}  // namespace opserve::metrics
