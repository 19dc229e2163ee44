#include "kernels/backend/yield_point.h"

#include <utility>

namespace opserve {
namespace {

// Asking whether a call was cancelled may take a system call.
constexpr std::chrono::milliseconds kCheckInterval{2};

thread_local YieldPoint* current = nullptr;

}  // namespace

YieldPoint::Scope::Scope(YieldPoint* point) : outer_(std::exchange(current, point)) {}
YieldPoint::Scope::~Scope() { current = outer_; }

YieldPoint* YieldPoint::Current() { return current; }

bool YieldPoint::Pass() {
  if (is_stopped()) return false;
  if (std::this_thread::get_id() != owner_) return true;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_check_ && !is_suspended()) return true;
  next_check_ = now + kCheckInterval;
  status_ = yield_();
  if (!status_.ok()) is_stopped_ = true;
  return status_.ok();
}

bool Yield() { return current == nullptr || current->Pass(); }

}  // namespace opserve
