// The GPUs' figures, from NVML. That library comes with the driver, so it is loaded at run time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/core/status.h"
#include "server/metrics/sheet.h"

namespace opserve::metrics {

// Thread-safe.
class Gpus {
 public:
  // The library stays loaded until the process ends.
  static absl::StatusOr<Gpus> Open(const std::string& library = "libnvidia-ml.so.1");

  // Leaves out what a GPU does not report.
  void Report(Sheet& sheet) const;

 private:
  struct Gpu {
    void* handle;
    std::string uuid;
    unsigned long long millijoules_at_start;
  };

  explicit Gpus(void* library) : library_(library) {}

  // Whether NVML has the function, and it succeeded.
  template <typename... Arguments>
  bool Call(const char* function, Arguments... arguments) const;

  void* library_;
  std::vector<Gpu> gpus_;
};

}  // namespace opserve::metrics
