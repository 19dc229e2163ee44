#include "kernels/cpu/streaming.h"

#include <hwy/cache_control.h>
#include <hwy/highway.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

// Memory is the limit here, so the baseline instruction set will do.
namespace hn = hwy::HWY_NAMESPACE;

namespace opserve::cpu {

bool ShouldStream(int64_t bytes) {
  // Other cores and other tensors use the last cache too, and some systems do not report it.
  static const int64_t limit =
      std::clamp<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE) / 2, 8 << 20, 24 << 20);
  return bytes > limit;
}

void StreamBytes(const std::byte* from, std::byte* to, int64_t bytes) {
  constexpr int64_t kLine = 64;
  const hn::Full128<uint8_t> d;
  const int64_t head = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(to) % kLine);
  const int64_t end = head + (bytes - head) / kLine * kLine;
  std::memcpy(to, from, head);
#pragma GCC unroll 4
  for (int64_t i = head; i < end; i += 16) {
    hn::Stream(hn::LoadU(d, reinterpret_cast<const uint8_t*>(from + i)), d,
               reinterpret_cast<uint8_t*>(to + i));
  }
  std::memcpy(to + end, from + end, bytes - end);
}

void FinishStreaming() { hwy::FlushStream(); }

}  // namespace opserve::cpu
