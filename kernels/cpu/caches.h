// The size of the cache that blocked kernels work in.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace opserve::cpu {

// Per core. If the system does not report it, the smallest that any recent processor has.
inline int64_t L2CacheBytes() {
  static const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10);
  return bytes;
}

}  // namespace opserve::cpu
