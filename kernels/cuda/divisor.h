// Division by a number that is known before a kernel starts, as one multiplication and a shift.
// Kernels and the host code that prepares them both include this.
#pragma once

#include <cuda_runtime_api.h>

#include <bit>
#include <cstdint>

namespace opserve::cuda {

// The back end declines tensors that span more elements than this, so an element's index fits 31
// bits, even where a last vector overhangs. A byte offset may not: index a typed pointer.
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - 64;

struct QuotientAndRemainder {
  uint32_t quotient, remainder;
};

// Exact for divisors from 1 and dividends from 0, both below 2^31.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value)
      : value_(value),
        shift_(std::bit_width(value_ - 1)),
        multiplier_((((uint64_t{1} << shift_) - value_) << 32) / value_ + 1) {}

  __host__ __device__ uint32_t value() const { return value_; }

  __host__ __device__ QuotientAndRemainder Divide(uint32_t n) const {
#ifdef __CUDA_ARCH__
    const uint32_t high = __umulhi(n, multiplier_);
#else
    const uint32_t high = uint64_t{n} * multiplier_ >> 32;
#endif
    const uint32_t quotient = (high + n) >> shift_;
    return {quotient, n - quotient * value_};
  }

 private:
  uint32_t value_ = 1, shift_ = 0, multiplier_ = 1;
};

}  // namespace opserve::cuda
