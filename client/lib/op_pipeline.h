// Sends ops over the RunOps stream without waiting for their replies. A message costs far more than
// a small op, so those that closely follow another are held and go together.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "client/lib/channel.h"
#include "client/lib/retry.h"

namespace opserve::client::internal {

using Reply = absl::StatusOr<v1::RunOpResponse>;
using PendingReply = std::shared_future<Reply>;

// It also orders releases: a tensor may be deleted only after every op sent so far, since any of
// them may read or make it. Thread-safe.
//
// No op is sent twice. If a stream ends with all that it carried answered, the ops that wait go on
// a new one. Otherwise they fail with the unanswered, and the next op opens another. An idle stream
// is closed, so that it neither holds an aged connection open nor is cut by a proxy.
class OpPipeline {
 public:
  OpPipeline(Channel channel, int max_attempts);
  // Cancels the stream, and waits for it to end.
  ~OpPipeline();

  // Cancels the stream. Says whether it ended promptly; rpc.h explains why it may not.
  bool Cancel();

  // Waits only if the server is far behind. The op takes the released ids along.
  PendingReply Submit(v1::RunOpsRequest::Entry request, Deadline deadline);

  // Sends the ops that are held. For a caller that is about to wait.
  void Flush();

  void Release(uint64_t id);
  bool HasReleases() const;
  // Removes and returns the released ids that no unanswered op can name.
  std::vector<uint64_t> TakeSettledReleases();

 private:
  // The tags of the completion queue.
  enum class Event { kSent, kReceived, kFinished, kHeldLongEnough, kIdleCheck, kReopen };

  struct Stream {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::RunOpsRequest, v1::RunOpsResponse>> call;
    v1::RunOpsResponse response;
    grpc::Status status;
    bool sending = true;  // gRPC takes one write at a time, and the call's start counts as one.
    bool writable = true;
    bool finished = false;
    bool was_idle = false;  // Whether this side closed it.
  };

  struct Released {
    uint64_t id;
    uint64_t after_ops;  // Settled once this many ops are answered.
  };

  static void* Tag(Event event);
  void HandleEvents();

  // These need `mutex_`.
  void Open();
  void WatchForIdleness();
  void CloseIfIdle();
  void SendSoon();
  void SendNext();
  void OnReceived(bool ok);
  void Answer(Reply reply);
  void OnEnd();

  const Channel channel_;
  grpc::CompletionQueue events_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<Stream> stream_;
  std::deque<v1::RunOpsRequest::Entry> unsent_;
  size_t unsent_bytes_ = 0;
  std::deque<std::promise<Reply>> unanswered_;  // Oldest first, the unsent among them.
  uint64_t answered_ops_ = 0;
  std::deque<Released> released_;
  std::deque<Released> riding_;  // Those that go with unanswered ops, in case the stream fails.
  grpc::Alarm hold_;
  bool is_holding_ = false;
  bool is_due_ = false;  // Whether the unsent ops go as soon as the stream takes them.
  grpc::Alarm idle_check_;
  bool is_watching_ = false;
  bool was_used_ = false;  // Since the last idle check.
  grpc::Alarm reopen_;
  bool is_reopening_ = false;
  Backoff backoff_;
  bool is_cancelled_ = false;

  std::thread thread_;  // Last, since it uses the rest.
};

}  // namespace opserve::client::internal
