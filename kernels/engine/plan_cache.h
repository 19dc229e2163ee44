// The plans of all networks, within one budget of bytes.
#pragma once

#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "kernels/compiler/network.h"
#include "kernels/compiler/stage.h"
#include "kernels/engine/lookahead.h"
#include "kernels/runtime/request_context.h"

namespace opserve {

// The least recently used plan goes first, and a network's plans go when it dies. A plan lives on
// for those who hold it. Thread-safe, and owned through a shared_ptr.
class PlanCache : public std::enable_shared_from_this<PlanCache> {
 public:
  struct Key {
    const Network* network;
    std::string_view text;

    auto operator<=>(const Key&) const = default;
  };

  using Shared = std::shared_ptr<const Stage>;
  using Compile = absl::FunctionRef<absl::StatusOr<Stage>()>;

  struct Usage {
    int64_t plans = 0, bytes = 0;
  };

  explicit PlanCache(int64_t limit_bytes) : limit_bytes_(limit_bytes) {}

  // Callers that miss on one key together compile it once. An error is not kept.
  absl::StatusOr<Shared> GetOrCompile(const Key& key, const RequestContext& request_context,
                                      Compile compile);

  // For a stage after the first, whose key depends on which values it reads. Only compiling shows
  // that, so the reads of the stages that have started at `position` are tried in turn.
  absl::StatusOr<Shared> GetOrCompileLater(
      const Network& network, int position,
      absl::FunctionRef<std::string(std::span<const int> reads)> key_for, Compile compile);

  bool Contains(const Key& key) const;
  // Of a network that has had a plan. It lasts as long as the network.
  SizeTrend& TrendOf(const Network& network);

  // Drops plans whose folded constants take `bytes` of their device's memory, if there are such.
  void DropFolded(int64_t bytes);

  Usage usage() const;

 private:
  struct Entry {
    Key key;  // Its text is a view of `text`.
    std::string text;
    Shared plan;
    int64_t bytes = 0;         // Outside any device's budget. An estimate.
    int64_t folded_bytes = 0;  // Inside one. Other plans of the network may share them.
  };
  using Entries = std::list<Entry>;

  using ReadSet = std::shared_ptr<const std::vector<int>>;

  struct NetworkState {
    // By position, what the later stages that start there read, the newest first.
    std::map<int, std::vector<ReadSet>> read_sets;
    SizeTrend trend;
  };

  static void Weigh(Entry& entry);
  void Add(const Key& key, Shared plan);
  void Forget(const Network* network);
  // These need `mutex_`. The caller destroys `dropped` once it has released that.
  Shared Find(const Key& key);
  void Drop(Entries::iterator entry, Entries& dropped);

  const int64_t limit_bytes_;

  mutable std::mutex mutex_;
  Entries entries_;  // The least recently used first.
  std::map<Key, Entries::iterator> index_;
  std::map<const Network*, NetworkState> networks_;  // Those that have had a plan.
  std::set<Key> compiling_;
  std::condition_variable compiled_;
  int64_t bytes_ = 0;
};

}  // namespace opserve
