// Which waiting requests run next: a pure function of the queue and the time.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace opserve::serving {

using Clock = std::chrono::steady_clock;

// Capped, so that a time after it cannot overflow.
Clock::duration Microseconds(uint64_t count);

struct BatchPolicy {
  int64_t max_rows = 1;
  std::vector<int64_t> preferred_rows;
  Clock::duration max_delay{};  // How long a request waits for company.
};

struct Waiting {
  // Requests of one kind may share a batch, and have the same number of rows. An empty kind runs
  // alone.
  std::string kind;
  int64_t rows = 1;
  uint64_t level = 0;  // The lowest goes first.
  Clock::time_point arrival;
  // From then on, it goes behind the others of its level.
  Clock::time_point demotion = Clock::time_point::max();
  uint64_t round = 0;  // Within a level, the lowest goes first: see kernels/runtime/fair_queuing.h.
};

// The places in `queue`, which is in order of arrival, of the batch to run now. None if all should
// wait. With the same queue, that changes only when a request has waited for `max_delay`.
std::vector<size_t> NextBatch(const BatchPolicy& policy, std::span<const Waiting* const> queue,
                              Clock::time_point now);

// The size at which a batch of `count` requests runs. Large batches are padded by at most an eighth
// to a few sizes, since each size is a plan of its own.
int64_t PaddedCount(int64_t count);

}  // namespace opserve::serving
