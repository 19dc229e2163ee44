// A loop over rows that each need scratch memory.
#pragma once

#include <algorithm>

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// It has no more blocks of scratch than rows, since one long row may need a great deal.
class RowsWithScratch {
 public:
  // `row_cost` is in nanoseconds, roughly.
  RowsWithScratch(ThreadPool& pool, int64_t rows, double row_cost, int64_t row_bytes)
      : pool_(pool),
        rows_(rows),
        blocks_(std::min<int64_t>(rows, pool.thread_count())),
        row_cost_(row_cost),
        block_bytes_(RoundUp(row_bytes, Device::kAlignment)) {}

  int64_t scratch_bytes() const { return blocks_ * block_bytes_; }

  // Calls `body(row, block)` for each row, with `row_bytes` of `scratch` that no other call has.
  template <typename Body>
  void Run(std::byte* scratch, const Body& body) const {
    pool_.ParallelFor(rows_, row_cost_, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t row = begin; row < end; ++row) {
        body(row, scratch + (blocks_ == rows_ ? row : worker) * block_bytes_);
      }
    });
  }

 private:
  ThreadPool& pool_;
  int64_t rows_, blocks_;
  double row_cost_;
  int64_t block_bytes_;
};

}  // namespace opserve::cpu
