// Who may come in, and how much they may bring. gRPC and REST share one.
#pragma once

#include <optional>

#include "server/access/allowance.h"
#include "server/access/authenticator.h"
#include "server/access/tls.h"
#include "server/access/transport_limits.h"

namespace opserve::access {

struct Policy {
  // Smaller messages always pass, so that a full server can still be told to release things.
  static constexpr int64_t kSmallMessageBytes = 64 << 10;

  const TransportLimits limits;
  const Authenticator authenticator;
  const std::optional<Tls> tls;
  Allowance bytes{limits.max_bytes_in_flight, "bytes in flight", "--max-bytes-in-flight",
                  kSmallMessageBytes};
};

// A reply that has no room is not QUEUE_FULL, which would say that the request never ran.
inline absl::Status NoRoomForReply(const absl::Status& refusal) {
  return Error(Reason::kOutOfMemory, "the reply was dropped: {}", refusal.message());
}

}  // namespace opserve::access
