// How long the process keeps memory that it has freed.
#pragma once

#include <thread>

namespace opserve {

class Engine;

// gRPC allocates and frees each large message anew, and fresh pages cost more than most ops.
void KeepFreedMemory();

// While it lives, what has not been reused for a while goes back to the system: the devices' cached
// blocks and the heap's free pages.
class IdleMemoryTrimmer {
 public:
  explicit IdleMemoryTrimmer(const Engine& engine);

 private:
  std::jthread thread_;
};

}  // namespace opserve
