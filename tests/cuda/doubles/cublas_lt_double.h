// Stands in for the calls of cuBLASLt that need a GPU, through the linker's --wrap. Descriptors are
// the real library's and are read back from it, but it checks almost nothing without a device, so
// the double enforces what its header documents.
#pragma once

namespace opserve::testing {

// While one lives, the heuristics find nothing.
class ScopedCublasRefusal {
 public:
  ScopedCublasRefusal();
  ScopedCublasRefusal(const ScopedCublasRefusal&) = delete;
  ScopedCublasRefusal& operator=(const ScopedCublasRefusal&) = delete;
  ~ScopedCublasRefusal();
};

}  // namespace opserve::testing
