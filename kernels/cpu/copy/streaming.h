// Stores that bypass the caches. They spare reading an output that is too large to stay there.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opserve::cpu {

// Whether a kernel that only writes this many bytes should stream them.
bool ShouldStream(int64_t bytes);

// A thread calls this after the functions below, before another reads what they wrote.
void FinishStreaming();

// Like memcpy.
void StreamBytes(const std::byte* from, std::byte* to, int64_t bytes);

// Writes `count` rows of `row_bytes`, a multiple of 16: each is the next element, then zeros. `to`
// is aligned to 16 bytes, and an element has 1, 2, 4 or 8. Half of the rows are streamed.
void StreamPaddedElements(const std::byte* from, int64_t element_bytes, std::byte* to,
                          int64_t row_bytes, int64_t count);

}  // namespace opserve::cpu
