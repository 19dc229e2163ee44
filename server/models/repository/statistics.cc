#include "server/models/repository/statistics.h"

#include "kernels/core/status.h"

namespace opserve::serving {
namespace {

uint64_t& CounterOf(const absl::Status& failure, bool was_valid, Statistics::Totals& totals) {
  if (absl::IsCancelled(failure) || absl::IsDeadlineExceeded(failure)) return totals.canceled;
  if (absl::IsUnavailable(failure) && !HasReason(failure, Reason::kDeviceLost)) {
    return totals.rejected;
  }
  return was_valid ? totals.backend_failures : totals.other_failures;
}

}  // namespace

void Statistics::AddRequest(const RequestRecord& request, int64_t rows, bool was_valid) {
  const std::lock_guard lock(mutex_);
  totals_.last_request = std::chrono::system_clock::now();
  if (!request.status.ok()) {
    ++CounterOf(request.status, was_valid, totals_);
    totals_.total_of_failures += request.total;
    return;
  }
  ++totals_.successes;
  totals_.total += request.total;
  totals_.queue += request.queue;
  if (request.cache) {
    ++(request.is_cache_hit ? totals_.cache_hits : totals_.cache_misses);
    (request.is_cache_hit ? totals_.total_of_hits : totals_.total_of_misses) += *request.cache;
  }
  if (request.is_cache_hit) return;
  totals_.rows += rows;
  totals_.compute_input += request.compute_input;
  totals_.compute_infer += request.compute_infer;
  totals_.compute_output += request.compute_output;
}

void Statistics::AddExecution(int64_t rows, Duration compute_input, Duration compute_infer,
                              bool fell_back) {
  const std::lock_guard lock(mutex_);
  const bool is_tracked =
      totals_.executions.size() < kMaxSizes || totals_.executions.contains(rows);
  Executions& executions = totals_.executions[is_tracked ? rows : 0];
  ++executions.count;
  executions.compute_input += compute_input;
  executions.compute_infer += compute_infer;
  totals_.fallback_executions += fell_back;
}

void Statistics::NoteLoad(Duration duration) {
  const std::lock_guard lock(mutex_);
  totals_.last_load = duration;
}

Statistics::Totals Statistics::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace opserve::serving
