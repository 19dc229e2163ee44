// Places blocks with known lifetimes in one arena.
#pragma once

#include <cstdint>
#include <span>

namespace opserve {

struct ArenaBlock {
  int64_t bytes;
  int first_step, last_step;  // Both included.
  int64_t offset = 0;
};

// Sets the offsets, so that blocks which are alive in the same step do not overlap. They are in
// order of their first steps, and their total size does not overflow. Gives the arena's size.
int64_t PackBlocks(std::span<ArenaBlock> blocks);

}  // namespace opserve
