#include "kernels/compiler/memory_plan/packing.h"

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <algorithm>
#include <queue>
#include <vector>

namespace opserve {
namespace {

// Best fit over the holes of a growing block, in time logarithmic in their number.
class Heap {
 public:
  int64_t size() const { return size_; }

  int64_t Take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [hole_bytes, offset] = *fit;
      RemoveHole(offset);
      if (hole_bytes > bytes) AddHole(offset + bytes, hole_bytes - bytes);
      return offset;
    }
    const int64_t offset = ExtendDown(size_);
    size_ = offset + bytes;
    return offset;
  }

  void Return(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (by_offset_.contains(end)) end += RemoveHole(end);
    offset = ExtendDown(offset);
    AddHole(offset, end - offset);
  }

 private:
  // Absorbs the hole that ends at `offset`, if there is one.
  int64_t ExtendDown(int64_t offset) {
    auto hole = by_offset_.lower_bound(offset);
    if (hole == by_offset_.begin()) return offset;
    --hole;
    return hole->first + hole->second == offset ? offset - RemoveHole(hole->first) : offset;
  }

  void AddHole(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  int64_t RemoveHole(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  absl::btree_map<int64_t, int64_t> by_offset_;
  absl::btree_set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

struct Packed {
  int64_t size = 0;
  int64_t most_alive = 0;  // No packing is smaller.
};

// As an allocator would, step by step.
Packed PackInOrder(std::span<ArenaBlock> blocks) {
  const auto dies_later = [](const ArenaBlock* a, const ArenaBlock* b) {
    return a->last_step > b->last_step;
  };
  std::priority_queue<const ArenaBlock*, std::vector<const ArenaBlock*>, decltype(dies_later)>
      alive;
  Heap heap;
  int64_t alive_bytes = 0, most_alive = 0;
  for (ArenaBlock& block : blocks) {
    for (; !alive.empty() && alive.top()->last_step < block.first_step; alive.pop()) {
      heap.Return(alive.top()->offset, alive.top()->bytes);
      alive_bytes -= alive.top()->bytes;
    }
    block.offset = heap.Take(block.bytes);
    alive.push(&block);
    alive_bytes += block.bytes;
    most_alive = std::max(most_alive, alive_bytes);
  }
  return {heap.size(), most_alive};
}

// Each block takes the lowest offset that the larger ones leave it. Quadratic.
int64_t PackLargestFirst(std::span<ArenaBlock> blocks) {
  std::vector<ArenaBlock*> by_size(blocks.size()), by_offset;
  std::ranges::transform(blocks, by_size.begin(), [](ArenaBlock& block) { return &block; });
  std::ranges::stable_sort(by_size, std::greater(), &ArenaBlock::bytes);
  int64_t size = 0;
  for (ArenaBlock* block : by_size) {
    block->offset = 0;
    for (const ArenaBlock* other : by_offset) {
      if (other->offset >= block->offset + block->bytes) break;
      if (other->first_step <= block->last_step && block->first_step <= other->last_step) {
        block->offset = std::max(block->offset, other->offset + other->bytes);
      }
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, block->offset, {}, &ArenaBlock::offset),
                     block);
    size = std::max(size, block->offset + block->bytes);
  }
  return size;
}

}  // namespace

int64_t PackBlocks(std::span<ArenaBlock> blocks) {
  constexpr int64_t kTolerableWaste = int64_t{4} << 20;
  constexpr size_t kMaxBlocksToSort = 2048;
  const Packed in_order = PackInOrder(blocks);
  if (in_order.size - in_order.most_alive <= kTolerableWaste || blocks.size() > kMaxBlocksToSort) {
    return in_order.size;
  }
  std::vector<ArenaBlock> repacked(blocks.begin(), blocks.end());
  const int64_t size = PackLargestFirst(repacked);
  if (size >= in_order.size) return in_order.size;
  std::ranges::copy(repacked, blocks.begin());
  return size;
}

}  // namespace opserve
