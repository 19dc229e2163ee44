#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "kernels/core/status.h"

namespace opserve {

// Keeps the most recently used values. Thread-safe: callers that miss on one key together make
// its value once, while other keys go on. A value lives on for those who hold it.
template <typename T>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // An error is not kept.
  absl::StatusOr<std::shared_ptr<T>> GetOrCreate(
      const std::string& key, absl::FunctionRef<absl::StatusOr<std::shared_ptr<T>>()> create) {
    const std::shared_ptr<Slot> slot = Touch(key);
    const std::lock_guard lock(slot->mutex);
    if (slot->value != nullptr) return slot->value;
    absl::StatusOr<std::shared_ptr<T>> created = create();
    if (created.ok()) {
      slot->value = *created;
    } else {
      Forget(key);
    }
    return created;
  }

  // Null if there is none. It counts as a use.
  std::shared_ptr<T> Find(const std::string& key) {
    std::shared_ptr<Slot> slot;
    {
      const std::lock_guard lock(mutex_);
      const auto found = index_.find(key);
      if (found == index_.end()) return nullptr;
      entries_.splice(entries_.begin(), entries_, found->second);
      slot = entries_.front().second;
    }
    const std::lock_guard lock(slot->mutex);
    return slot->value;
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::shared_ptr<T> value;
  };
  using Entries = std::list<std::pair<std::string, std::shared_ptr<Slot>>>;

  std::shared_ptr<Slot> Touch(const std::string& key) {
    Entries evicted;  // Destroyed once the lock is released.
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
    } else {
      entries_.emplace_front(key, std::make_shared<Slot>());
      index_.emplace(entries_.front().first, entries_.begin());
      if (entries_.size() > capacity_) {
        index_.erase(entries_.back().first);
        evicted.splice(evicted.begin(), entries_, std::prev(entries_.end()));
      }
    }
    return entries_.front().second;
  }

  // So that bad requests do not push out what good ones have made.
  void Forget(const std::string& key) {
    const std::lock_guard lock(mutex_);
    if (const auto entry = index_.extract(key)) entries_.erase(entry.mapped());
  }

  const size_t capacity_;
  std::mutex mutex_;
  Entries entries_;  // The most recently used first.
  absl::flat_hash_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace opserve
