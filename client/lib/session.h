// A lease on the server, and the housekeeping that goes with it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/lib/channel.h"
#include "client/lib/op_pipeline.h"
#include "client/lib/retry.h"
#include "opserve/options.h"

namespace opserve::client::internal {

std::chrono::milliseconds ConnectTimeout(const ClientOptions& client);
// Of a call that starts now.
Deadline DeadlineOf(const CallOptions& call, const ClientOptions& client);

// Shared by a Client, its tensors and its networks. A thread of its own renews the lease, and
// deletes what was released and has not gone with a later call. Thread-safe.
class Session {
 public:
  Session(Channel channel, ClientOptions options);
  ~Session();

  // Frees all that the session holds, also while calls are running. If that fails, the lease runs
  // out.
  void Delete() const;

  const std::string& id() const { return id_; }
  const ClientOptions& options() const { return options_; }
  const Channel& channel() const { return channel_; }
  OpPipeline& pipeline() { return *pipeline_; }

  // For the output of a pipelined op.
  uint64_t NewTensorId() { return next_tensor_id_++; }

  // These two never wait for the server, so destructors may call them.
  void ReleaseTensor(uint64_t id);
  void ReleaseNetwork(uint64_t id);

  // Deletes what was released, so that it does not count against the quota of the next call.
  void FlushReleases(Deadline deadline);

  // Names this session in `request`, if it has a field for that, and sends it with retries.
  template <typename Request, typename Response, typename AnyStub>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): most kinds of request are changed.
  absl::StatusOr<Response> Invoke(UnaryMethod<Request, Response, AnyStub> method, Request request,
                                  Deadline deadline) const {
    if constexpr (requires { request.session_id(); }) request.set_session_id(id_);
    return WithRetries<Request>(deadline,
                                [&] { return channel_.Invoke(method, request, deadline); });
  }

  // Repeats `attempt`, which sends a Request and gives a StatusOr, while that is safe.
  template <typename Request, typename Attempt>
  auto WithRetries(Deadline deadline, const Attempt& attempt) const -> decltype(attempt()) {
    absl::Status failure;
    for (Backoff backoff(options_.max_attempts);;) {
      auto result = attempt();
      if (result.ok()) return result;
      failure = MoreTelling(failure, result.status());
      if (!IsSafeToRetry(Request::descriptor()->name(), result.status()) ||
          !backoff.Pause(deadline)) {
        return failure;
      }
    }
  }

 private:
  // For housekeeping, whose failure no caller waits to hear of.
  template <typename Request, typename Response>
  absl::Status TryOnce(UnaryMethod<Request, Response> method, Request request,
                       Deadline deadline) const {
    request.set_session_id(id_);
    return channel_.Invoke(method, request, deadline).status();
  }

  void KeepHouse(Clock::duration renewal_interval);

  const ClientOptions options_;
  const Channel channel_;
  std::string id_;
  std::unique_ptr<OpPipeline> pipeline_;
  std::atomic<uint64_t> next_tensor_id_ = 1;

  std::timed_mutex flush_mutex_;  // Held while deletions are on their way.
  std::vector<uint64_t> undeleted_tensors_, undeleted_networks_;  // These need it.

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<uint64_t> released_networks_;
  bool flush_wanted_ = false;
  bool stopping_ = false;

  std::thread housekeeper_;
};

// The settings of one call of the public API, with the client's defaults filled in.
struct CallScope {
  CallScope(std::shared_ptr<Session> owner, const CallOptions& given);

  template <typename Request, typename Response, typename AnyStub>
  Response Invoke(UnaryMethod<Request, Response, AnyStub> method, Request request) const {
    return Unwrap(session->Invoke(method, std::move(request), deadline));
  }

  std::shared_ptr<Session> session;
  CallOptions options;
  Deadline deadline;
};

}  // namespace opserve::client::internal
