// A back end as awkward as a GPU may be: the host cannot read its memory, and work runs only when
// something waits for it. The reference does the arithmetic.
#pragma once

#include <functional>
#include <memory>

#include "kernels/backend/backend.h"

namespace opserve::testing {

struct FakeAcceleratorOptions {
  // Whether to decline a node.
  std::function<bool(const Primitive&)> declines;
  // Called as each kernel is enqueued. An error is the kernel's.
  std::function<absl::Status()> on_launch;
  MemoryBudget budget = {.cache_bytes = 1 << 20};
  // A back end on the host whose kernels it claims composites with. It outlives the fake.
  const Backend* composites = nullptr;
};

// Its name is "fake".
std::unique_ptr<Backend> CreateFakeAccelerator(FakeAcceleratorOptions options = {});

}  // namespace opserve::testing
