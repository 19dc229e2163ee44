// The open sequences of one version of a model: their state, their slots and their order.
#pragma once

#include <absl/functional/function_ref.h>

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "kernels/core/tensor.h"
#include "kernels/runtime/request_context.h"
#include "server/models/batching/batch_policy.h"
#include "server/quota/quota.h"

namespace opserve::serving {

// A request's place in a sequence. An id of 0 or "" is none.
struct SequenceTag {
  using Id = std::variant<uint64_t, std::string>;
  static constexpr size_t kMaxIdBytes = 128;

  bool has_id() const { return id != Id() && id != Id(""); }
  std::string DescribeId() const;

  Id id;
  bool is_start = false, is_end = false;
};

// Empty at a sequence's start.
struct SequenceState {
  std::vector<Tensor> tensors;
  std::shared_ptr<Quota::Reservation> charge;
};

// Each owner has ids of its own. Thread-safe.
class SequenceTable {
 public:
  struct Rules {
    int64_t slots = 1;  // Further sequences wait for one, in order of arrival.
    Clock::duration max_idle{};
    int64_t max_waiting = 0;  // Requests.
    Clock::duration timeout{};
  };

  explicit SequenceTable(Rules rules) : rules_(rules) {}

  // Calls `step` on this thread, once the sequence has a slot and its earlier requests are done.
  // Besides its end, a failed start ends a sequence, and so does a request whose caller gives up,
  // since that caller cannot know whether the state has moved on.
  absl::Status Run(const SequenceTag& tag, const RequestContext& request_context,
                   absl::FunctionRef<absl::Status(SequenceState&)> step);

  bool IsOpen(const std::string& owner, const SequenceTag::Id& id) const;
  void End(const std::string& owner, const SequenceTag::Id& id);
  void EndAll();
  // From now on, a sequence that finds no slot fails.
  void BeginShutdown();
  void EndIdle(Clock::time_point now);

  int64_t open_count() const;
  int64_t waiting_count() const;

 private:
  using Key = std::pair<std::string, SequenceTag::Id>;
  struct Sequence;
  using Shared = std::shared_ptr<Sequence>;

  // These need `mutex_`.
  absl::StatusOr<Shared> Join(const std::string& owner, const SequenceTag& tag);
  absl::Status AwaitTurn(Sequence& sequence, const SequenceTag& tag,
                         const RequestContext& request_context, std::unique_lock<std::mutex>& lock);
  // Its running request finishes, and those that wait fail.
  void Close(Shared sequence);
  void CloseIdle(Clock::time_point now);
  void FillSlots();

  const Rules rules_;
  mutable std::mutex mutex_;
  std::map<Key, Shared> open_;  // Those that take further requests.
  std::list<Shared> backlog_;
  int64_t used_slots_ = 0, waiting_ = 0;
  Clock::time_point last_sweep_;
  bool is_stopping_ = false;
};

}  // namespace opserve::serving
