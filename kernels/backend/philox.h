// The bits of prim::RandomBits, for all back ends. CUDA kernels include this too.
//
// The generator is Philox-4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
// easy as 1, 2, 3" (SC 2011).
#pragma once

#include <cstdint>

namespace opserve {

inline constexpr int kPhiloxBlockSize = 4;

// Writes block `block` of `output`, which has `count` words in all. `key` is the primitive's input.
#ifdef __CUDACC__
__device__
#endif
    inline void WritePhiloxBlock(const uint32_t* key, int64_t block, int64_t count,
                                 uint32_t* output) {
  const uint64_t start = uint64_t{key[3]} << 32 | key[2];
  const uint64_t low = start + block;
  const uint64_t high = (uint64_t{key[5]} << 32 | key[4]) + (low < start);
  uint32_t a = low, b = low >> 32, c = high, d = high >> 32;
  uint32_t first_key = key[0], second_key = key[1];
  for (int round = 0; round < 10; ++round) {
    const uint64_t of_a = uint64_t{0xD2511F53} * a, of_c = uint64_t{0xCD9E8D57} * c;
    a = (of_c >> 32) ^ b ^ first_key;
    b = of_c;
    c = (of_a >> 32) ^ d ^ second_key;
    d = of_a;
    first_key += 0x9E3779B9;
    second_key += 0xBB67AE85;
  }
  const int64_t at = block * kPhiloxBlockSize;
  output[at] = a;
  if (at + 1 < count) output[at + 1] = b;
  if (at + 2 < count) output[at + 2] = c;
  if (at + 3 < count) output[at + 3] = d;
}

}  // namespace opserve
