// An amount of something, such as calls or bytes, that callers draw on together.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "kernels/core/status.h"

namespace opserve::access {

// An owner gets at most three times what it leaves free, so that however many owners are greedy, a
// newcomer finds some.
constexpr bool LeavesEnough(int64_t owned, int64_t left_free) { return owned <= 3 * left_free; }

// Thread-safe. Each owner must leave enough, but for the empty one, which is everyone on a server
// without authentication.
class Allowance {
 public:
  // Gives back what it holds when it dies, which must be before the allowance does.
  class Share {
   public:
    Share(Allowance& allowance, std::string owner)
        : allowance_(allowance), owner_(std::move(owner)) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { Release(); }

    // Fails with QUEUE_FULL. A share that is alone may outgrow the limit, or it could never fit.
    absl::Status GrowTo(int64_t amount);
    void Release();

   private:
    Allowance& allowance_;
    const std::string owner_;
    int64_t amount_ = 0;
    int64_t counted_ = 0;  // Less, if it is its owner's only share and would leave others nothing.
  };

  // `unit` is a plural noun. Shares of up to `trifle` cost nothing, so they are never refused.
  Allowance(int64_t limit, std::string unit, std::string flag, int64_t trifle = 0)
      : limit_(limit), trifle_(trifle), unit_(std::move(unit)), flag_(std::move(flag)) {}

  absl::StatusOr<std::unique_ptr<Share>> Take(const std::string& owner, int64_t amount = 1);

 private:
  const int64_t limit_, trifle_;
  const std::string unit_, flag_;
  std::mutex mutex_;
  int64_t used_ = 0;
  std::map<std::string, int64_t> used_by_owner_;
};

}  // namespace opserve::access
