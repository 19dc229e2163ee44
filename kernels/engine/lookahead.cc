#include "kernels/engine/lookahead.h"

#include <algorithm>

namespace opserve {
namespace {

// What follows `before` and `now` at the same spacing. Empty unless that is valid and new.
Types Extrapolate(std::span<const TensorType> before, std::span<const TensorType> now) {
  if (before.size() != now.size() || std::ranges::equal(before, now)) return {};
  Types next(now.begin(), now.end());
  for (size_t i = 0; i < next.size(); ++i) {
    if (before[i].rank() != now[i].rank()) return {};
    for (int axis = 0; axis < now[i].rank(); ++axis) {
      next[i].shape[axis] += now[i].dim(axis) - before[i].dim(axis);
    }
    if (!ValidateType(next[i]).ok()) return {};
  }
  return next;
}

}  // namespace

std::optional<Types> SizeTrend::Extend(const std::string& options_key,
                                       std::span<const TensorType> inputs) {
  const std::lock_guard lock(mutex_);
  if (options_key != options_key_) {
    options_key_ = options_key;
    last_ = expected_ = {};
  }
  const bool was_expected = std::ranges::equal(inputs, expected_);
  expected_ = Extrapolate(last_, inputs);
  last_.assign(inputs.begin(), inputs.end());
  if (!was_expected || expected_.empty()) return std::nullopt;
  return expected_;
}

void Lookahead::Submit(Job job) {
  const std::lock_guard lock(mutex_);
  std::swap(next_, job);
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&Lookahead::Serve, this));
  submitted_.notify_one();
}

void Lookahead::Serve(const std::stop_token& stop) {
  for (std::unique_lock lock(mutex_); submitted_.wait(lock, stop, [&] { return next_ != nullptr; });
       lock.lock()) {
    const Job job = std::exchange(next_, nullptr);
    lock.unlock();
    job(stop);
  }
}

}  // namespace opserve
