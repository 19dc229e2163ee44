// An amount of something, such as calls, sessions or bytes, that owners draw on together.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "kernels/core/device.h"

namespace opserve {

// An owner may hold a fraction of what the others leave. One that is alone gets most of it, and
// however many are greedy, a newcomer finds some. The empty owner, which is everyone on a server
// without authentication, may hold all of it. Thread-safe, and outlives its reservations.
class Quota {
 public:
  // The state in which a reservation could not grow.
  struct Shortage {
    int64_t wanted;   // More than it has.
    int64_t allowed;  // How much more its owner may hold.
    int64_t owned, used, limit;

    bool is_full() const { return wanted > limit - used; }
  };
  using Refuse = std::function<absl::Status(const Shortage&)>;

  struct Rules {
    std::function<int64_t()> limit;
    Refuse refuse;
    int owner_percent = 75;
    // Reservations of up to this much are not counted, and so never refused.
    int64_t exempt = 0;
    // For a quota of bytes. If set, an owner's only reservation may outgrow that fraction, and the
    // limit too if it is the only one of all. Where others are in the way, a client that holds
    // little else may borrow, from a pool as large as the limit. All excess is reserved on this
    // device.
    Device* overdraft = nullptr;
  };

  class Waiter;

  // For one thread at a time. It gives back what it holds when it dies.
  class Reservation {
   public:
    // Several clients may have one owner. By default the owner is the client.
    Reservation(Quota& quota, std::string owner, const std::string& client = {})
        : quota_(quota), owner_(std::move(owner)), client_(client.empty() ? owner_ : client) {}
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() { Release(); }

    int64_t amount() const { return amount_; }

    // After a failure it holds what it did. It may borrow `credit`, whatever else its client holds.
    absl::Status GrowTo(int64_t amount, int64_t credit = 0);
    // The same, whoever waits: for what an admitted request needs in order to finish.
    absl::Status GrowAheadOfWaiters(int64_t amount);
    // For what is held already, and so cannot be refused. Its owner may end up over its quota.
    void Force(int64_t amount);
    void ShrinkTo(int64_t amount);
    void Release() { ShrinkTo(0); }

   private:
    friend class Waiter;

    // How the amount is covered. Any rest is exempt, or is the excess of an only reservation.
    struct Cover {
      int64_t counted = 0, borrowed = 0;
    };

    absl::Status Grow(int64_t amount, int64_t credit, bool respects_waiters);

    // These need the quota's mutex.
    const Waiter* WaiterAhead() const;
    bool MayBorrow(int64_t amount, int64_t credit, const Waiter* ahead) const;
    void SetCover(Cover cover);

    Quota& quota_;
    const std::string owner_, client_;
    int64_t amount_ = 0;
    Cover cover_;
    bool has_overtaken_ = false;
    std::optional<Device::Reservation> overdraft_;
  };

  // A reservation's place in its owner's queue, while it tries to grow. Another of the owner's may
  // start ahead of the first in the queue only if that one will still fit once all that came before
  // it have ended. So small requests pass a large one that waits, but cannot starve it.
  class Waiter {
   public:
    // `reservation` outlives it.
    Waiter(Reservation& reservation, int64_t amount);
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    ~Waiter();

    // Returns sooner if it is first in the queue, and another try may succeed.
    void WaitFor(std::chrono::milliseconds timeout);

   private:
    friend class Quota;

    const Reservation& reservation_;
    const int64_t amount_;
    std::list<Waiter*>::iterator position_;
    std::condition_variable woken_;
    bool should_retry_ = true;
  };

  explicit Quota(Rules rules) : rules_(std::move(rules)) {}
  // A fixed limit, whose refusals are QUEUE_FULL. `unit` is a plural noun.
  Quota(int64_t limit, std::string unit, std::string flag, int64_t exempt = 0,
        Device* overdraft = nullptr);

  absl::StatusOr<std::unique_ptr<Reservation>> Reserve(const std::string& owner,
                                                       int64_t amount = 1);

  // Without overdrafts.
  int64_t used() const;
  int64_t waiter_count() const;

 private:
  int64_t OwnerLimit(int64_t amount, const std::string& owner) const;
  void WakeFirstWaiters();  // Needs `mutex_`.

  const Rules rules_;
  mutable std::mutex mutex_;
  int64_t used_ = 0, borrowed_ = 0;
  std::map<std::string, int64_t> used_by_owner_, held_by_client_;
  // The part of `used_by_owner_` that started ahead of a waiter.
  std::map<std::string, int64_t> overtaken_by_owner_;
  std::map<std::string, std::list<Waiter*>> waiters_by_owner_;  // No list is empty.
};

}  // namespace opserve
