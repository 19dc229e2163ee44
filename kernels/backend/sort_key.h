// The order of prim::TopK as unsigned integers, so that one sort serves all dtypes of a size. CUDA
// kernels include this too.
#pragma once

#include <cstdint>

#include "kernels/core/dtype.h"

namespace opserve {

// `Word` is the unsigned type of the dtype's size.
template <typename Word>
class SortKey {
 public:
  SortKey(DType dtype, bool largest)
      : infinity_(InfinityOf(dtype)),
        flip_((largest ? kAllBits : 0) ^ (IsSignedInteger(dtype) ? kSignBit : 0)) {}

  // From an element's bits. The element that ranks first has the smallest key.
#ifdef __CUDACC__
  __device__
#endif
      Word operator()(Word bits) const {
    if (infinity_ != 0) {
      const Word magnitude = bits & (kSignBit - 1);
      const Word number = bits == magnitude ? kSignBit + magnitude : kSignBit - magnitude;
      bits = magnitude > infinity_ ? kAllBits : number;
    }
    return bits ^ flip_;
  }

 private:
  static constexpr Word kAllBits = static_cast<Word>(-1), kSignBit = kAllBits / 2 + 1;

  static uint64_t InfinityOf(DType dtype) {
    switch (dtype) {
      case DType::kFloat16: return 0x7C00;
      case DType::kBFloat16: return 0x7F80;
      case DType::kFloat32: return 0x7F80'0000;
      case DType::kFloat64: return 0x7FF0'0000'0000'0000;
      default: return 0;
    }
  }

  Word infinity_;  // Its bits, or 0 for integers.
  Word flip_;
};

// Calls `function` with the key of a dtype.
template <typename Function>
auto WithSortKey(DType dtype, bool largest, const Function& function) {
  switch (ByteSize(dtype)) {
    case 1: return function(SortKey<uint8_t>(dtype, largest));
    case 2: return function(SortKey<uint16_t>(dtype, largest));
    case 4: return function(SortKey<uint32_t>(dtype, largest));
    default: return function(SortKey<uint64_t>(dtype, largest));
  }
}

}  // namespace opserve
