// Freed blocks that wait to be reused, because fresh pages cost more than most ops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace opserve {

// Not thread-safe. It frees nothing itself: the caller frees the blocks that it is handed.
class BlockCache {
 public:
  using Blocks = std::vector<std::byte*>;

  struct Key {
    int64_t bytes;
    const void* owner;

    auto operator<=>(const Key&) const = default;
  };

  int64_t bytes() const { return bytes_; }

  // Null if there is none.
  std::byte* Take(Key key);
  void Put(Key key, std::byte* block);
  // Records `key`, and returns whether it is new.
  bool IsNew(Key key);

  // Gives up the least recently used blocks, until at most `bytes` are left.
  Blocks ShrinkTo(int64_t bytes);
  // Gives up the blocks that nobody has taken since the last call.
  Blocks TakeIdle();

 private:
  struct Bin {
    Blocks blocks;    // The oldest first.
    size_t idle = 0;  // How many of them have been unused since the last TakeIdle.
    uint64_t last_use = 0;
  };

  void MoveOldest(Key key, Bin& bin, size_t count, Blocks& to);

  std::map<Key, Bin> bins_;
  int64_t bytes_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace opserve
