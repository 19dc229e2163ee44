#include "server/main/heap.h"

#include <malloc.h>

#include <condition_variable>

#include "kernels/engine/engine.h"
#include "server/main/machine.h"

namespace opserve {
namespace {

// A block goes after one whole period without use, so within two of its last.
constexpr std::chrono::seconds kTrimPeriod(20);

void TrimUntil(const std::stop_token& stop, const Engine& engine) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stopped.wait_for(lock, stop, kTrimPeriod, [&] { return stop.stop_requested(); })) {
    for (Device* device : engine.devices()) device->TrimIdle();
    malloc_trim(0);
  }
}

}  // namespace

void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  // Each arena then keeps up to that much, and glibc would make eight for each processor.
  mallopt(M_ARENA_MAX, std::max(AvailableCpus() / 4, 1));
}

IdleMemoryTrimmer::IdleMemoryTrimmer(const Engine& engine)
    : thread_(TrimUntil, std::cref(engine)) {}

}  // namespace opserve
