// The memory that compiling takes, which no device's budget counts. A few nodes of a network can
// become very many primitives, so each compile is limited, and few large ones run at once.
#pragma once

#include <cstdint>

#include "kernels/runtime/request_context.h"

namespace opserve {

// For one compile, on one thread.
class CompileRoom {
 public:
  static constexpr int64_t kMaxPrimitives = 1'000'000;
  // Of the constants that ops make from their attributes, such as a resize's positions.
  static constexpr int64_t kMaxTableBytes = int64_t{256} << 20;
  // In the whole process, since they share its heap.
  static constexpr int kMaxLargeCompiles = 2;

  explicit CompileRoom(const Interruption& interruption) : interruption_(interruption) {}
  CompileRoom(const CompileRoom&) = delete;
  CompileRoom& operator=(const CompileRoom&) = delete;
  ~CompileRoom();

  const Interruption& interruption() const { return interruption_; }

  // Called as the graph grows. It waits for a place once the graph is large, and fails past a limit
  // or if the caller has given up.
  absl::Status GrowTo(int64_t primitives, int64_t table_bytes = 0);

 private:
  const Interruption& interruption_;
  bool is_large_ = false;
};

}  // namespace opserve
