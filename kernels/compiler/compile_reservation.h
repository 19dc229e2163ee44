// The memory that compiling takes, which no device's budget counts. A few nodes of a network can
// become very many primitives, so each compile is limited, and few large ones run at once.
#pragma once

#include <cstdint>

#include "kernels/runtime/request_context.h"

namespace opserve {

// For one compile, on one thread.
class CompileReservation {
 public:
  static constexpr int64_t kMaxPrimitives = 1'000'000;
  // Of the constants that ops make from their attributes, such as a resize's positions.
  static constexpr int64_t kMaxTableBytes = int64_t{256} << 20;
  // In the whole process, since they share its heap.
  static constexpr int kMaxLargeCompiles = 2;

  explicit CompileReservation(const RequestContext& request_context)
      : request_context_(request_context) {}
  CompileReservation(const CompileReservation&) = delete;
  CompileReservation& operator=(const CompileReservation&) = delete;
  ~CompileReservation();

  const RequestContext& request_context() const { return request_context_; }

  // Called as the graph grows. It waits for a place once the graph is large, and fails past a limit
  // or if the caller has given up.
  absl::Status GrowTo(int64_t primitives, int64_t table_bytes = 0);

 private:
  const RequestContext& request_context_;
  bool is_large_ = false;
};

}  // namespace opserve
