// A call that ends at its deadline, whatever the server does.
//
// gRPC alone does not promise that. While a write is stuck on a peer that has stopped reading, it
// completes no call of that connection, not even a cancelled one. So calls are asynchronous, and
// one that is overdue is left to a thread that waits it out.
#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>

#include <chrono>
#include <memory>
#include <thread>

namespace opserve::client::internal {

using Clock = std::chrono::system_clock;  // The one that gRPC takes.
using Deadline = Clock::time_point;

// How long gRPC gets to end a call that is late or cancelled.
inline constexpr std::chrono::milliseconds kCancelGrace(250);

// What gRPC may use until a step of the call is done. `Stream` is one of its ClientAsync classes.
template <typename Stream, typename Response>
struct RpcState {
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  std::unique_ptr<Stream> stream;
  Response response;
  grpc::Status status;
};

// For one thread, which starts one step at a time through `->`, with any tag, and awaits it.
template <typename Stream, typename Response>
class Rpc {
 public:
  explicit Rpc(Deadline deadline) : deadline_(deadline) { state_->context.set_deadline(deadline); }
  Rpc(const Rpc&) = delete;
  Rpc& operator=(const Rpc&) = delete;

  ~Rpc() {
    if (!overdue_) return;
    std::thread([state = std::move(state_)] {
      void* tag = nullptr;
      bool ok = false;
      state->queue.Next(&tag, &ok);
    }).detach();
  }

  RpcState<Stream, Response>* operator->() const { return state_.get(); }

  // Whether the step succeeded. After one that did not, only Finish may follow.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    overdue_ = state_->queue.AsyncNext(&tag, &ok, deadline_ + kCancelGrace) !=
               grpc::CompletionQueue::GOT_EVENT;
    return ok && !overdue_;
  }

  // The outcome of the call. A unary one passes where its response goes.
  template <typename... Target>
  grpc::Status Finish(Target*... response) {
    if (!overdue_) {
      state_->stream->Finish(response..., &state_->status, this);
      Await();
    }
    return overdue_ ? grpc::Status(grpc::DEADLINE_EXCEEDED, "") : state_->status;
  }

 private:
  const Deadline deadline_;
  std::unique_ptr<RpcState<Stream, Response>> state_ =
      std::make_unique<RpcState<Stream, Response>>();
  bool overdue_ = false;
};

}  // namespace opserve::client::internal
