#include "kernels/compiler/memory_plan/packing.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace opserve {
namespace {

constexpr int64_t kMiB = 1 << 20;

TEST(PackingTest, BlocksThatAreAliveTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t unit = trial % 2 == 0 ? 256 : kMiB;
    std::vector<ArenaBlock> blocks(40);
    for (int i = 0; i < 40; ++i) {
      blocks[i] = {unit * static_cast<int64_t>(1 + random() % 50), i / 2,
                   i / 2 + static_cast<int>(random() % 6)};
    }
    const int64_t size = PackBlocks(blocks);
    for (const ArenaBlock& a : blocks) {
      ASSERT_LE(a.offset + a.bytes, size);
      for (const ArenaBlock& b : blocks) {
        if (&a >= &b || b.first_step > a.last_step) continue;
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset) << trial;
      }
    }
  }
}

TEST(PackingTest, AHoleThatIsTooSmallIsNotWasted) {
  std::vector<ArenaBlock> blocks = {{10 * kMiB, 0, 1}, {kMiB, 1, 2}, {20 * kMiB, 2, 3}};
  EXPECT_EQ(PackBlocks(blocks), 21 * kMiB);
}

}  // namespace
}  // namespace opserve
