// The outputs of recent requests, by a digest of all that decides them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "server/models/batching/scheduler.h"

namespace opserve::serving {

// The least recently used go first. Thread-safe.
class ResponseCache {
 public:
  using Key = std::array<unsigned char, 32>;

  explicit ResponseCache(int64_t max_bytes) : max_bytes_(max_bytes) {}

  // `inputs` are on the host.
  static Key KeyOf(std::string_view context, std::span<const Tensor> inputs);

  int64_t max_bytes() const { return max_bytes_; }

  std::optional<std::vector<OutputPart>> Find(const Key& key);
  // Each of `outputs` is a whole tensor on the host.
  void Insert(const Key& key, uint64_t model, std::vector<OutputPart> outputs);
  void Forget(uint64_t model);

 private:
  struct Entry {
    Key key;
    uint64_t model;
    std::vector<OutputPart> outputs;
    int64_t bytes;
  };
  using Place = std::list<Entry>::iterator;

  Place Erase(Place place);  // Needs `mutex_`.

  const int64_t max_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used is last.
  absl::flat_hash_map<Key, Place> places_;
  int64_t bytes_ = 0;
};

}  // namespace opserve::serving
