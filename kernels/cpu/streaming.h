// Stores that bypass the caches. They spare reading an output that is too large to stay there.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opserve::cpu {

// Whether a kernel that only writes this many bytes should stream them.
bool ShouldStream(int64_t bytes);

// Like memcpy. The thread calls FinishStreaming before another reads the bytes.
void StreamBytes(const std::byte* from, std::byte* to, int64_t bytes);
void FinishStreaming();

}  // namespace opserve::cpu
