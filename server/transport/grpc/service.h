// A gRPC service, as a list of methods for AdmissionControl to serve. gRPC's generated classes
// would not do: they receive a whole request before anything can ask who sent it.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/runtime/request_context.h"

namespace google::protobuf {
class MessageLite;
}

namespace opserve::rpc {

using Seconds = std::chrono::duration<double>;

// A field of bytes that is read from the transport's buffers straight to `room`, and not into its
// message. It goes to the message after all if it does not fit, or comes compressed or with
// other fields.
struct Diversion {
  int field;
  std::span<std::byte> room;
  int64_t size = 0;  // Of what was diverted.
};

// One call that has been let in. A read and a write may overlap, but not two of a kind. A read
// fails at the stream's end. If it fails for another cause, that becomes the call's status.
class Exchange {
 public:
  using Message = google::protobuf::MessageLite;
  // A reservation of the bytes in flight, for as long as it lives.
  using Ticket = std::shared_ptr<void>;

  // The call's deadline and cancellation, and who made it. A positive `limit` brings the deadline
  // forward.
  virtual RequestContext request_context(Seconds limit = {}) const = 0;
  // Empty if there is no such key.
  virtual std::string_view Metadata(const char* key) const = 0;
  // Whether the server waits for this call to end, so that it can stop.
  virtual bool is_draining() const = 0;

  // Reads a message that is due now. It is reserved until the next one, and the reply inherits
  // that.
  bool Read(Message& message) { return Read(message, nullptr); }
  virtual bool Read(Message& message, Diversion* diversion) = 0;
  // Reads the next request of a stream that may be silent for any time before it, and gives null on
  // failure. The stream counts as idle while none of these tickets lives.
  virtual Ticket Await(Message& request) = 0;

  // Grows the reservation that Await gave a request, for its reply.
  virtual absl::Status ExpectReplyTo(const Ticket& request, int64_t bytes) = 0;
  // Says whether the stream is still open.
  virtual bool Write(const Message& message) = 0;
  // Reserves the bytes of the call's only reply, before that is made.
  virtual absl::Status ExpectReply(int64_t bytes) = 0;
  // Sends the call's only reply.
  virtual absl::Status Reply(const Message& response) = 0;

  // Reads a request that must come.
  absl::Status Receive(Message& request) {
    return Read(request) ? absl::OkStatus() : Error(Reason::kInvalidRequest, "no request came");
  }

 protected:
  ~Exchange() = default;
};

// The last two need no credentials. The request of a caller without them is never read: the method
// sees an empty one.
enum class Admission {
  kGuarded,
  kUpkeep,     // It keeps a session alive or frees something, so a full server still takes it.
  kInference,  // A token with the role `infer` may call it too.
  kOpen,
  kProbe,  // It has a limit of its own, and must be quick.
};

struct Method {
  std::string name;
  std::function<absl::Status(Exchange&)> serve;
  Admission admission = Admission::kGuarded;
};

struct Service {
  std::string name;  // With its package.
  std::vector<Method> methods;
  bool is_inference = false;  // Its messages have a limit of their own: see TransportLimits.
};

// A method that is missing for a reason worth telling.
inline Method Unsupported(std::string name, const std::string& why) {
  return {std::move(name), [why](Exchange&) { return Error(Reason::kUnsupported, "{}", why); },
          Admission::kInference};
}

// `handle` takes the exchange, the request and a response to fill in, and returns a status.
template <typename Request, typename Response>
Method Unary(std::string name, const auto& handle, Admission admission = Admission::kGuarded) {
  const auto serve = [handle](Exchange& exchange) {
    Response response;
    {
      Request request;  // Freed before the reply is serialized.
      RETURN_IF_ERROR(exchange.Receive(request));
      RETURN_IF_ERROR(handle(exchange, request, response));
    }
    return exchange.Reply(response);
  };
  return {std::move(name), serve, admission};
}

}  // namespace opserve::rpc
