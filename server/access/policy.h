// Who may come in, and how much they may bring. gRPC and REST share one.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "server/access/authenticator.h"
#include "server/access/tls.h"
#include "server/access/transport_limits.h"
#include "server/quota/quota.h"

namespace opserve::access {

// What the files of tokens and certificates say.
struct ServerCredentials {
  Authenticator authenticator;
  std::optional<Tls> tls;
};

// Thread-safe.
class Policy {
 public:
  // Smaller messages always pass, so that a full server can still be told to release things.
  static constexpr int64_t kSmallMessageBytes = 64 << 10;

  Policy(const TransportLimits& limits, Device& host, ServerCredentials credentials = {})
      : limits(limits), host(host) {
    SetCredentials(std::move(credentials));
  }

  std::shared_ptr<const ServerCredentials> credentials() const {
    const std::lock_guard lock(mutex_);
    return credentials_;
  }
  void SetCredentials(ServerCredentials credentials) {
    auto next = std::make_shared<const ServerCredentials>(std::move(credentials));
    const std::lock_guard lock(mutex_);
    credentials_.swap(next);
  }

  const TransportLimits limits;
  Device& host;
  Quota bytes{limits.max_bytes_in_flight, "bytes in flight", "--max-bytes-in-flight",
              kSmallMessageBytes, &host};

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const ServerCredentials> credentials_;
};

// A reply that does not fit is not QUEUE_FULL, which would say that the request never ran.
inline absl::Status ReplyDropped(const absl::Status& refusal) {
  return Error(Reason::kOutOfMemory, "the reply was dropped: {}", refusal.message());
}

}  // namespace opserve::access
