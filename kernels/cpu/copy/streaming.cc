#include "kernels/cpu/copy/streaming.h"

#include <hwy/cache_control.h>
#include <hwy/highway.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

// Memory is the limit here, so the baseline instruction set will do.
namespace hn = hwy::HWY_NAMESPACE;

namespace opserve::cpu {
namespace {

template <bool kStreams, typename T>
HWY_INLINE void WriteRow(const T* element, std::byte* row, int64_t row_bytes) {
  const hn::Full128<T> d;
  auto v = hn::LoadN(d, element, 1);
  for (int64_t i = 0; i < row_bytes; i += 16, v = hn::Zero(d)) {
    T* to = reinterpret_cast<T*>(row + i);
    kStreams ? hn::Stream(v, d, to) : hn::Store(v, d, to);
  }
}

// A core has separate queues for streaming stores and for cache fills, and either alone limits it.
// So the second half of the rows goes through the cache while the first is streamed.
template <typename T>
HWY_INLINE void StreamRows(const T* elements, std::byte* to, int64_t row_bytes, int64_t count) {
  constexpr int64_t kLead = 2 << 10;
  const int64_t half = count / 2, last_byte = count * row_bytes - 1;
  for (int64_t row = 0; row < half; ++row) {
    WriteRow<true>(elements + row, to + row * row_bytes, row_bytes);
    hwy::Prefetch(to + std::min((half + row) * row_bytes + kLead, last_byte));
    WriteRow<false>(elements + half + row, to + (half + row) * row_bytes, row_bytes);
  }
  if (count % 2 == 1)
    WriteRow<false>(elements + count - 1, to + (count - 1) * row_bytes, row_bytes);
}

// For short rows, the inner loop's branches would cost more than its stores.
template <typename T>
void StreamPadded(const std::byte* from, std::byte* to, int64_t row_bytes, int64_t count) {
  const T* elements = reinterpret_cast<const T*>(from);
  switch (row_bytes) {
    case 16: return StreamRows(elements, to, 16, count);
    case 32: return StreamRows(elements, to, 32, count);
    default: return StreamRows(elements, to, row_bytes, count);
  }
}

}  // namespace

bool ShouldStream(int64_t bytes) {
  // Other cores and other tensors use the last-level cache too, and some systems do not report it.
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

void StreamPaddedElements(const std::byte* from, int64_t element_bytes, std::byte* to,
                          int64_t row_bytes, int64_t count) {
  switch (element_bytes) {
    case 1: return StreamPadded<uint8_t>(from, to, row_bytes, count);
    case 2: return StreamPadded<uint16_t>(from, to, row_bytes, count);
    case 4: return StreamPadded<uint32_t>(from, to, row_bytes, count);
    default: return StreamPadded<uint64_t>(from, to, row_bytes, count);
  }
}

void FinishStreaming() { hwy::FlushStream(); }

}  // namespace opserve::cpu
