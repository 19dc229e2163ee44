// Copies a tile between any two sets of strides.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/tiling.h"

namespace opserve::cpu {

// The two tiles do not overlap, and no byte is touched beyond their first and last elements.
// Nothing between those of `to` is written.
using TileCopy = void (*)(const std::byte* from, const TileStrides& from_strides, std::byte* to,
                          const TileStrides& to_strides, TileSize size);

// For elements of 1, 2, 4 or 8 bytes.
TileCopy TileCopyFor(int64_t element_bytes);

}  // namespace opserve::cpu
