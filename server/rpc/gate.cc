#include "server/rpc/gate.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/strip.h>
#include <grpc/grpc_security_constants.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/method_handler.h>
#include <spdlog/spdlog.h>

#include <optional>
#include <thread>

#include "proto/wire/convert.h"
#include "proto/wire/status.h"
#include "server/access/port.h"
#include "server/rpc/interruption.h"
#include "server/rpc/raw_request.h"
#include "server/serving/errors.h"

namespace opserve::rpc {
namespace {

using access::Clock;
using Reservation = Quota::Reservation;
using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

constexpr Clock::time_point kNever = Clock::time_point::max();
// These three must leave some of the threads that the listener has beyond --max-calls.
constexpr int kMaxStrangersCalls = 32, kMaxUpkeepCalls = 128, kMaxProbes = 512;
constexpr double kProbeTransferSeconds = 5;
// Ending a stream can take with it replies that the client has yet to read.
constexpr std::chrono::milliseconds kIdleBeforeEnding(250);

// gRPC writes "ipv4:127.0.0.1:80" or "ipv6:%5B::1%5D:80". The peers of a Unix socket have no names.
std::string PeerOf(const grpc::ServerContext& context) {
  const std::string uri = context.peer();
  if (!uri.starts_with("ipv")) return "unix";
  const std::string_view address = std::string_view(uri).substr(uri.find(':') + 1);
  const size_t colon = address.rfind(':');
  return access::PeerName(absl::StripPrefix(address.substr(0, colon), "%5B"),
                          address.substr(colon + 1));
}

std::string CertificateOf(const grpc::ServerContext& context) {
  const auto found = context.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  return found.empty() ? "" : std::string(found.front().begin(), found.front().end());
}

grpc::ByteBuffer Serialize(const Exchange::Message& message) {
  grpc::ByteBuffer bytes;
  bool is_owned = false;
  if (!grpc::SerializationTraits<Exchange::Message>::Serialize(message, &bytes, &is_owned).ok()) {
    throw std::length_error("a reply cannot be serialized");
  }
  return bytes;
}

absl::Status GrowForReply(Reservation& room, int64_t bytes) {
  const absl::Status status = room.GrowTo(bytes);
  return status.ok() ? status : access::NoRoomForReply(status);
}

absl::Status ShuttingDown() { return Error(Reason::kShuttingDown, "the server is shutting down"); }

}  // namespace

class Gate::Call final : public Exchange {
 public:
  Call(Gate& gate, grpc::ServerContext& context, int max_message_bytes)
      : gate_(gate),
        policy_(gate.policy_),
        context_(context),
        peer_(PeerOf(context)),
        max_message_bytes_(max_message_bytes) {
    const std::lock_guard lock(gate_.mutex_);
    gate_.running_.insert(this);
  }

  ~Call() {
    const std::lock_guard lock(gate_.mutex_);
    gate_.running_.erase(this);
  }

  absl::Status Serve(const Method& method, Stream& stream) {
    stream_ = &stream;
    const absl::Cleanup await_flush = [this] { write_due_ = TransferDeadline(); };
    absl::Status status = Admit(method.admission);
    if (status.ok()) {
      status = serving::Catching([&] { return method.serve(*this); });
      if (read_failure_.ok()) return status;
      status = read_failure_;
    }
    spdlog::debug("{} from {} was refused: {}", method.name, peer_, status.message());
    return status;
  }

  // Comes from another thread.
  void EndIfOverdue(Clock::time_point now) {
    if (now >= std::min(read_due_.load(), write_due_.load())) {
      End(GRPC_STATUS_DEADLINE_EXCEEDED,
          fmt::format("a message took over {} s to travel, the limit of {}", transfer_seconds(),
                      is_probe_ ? "a probe" : "--transfer-timeout"));
    } else if (is_draining() && open_requests_ == 0 &&
               now - kIdleBeforeEnding >= idle_since_.load()) {
      End(GRPC_STATUS_UNAVAILABLE, std::string(ShuttingDown().message()));
    }
  }

  Interruption interruption(Seconds limit) const override {
    Interruption interruption = InterruptionOf(context_, limit);
    interruption.client = owner_.empty() ? peer_ : owner_;
    interruption.owner = owner_;
    return interruption;
  }

  std::string_view Metadata(const char* key) const override {
    const auto found = context_.client_metadata().find(key);
    if (found == context_.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  bool is_draining() const override { return gate_.is_draining_; }

  bool Read(Message& message) override {
    if (is_stranger_) return true;
    message_room_->Release();
    grpc::ByteBuffer bytes;
    read_due_ = TransferDeadline();
    const bool has_come = stream_->Read(&bytes);
    read_due_ = kNever;
    return has_come && Accept(bytes, message, *message_room_);
  }

  Ticket Await(Message& request) override {
    is_under_way_ = true;
    idle_since_ = Clock::now();
    grpc::ByteBuffer bytes;
    if (!stream_->Read(&bytes)) return nullptr;
    ++open_requests_;
    auto room = std::shared_ptr<Reservation>(new Reservation(policy_.bytes, owner_),
                                             [this](const Reservation* reservation) {
                                               delete reservation;
                                               idle_since_ = Clock::now();
                                               --open_requests_;
                                             });
    return Accept(bytes, request, *room) ? room : nullptr;
  }

  absl::Status ExpectReplyTo(const Ticket& request, int64_t bytes) override {
    return GrowForReply(*static_cast<Reservation*>(request.get()), bytes);
  }

  absl::Status ExpectReply(int64_t bytes) override { return GrowForReply(*message_room_, bytes); }

  bool Write(const Message& message) override {
    write_due_ = TransferDeadline();
    const bool is_open = stream_->Write(Serialize(message));
    write_due_ = kNever;
    return is_open;
  }

  absl::Status Reply(const Message& response) override {
    const auto bytes = static_cast<int64_t>(response.ByteSizeLong());
    if (bytes > max_message_bytes_) {
      return Error(Reason::kLimitExceeded, "the reply has {} bytes, over gRPC's limit of {}", bytes,
                   max_message_bytes_);
    }
    RETURN_IF_ERROR(ExpectReply(bytes));
    stream_->WriteLast(Serialize(response), {});  // It leaves together with the status.
    return absl::OkStatus();
  }

 private:
  absl::Status Admit(Admission admission) {
    access::Credentials credentials{Metadata("authorization")};
    const auto known = policy_.credentials();
    if (known->authenticator.needs_certificate() && peer_ != "unix") {
      credentials.certificate = CertificateOf(context_);
    }
    absl::StatusOr<std::string> owner = known->authenticator.Identify(credentials);
    if (admission == Admission::kGuarded || admission == Admission::kUpkeep) {
      RETURN_IF_ERROR(owner.status());
    }
    is_stranger_ = !owner.ok();
    owner_ = std::move(owner).value_or("");
    message_room_.emplace(policy_.bytes, owner_);
    if (admission == Admission::kProbe) {
      is_probe_ = true;
      ASSIGN_OR_RETURN(place_, gate_.probes_.Reserve(owner_.empty() ? peer_ : owner_));
      return absl::OkStatus();
    }
    if (is_draining()) return ShuttingDown();
    absl::Status place = TakePlace();
    if (place.ok() || admission != Admission::kUpkeep) return place;
    ASSIGN_OR_RETURN(place_, gate_.upkeep_calls_.Reserve(owner_));
    return absl::OkStatus();
  }

  absl::Status TakePlace() {
    ASSIGN_OR_RETURN(place_,
                     (is_stranger_ ? gate_.strangers_calls_ : gate_.calls_).Reserve(owner_));
    if (is_stranger_) return absl::OkStatus();
    ASSIGN_OR_RETURN(connection_, gate_.connections_.Use(peer_, owner_));
    return absl::OkStatus();
  }

  bool Accept(grpc::ByteBuffer& bytes, Message& message, Reservation& room) {
    const absl::StatusOr<int64_t> size = MeasureRequest(bytes, message, max_message_bytes_);
    read_failure_ = size.ok() ? MakeRoomForRequest(*size, room) : size.status();
    is_under_way_ = true;
    if (read_failure_.ok()) read_failure_ = ParseRequest(bytes, message);
    return read_failure_.ok();
  }

  // A stream that is under way waits for room, since a refusal would lose more than this message.
  absl::Status MakeRoomForRequest(int64_t bytes, Reservation& room) {
    absl::Status status = room.GrowTo(bytes);
    if (status.ok() || !is_under_way_) return status;
    const Interruption patience =
        InterruptionOf(context_, Seconds(policy_.limits.transfer_timeout_seconds));
    for (; !status.ok() && patience.Check().ok(); status = room.GrowTo(bytes)) {
      std::this_thread::sleep_for(Interruption::kPoll);
    }
    return status;
  }

  double transfer_seconds() const {
    return is_probe_ ? kProbeTransferSeconds : policy_.limits.transfer_timeout_seconds;
  }

  Clock::time_point TransferDeadline() const { return access::SecondsFromNow(transfer_seconds()); }

  // This also ends a read or a write that is blocked.
  void End(grpc_status_code code, const std::string& message) {
    grpc_call_cancel_with_status(context_.c_call(), code, message.c_str(), nullptr);
  }

  Gate& gate_;
  access::Policy& policy_;
  grpc::ServerContext& context_;
  Stream* stream_ = nullptr;
  const std::string peer_;
  const int max_message_bytes_;
  std::string owner_;
  bool is_stranger_ = false;  // It has no valid credentials, and its method needs none.
  bool is_under_way_ = false;
  absl::Status read_failure_;
  std::unique_ptr<Reservation> place_;
  std::optional<Reservation> message_room_;  // Once the owner is known.
  Ticket connection_;

  std::atomic<Clock::time_point> read_due_ = kNever, write_due_ = kNever, idle_since_ = kNever;
  std::atomic<int> open_requests_ = 0;
  std::atomic<bool> is_probe_ = false;
};

// The call lives on while gRPC sends the last of its reply, which is after the method has returned.
class Gate::Handler final : public grpc::internal::MethodHandler {
 public:
  Handler(Gate& gate, const Service& service, Method method)
      : gate_(gate),
        path_(fmt::format("/{}/{}", service.name, method.name)),
        method_(std::move(method)),
        max_message_bytes_(service.is_inference ? gate.policy_.limits.max_inference_bytes()
                                                : wire::kMaxMessageBytes) {}

  const char* path() const { return path_.c_str(); }

  void RunHandler(const HandlerParameter& parameter) override {
    Call call(gate_, static_cast<grpc::ServerContext&>(*parameter.server_context),
              max_message_bytes_);
    grpc::internal::TemplatedBidiStreamingHandler<Stream, false>([&](grpc::ServerContext*,
                                                                     Stream* stream) {
      return wire::ToGrpc(call.Serve(method_, *stream));
    }).RunHandler(parameter);
  }

 private:
  Gate& gate_;
  const std::string path_;
  const Method method_;
  const int max_message_bytes_;
};

// On the wire every method is a stream both ways, and only for such does gRPC wait to be asked for
// the request.
class Gate::GuardedService final : public grpc::Service {
 public:
  GuardedService(Gate& gate, const rpc::Service& service) {
    for (const Method& method : service.methods) {
      auto* handler = new Handler(gate, service, method);
      AddMethod(new grpc::internal::RpcServiceMethod(
          handler->path(), grpc::internal::RpcMethod::BIDI_STREAMING, handler));
    }
  }
};

Gate::Gate(access::Policy& policy, access::Connections& connections)
    : policy_(policy),
      connections_(connections),
      calls_(policy.limits.max_calls, "running calls and open streams", "--max-calls"),
      strangers_calls_(kMaxStrangersCalls, "health watches without credentials",
                       "it by sending credentials"),
      upkeep_calls_(kMaxUpkeepCalls, "renewals and deletions beyond its calls", "--max-calls"),
      probes_(kMaxProbes, "probes", "it by ending the probes that are open") {}

std::unique_ptr<grpc::Service> Gate::Guard(const Service& service) {
  return std::make_unique<GuardedService>(*this, service);
}

void Gate::Sweep() {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  for (Call* call : running_) call->EndIfOverdue(now);
}

bool Gate::is_busy() const {
  const std::lock_guard lock(mutex_);
  return !running_.empty();
}

}  // namespace opserve::rpc
