// What is known of one call's requests while they arrive. gRPC itself shows only whole messages.
//
// gRPC lets a stream's sender go no further than one flow-control window until a message is asked
// for. So a call learns a message's length here, reserves that much, and only then asks gRPC.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/core/status.h"

namespace opserve::transport {

struct Peer {
  std::string name;
  std::string certificate;  // As access::PeerCertificate gives it.
};

// Thread-safe.
class InboundStream {
 public:
  // Told of each change in the bytes that have come ahead of the messages admitted so far, and of
  // the length of the first message among them. After a failure, later bytes are discarded.
  using Meter = std::function<absl::Status(int64_t bytes, int64_t next_length)>;

  struct Arrival {
    size_t admitted = 0;  // How many of the first bytes belong to an admitted message.
    bool keeps_rest = true;
  };

  explicit InboundStream(std::shared_ptr<const Peer> peer) : peer_(std::move(peer)) {}

  const Peer& peer() const { return *peer_; }

  // For the connection.
  Arrival Receive(std::string_view bytes);
  void EndInput();

  // The call is over, so no wait goes on.
  void Close();
  bool is_closed() const;

  // For the call. Once this returns, the last meter is no longer called.
  void SetMeter(Meter meter);
  // No further message will be read.
  void Discard();
  // Waits for the start of the next message. Null if none will come, or the meter's failure. The
  // meter then rests until one of the next two is called, which must be soon.
  absl::StatusOr<std::optional<int64_t>> AwaitLength();
  // That message has its reservation, or has none yet. Both give the meter's failure, after which
  // it is not whole.
  absl::Status Admit();
  absl::Status Postpone();

 private:
  static constexpr int kPrefixBytes = 5;  // A flag, and the length.

  // These need `mutex_`.
  void FindLengths(std::string_view bytes);
  void Measure();

  const std::shared_ptr<const Peer> peer_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Meter meter_;
  bool is_metered_ = false, has_ended_ = false, is_closed_ = false;
  absl::Status failure_;
  int64_t received_ = 0, admitted_ = 0;  // Since the start, with prefixes.
  std::deque<uint32_t> lengths_;         // Of the messages that have begun, and are not admitted.

  // Of the message that is arriving.
  int prefix_bytes_ = 0;
  uint32_t length_ = 0, body_left_ = 0;
};

}  // namespace opserve::transport
