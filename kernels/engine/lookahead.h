// Compiles for the sizes that a network will probably get next, while its present run goes on. A
// decoder's cache grows by one with each token, so every call has new sizes, and they are easy to
// foresee.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "kernels/ir/primitive.h"

namespace opserve {

// The input types of a network's latest calls that needed a new plan. Thread-safe.
class SizeTrend {
 public:
  // Notes a call. If its sizes and those of the two before it are evenly spaced, gives the next.
  std::optional<Types> Extend(const std::string& options_key, std::span<const TensorType> inputs);

 private:
  std::mutex mutex_;
  std::string options_key_;
  Types last_, expected_;
};

// One thread for such compiles. A job that has not started gives way to a newer one. Thread-safe.
class Lookahead {
 public:
  using Job = std::function<void(const std::stop_token&)>;

  void Submit(Job job);

 private:
  void Serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any submitted_;
  Job next_;
  std::jthread thread_;  // Started by the first job.
};

}  // namespace opserve
