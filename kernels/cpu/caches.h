// The size of the cache that blocked kernels work in.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace opserve::cpu {

// Of one core. Where the system does not say, it is the least that any recent processor has.
inline int64_t SecondCacheBytes() {
  static const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10);
  return bytes;
}

}  // namespace opserve::cpu
