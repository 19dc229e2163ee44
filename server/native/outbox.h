// The replies of a RunOps stream. Those of quick ops share a message, and none waits for a slow op.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "proto/opserve/v1/service.pb.h"

namespace opserve::rpc {

// For use by one thread.
class Outbox {
 public:
  // `write` says whether the stream is still open. Its calls never overlap.
  explicit Outbox(std::function<bool(const v1::RunOpsResponse&)> write)
      : write_(std::move(write)) {}

  // Sends the outcome within a millisecond. Both functions say whether the stream is still open.
  bool Post(v1::RunOpsResponse::Outcome outcome);
  // Sends it now, after those that wait.
  bool Send(v1::RunOpsResponse::Outcome outcome);

 private:
  void FlushLateOutcomes(const std::stop_token& stop);
  void Flush();  // Needs `mutex_`.

  const std::function<bool(const v1::RunOpsResponse&)> write_;
  std::mutex mutex_;
  std::condition_variable_any posted_;
  v1::RunOpsResponse waiting_;
  bool is_open_ = true;
  std::jthread flusher_;  // Last, since it uses the rest. The first Post starts it.
};

}  // namespace opserve::rpc
