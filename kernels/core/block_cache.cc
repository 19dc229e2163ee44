#include "kernels/core/block_cache.h"

#include <algorithm>

namespace opserve {

std::byte* BlockCache::Take(Key key) {
  const auto found = bins_.find(key);
  if (found == bins_.end() || found->second.blocks.empty()) return nullptr;
  Bin& bin = found->second;
  std::byte* block = bin.blocks.back();  // The last one freed may still be in a CPU cache.
  bin.blocks.pop_back();
  bin.idle = std::min(bin.idle, bin.blocks.size());
  bytes_ -= key.bytes;
  return block;
}

bool BlockCache::IsNew(Key key) { return bins_.try_emplace(key).second; }

void BlockCache::Put(Key key, std::byte* block) {
  Bin& bin = bins_[key];
  bin.blocks.push_back(block);
  bin.last_use = ++uses_;
  bytes_ += key.bytes;
}

BlockCache::Blocks BlockCache::ShrinkTo(int64_t bytes) {
  Blocks removed;
  while (bytes_ > std::max<int64_t>(bytes, 0)) {
    auto& [key, bin] = *std::ranges::min_element(bins_, {}, [](const auto& entry) {
      return entry.second.blocks.empty() ? UINT64_MAX : entry.second.last_use;
    });
    const auto enough = static_cast<size_t>((bytes_ - bytes - 1) / key.bytes + 1);
    MoveOldest(key, bin, std::min(enough, bin.blocks.size()), removed);
  }
  return removed;
}

BlockCache::Blocks BlockCache::TakeIdle() {
  Blocks removed;
  for (auto& [key, bin] : bins_) {
    MoveOldest(key, bin, bin.idle, removed);
    bin.idle = bin.blocks.size();
  }
  std::erase_if(bins_, [](const auto& entry) { return entry.second.blocks.empty(); });
  return removed;
}

void BlockCache::MoveOldest(Key key, Bin& bin, size_t count, Blocks& to) {
  const auto end = bin.blocks.begin() + static_cast<std::ptrdiff_t>(count);
  to.insert(to.end(), bin.blocks.begin(), end);
  bin.blocks.erase(bin.blocks.begin(), end);
  bin.idle -= std::min(bin.idle, count);
  bytes_ -= key.bytes * static_cast<int64_t>(count);
}

}  // namespace opserve
