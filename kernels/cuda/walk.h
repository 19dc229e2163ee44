// How a kernel finds the elements of a view. It numbers them in the order of its own loops, and a
// walk turns that number into an offset.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kernels/cuda/divisor.h"

namespace opserve::cuda {

// Elements with consecutive numbers that are evenly spaced in memory.
struct Run {
  // As the offset, with a stride of 0: the elements are implicit zeros.
  static constexpr uint32_t kZeros = UINT32_MAX;

  uint32_t offset, stride, length;
};

// A range of a WalkTable's loops, the innermost first.
struct Walk {
  uint8_t begin = 0, end = 0;
};

// The loops of all the views that one launch reads or writes. Each view has its own, merged as far
// as its strides allow, so a dense one costs the same beside a broadcast one as alone.
class WalkTable {
 public:
  // No view of up to kMaxElements has more than 30 loops, so any two fit.
  static constexpr int kCapacity = 64;

  // The view's loops are its axes in `order`, the outermost first. Empty if the table is full.
  std::optional<Walk> Add(std::span<const int64_t> sizes, std::span<const int64_t> strides,
                          std::span<const int64_t> order);

  // Whether each element's offset is its number.
  bool IsDense(Walk walk) const {
    return walk.end == walk.begin + 1 && loops_[walk.begin].stride == 1;
  }

  // The run that starts at element `number`. Past the last element, numbers wrap around.
  __host__ __device__ Run Locate(Walk walk, uint32_t number) const {
    const Loop& inner = loops_[walk.begin];
    QuotientAndRemainder split = inner.size.Divide(number);
    Run run{split.remainder * inner.stride, inner.stride, inner.size.value() - split.remainder};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = walk.begin + 1; i < walk.end; ++i) {
      split = loops_[i].size.Divide(split.quotient);
      run.offset += split.remainder * loops_[i].stride;
    }
    return run;
  }

 private:
  struct alignas(16) Loop {
    Divisor size;
    uint32_t stride = 0;
  };

  Loop loops_[kCapacity];
  uint8_t size_ = 0;
};

}  // namespace opserve::cuda
