#include "opserve/tensor.h"

#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "client/lib/transfer.h"

namespace opserve::client {
namespace internal {

namespace {

const Reply& AwaitSuccess(Session& session, const PendingReply& reply, Deadline deadline) {
  if (reply.wait_until(Deadline()) != std::future_status::ready) session.pipeline().Flush();
  if (reply.wait_until(deadline) != std::future_status::ready) Throw(session.channel().TimedOut());
  Check(reply.get().status());
  return reply.get();
}

}  // namespace

v1::Tensor TensorState::Await(Deadline deadline) const {
  const Reply& response = AwaitSuccess(*session, reply, deadline);
  if (output_index >= response->outputs_size()) {
    Throw(Reason::kInternal, "the server's reply lacks output {}", output_index);
  }
  v1::Tensor resident = response->outputs(output_index);
  resident.set_id(id);
  return resident;
}

Tensor Adopt(const CallScope& scope, const v1::Tensor& resident, const v1::RunStats& stats) {
  v1::RunOpResponse response;
  *response.add_outputs() = resident;
  *response.mutable_stats() = stats;
  std::promise<Reply> reply;
  reply.set_value(std::move(response));
  return Access::Wrap(
      std::make_shared<TensorState>(scope.session, resident.id(), reply.get_future(), 0));
}

void RequireUnmapped(const Tensor& tensor, std::string_view verb) {
  if (Access::StateOf(tensor).mapped_rank > 0) {
    Throw(Reason::kInvalidVmap, "vmap: a tensor that stands for one slice cannot {}", verb);
  }
}

}  // namespace internal

using internal::CallScope;

RunStats Tensor::Wait(const CallOptions& options) const { return Waiter(options)(); }

std::function<RunStats()> Tensor::Waiter(const CallOptions& options) const {
  return [session = state_->session, reply = state_->reply, options] {
    return internal::Decode(
        internal::AwaitSuccess(*session, reply, CallScope(session, options).deadline)->stats());
  };
}

TensorType Tensor::Type(const CallOptions& options) const {
  TensorType type =
      internal::DecodeType(state_->Await(CallScope(state_->session, options).deadline));
  const int64_t mapped = std::min<int64_t>(state_->mapped_rank, std::ssize(type.shape));
  type.shape.erase(type.shape.begin(), type.shape.begin() + mapped);
  return type;
}

Client Tensor::client() const { return internal::Access::Wrap(state_->session); }

Array Tensor::Download(const CallOptions& options) const {
  internal::RequireUnmapped(*this, "be downloaded");
  const CallScope scope(state_->session, options);
  return DownloadResident(scope, state_->Await(scope.deadline));
}

}  // namespace opserve::client
