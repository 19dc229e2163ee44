// The memory of gRPC's messages, from their first bytes until their last copies are freed.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "server/access/policy.h"
#include "server/transport/grpc/stream_table.h"

namespace opserve::rpc {

// Thread-safe.
class MessageBudget {
 public:
  using Step = absl::FunctionRef<absl::Status()>;

  struct Caller {
    std::string owner;  // Empty without authentication.
    std::string peer;
  };

  // A message's second copy, while it is parsed or serialized. It counts among the bytes in flight
  // if it fits there, and otherwise towards the host's memory limit.
  class Copy {
   public:
    Copy(MessageBudget& budget, const Caller& caller, int64_t bytes);
    absl::Status Reserve();

   private:
    const int64_t bytes_;
    Quota::Reservation in_flight_;
    Device::Reservation on_host_;
  };

  enum class Patience {
    kWhileOthersMove,  // For as long as large messages travel, which then release their bytes.
    kFull,             // For a stream that is under way, which would lose more than one message.
  };

  // HTTP/2's flow-control window: how much a stream may send ahead.
  static int WindowBytes(const access::TransportLimits& limits);

  // Both outlive it.
  MessageBudget(access::Policy& policy, const transport::StreamTable& streams);

  // Whose quota a message of that length counts in. Without authentication, a request that is slow
  // to arrive must still leave some for others.
  static std::string PayerOf(const Caller& caller, int64_t bytes);

  // Counts what a stream has sent ahead of the messages that are admitted, which flow control
  // allows. It is to be freed before this is.
  transport::InboundStream::Meter ReadAheadMeter(const Caller& caller);

  // Grows `reservation` as Quota::Reservation::GrowTo does, but waits in its owner's queue, for
  // --transfer-timeout at most. `check` can end the wait.
  absl::Status Await(Quota::Reservation& reservation, int64_t bytes, int64_t credit,
                     const Caller& caller, Patience patience, Step check);
  // A copy belongs to a request that has been admitted, so it does not queue.
  absl::Status Await(Copy& copy, const Caller& caller, Step check);

 private:
  class ReadAhead;

  // Keeps a warning from being logged more than once in a while.
  class Warning {
   public:
    explicit Warning(std::string_view event) : event_(event) {}
    void Log(const Caller& caller, const absl::Status& cause);

   private:
    const std::string_view event_;
    std::mutex mutex_;
    access::Clock::time_point quiet_until_;
    int64_t omitted_ = 0;
  };

  // Repeats `reserve`, which has just failed with `status`, and calls `pause` before each try.
  absl::Status Retry(absl::Status status, const Caller& caller, Patience patience, Step pause,
                     Step reserve);
  absl::Status AddReadAhead(int64_t change);

  access::Policy& policy_;
  const transport::StreamTable& streams_;
  Warning waits_{"waits for room"}, refusals_{"was refused"};

  // It is apart from the bytes in flight, or the messages that wait could hold the bytes that they
  // wait for. It divides among callers what `read_ahead_on_host_` counts.
  Quota read_ahead_;
  std::mutex mutex_;
  int64_t read_ahead_bytes_ = 0;
  Device::Reservation read_ahead_on_host_;
};

}  // namespace opserve::rpc
