#include "server/transport/grpc/request_context.h"

#include <grpcpp/server_context.h>

#include <algorithm>

namespace opserve::rpc {

RequestContext RequestContextOf(const grpc::ServerContext& context, Seconds limit) {
  constexpr Seconds kNoDeadline = std::chrono::years(1);
  Seconds left =
      std::min<Seconds>(context.deadline() - std::chrono::system_clock::now(), kNoDeadline);
  if (limit > Seconds::zero()) left = std::min(left, limit);
  using Clock = RequestContext::Clock;
  const Clock::time_point start = Clock::now();
  // Asking gRPC polls its sockets, which takes some 60 microseconds: more than many a step.
  auto is_cancelled = [&context, asked = start, answer = false]() mutable {
    constexpr std::chrono::milliseconds kInterval{10};
    if (!answer && Clock::now() - asked >= kInterval) {
      answer = context.IsCancelled();
      asked = Clock::now();
    }
    return answer;
  };
  return {start + std::chrono::duration_cast<Clock::duration>(left), is_cancelled};
}

}  // namespace opserve::rpc
