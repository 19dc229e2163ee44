#include "server/transport/grpc/admission.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/method_handler.h>
#include <spdlog/spdlog.h>

#include <optional>

#include "kernels/core/shape.h"
#include "proto/wire/convert.h"
#include "proto/wire/status.h"
#include "server/access/port.h"
#include "server/errors/errors.h"
#include "server/transport/grpc/handoff.h"
#include "server/transport/grpc/raw_request.h"
#include "server/transport/grpc/request_context.h"

namespace opserve::rpc {
namespace {

using access::Clock;
using Patience = MessageBudget::Patience;
using Reservation = Quota::Reservation;
using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

constexpr Clock::time_point kNever = Clock::time_point::max();
// These three must leave some of the threads that the listener has beyond --max-calls.
constexpr int kMaxUnauthenticatedCalls = 32, kMaxUpkeepCalls = 128, kMaxProbes = 512;
constexpr double kProbeTransferSeconds = 5;
// Ending a stream can take with it replies that the client has yet to read.
constexpr std::chrono::milliseconds kIdleBeforeEnding(250);

// Null if the stream has been closed already.
std::shared_ptr<transport::InboundStream> ClaimStream(transport::StreamTable& streams,
                                                      const grpc::ServerContext& context) {
  constexpr std::string_view kKey = transport::StreamTable::kHeader;
  const auto [first, end] = context.client_metadata().equal_range({kKey.data(), kKey.size()});
  if (first == end) return nullptr;
  const grpc::string_ref value = std::prev(end)->second;
  transport::StreamTable::Tag tag = 0;
  return absl::SimpleHexAtoi({value.data(), value.size()}, &tag) ? streams.Take(tag) : nullptr;
}

grpc::ByteBuffer Serialize(const Exchange::Message& message) {
  grpc::ByteBuffer bytes;
  bool is_owned = false;
  if (!grpc::SerializationTraits<Exchange::Message>::Serialize(message, &bytes, &is_owned).ok()) {
    throw std::length_error("a reply cannot be serialized");
  }
  transport::HandToGrpc();
  return bytes;
}

// Two that are could end up waiting for each other.
bool IsCounted(const Reservation& reservation) {
  return reservation.amount() > access::Policy::kSmallMessageBytes;
}

// Requests that wait keep their owner's quota full, so one that is under way may borrow as much
// again as it has.
int64_t CreditFor(int64_t bytes) { return bytes / 2; }

absl::Status Cancelled() { return Error(Reason::kCancelled, "the call was cancelled"); }

absl::Status ShuttingDown() { return Error(Reason::kShuttingDown, "the server is shutting down"); }

}  // namespace

class AdmissionControl::Call final : public Exchange {
 public:
  Call(AdmissionControl& admission, grpc::ServerContext& context,
       std::shared_ptr<transport::InboundStream> inbound, bool is_inference)
      : admission_(admission),
        policy_(admission.policy_),
        context_(context),
        inbound_(std::move(inbound)),
        is_inference_(is_inference),
        max_message_bytes_(is_inference ? policy_.limits.max_inference_bytes()
                                        : wire::kMaxMessageBytes),
        caller_{.peer = inbound_->peer().name} {
    const std::lock_guard lock(admission_.mutex_);
    admission_.running_.insert(this);
  }

  ~Call() {
    inbound_->SetMeter(nullptr);
    const std::lock_guard lock(admission_.mutex_);
    admission_.running_.erase(this);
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
    spdlog::debug("{} from {} was refused: {}", method.name, caller_.peer, status.message());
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

  RequestContext request_context(Seconds limit) const override {
    RequestContext request_context = RequestContextOf(context_, limit);
    request_context.client = client();
    request_context.owner = caller_.owner;
    return request_context;
  }

  std::string_view Metadata(const char* key) const override {
    const auto found = context_.client_metadata().find(key);
    if (found == context_.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  bool is_draining() const override { return admission_.is_draining_; }

  bool Read(Message& message, Diversion* diversion) override {
    if (is_unauthenticated_) return true;
    message_reservation_->Release();
    read_due_ = TransferDeadline();
    const std::optional<int64_t> length = AwaitLength();
    if (!length) return false;
    message_reservation_.emplace(policy_.bytes, MessageBudget::PayerOf(caller_, *length), client());
    return ReadMessage(*length, message, *message_reservation_, diversion);
  }

  Ticket Await(Message& request) override {
    has_tickets_ = true;
    is_under_way_ = true;
    idle_since_ = Clock::now();
    const std::optional<int64_t> length = AwaitLength();
    if (!length) return nullptr;
    ++open_requests_;
    auto reserved = std::shared_ptr<Reservation>(
        new Reservation(policy_.bytes, MessageBudget::PayerOf(caller_, *length), client()),
        [this](const Reservation* reservation) {
          delete reservation;
          idle_since_ = Clock::now();
          --open_requests_;
        });
    return ReadMessage(*length, request, *reserved) ? reserved : nullptr;
  }

  absl::Status ExpectReplyTo(const Ticket& request, int64_t bytes) override {
    return ForReply(static_cast<Reservation*>(request.get())->GrowTo(bytes, CreditFor(bytes)));
  }

  absl::Status ExpectReply(int64_t bytes) override {
    // A larger one would keep its tensors in memory meanwhile.
    const bool may_wait = bytes <= 2 * wire::kChunkBytes && !IsCounted(*message_reservation_);
    return ForReply(may_wait ? AwaitGrowth(*message_reservation_, bytes, CreditFor(bytes))
                             : message_reservation_->GrowTo(bytes, CreditFor(bytes)));
  }

  bool Write(const Message& message) override {
    const auto bytes = static_cast<int64_t>(message.ByteSizeLong());
    MessageBudget::Copy serialized(admission_.budget_, caller_, bytes);
    absl::Status status;
    if (!has_tickets_) status = AwaitGrowth(*message_reservation_, bytes, /*credit=*/0);
    if (status.ok())
      status = admission_.budget_.Await(serialized, caller_, [this] { return CheckOpen(); });
    if (!status.ok()) {
      End(GRPC_STATUS_RESOURCE_EXHAUSTED, std::string(ForReply(status).message()));
      return false;
    }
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
    // The serialized copy inherits the reservation of `response`, which is freed before anything is
    // sent.
    MessageBudget::Copy serialized(admission_.budget_, caller_, bytes);
    RETURN_IF_ERROR(ForReply(serialized.Reserve()));
    stream_->WriteLast(Serialize(response), {});  // It leaves together with the status.
    return absl::OkStatus();
  }

 private:
  static absl::Status ForReply(const absl::Status& status) {
    return status.ok() ? status : access::ReplyDropped(status);
  }

  const std::string& client() const { return caller_.owner.empty() ? caller_.peer : caller_.owner; }

  absl::StatusOr<std::string> Identify() {
    credentials_ = policy_.credentials();
    access::Credentials shown{Metadata("authorization")};
    if (caller_.peer != access::Port::kUnixPeer) shown.certificate = inbound_->peer().certificate;
    ASSIGN_OR_RETURN(std::string owner, credentials_->authenticator.Identify(shown));
    if (needs_every_right_) RETURN_IF_ERROR(credentials_->authenticator.CheckMayDoAll(owner));
    return owner;
  }

  absl::Status Admit(Admission admission) {
    needs_every_right_ = admission == Admission::kGuarded || admission == Admission::kUpkeep;
    needs_credentials_ = needs_every_right_ || admission == Admission::kInference;
    absl::StatusOr<std::string> owner = Identify();
    if (needs_credentials_) RETURN_IF_ERROR(owner.status());
    is_unauthenticated_ = !owner.ok();
    caller_.owner = std::move(owner).value_or("");
    message_reservation_.emplace(policy_.bytes, caller_.owner);
    if (is_unauthenticated_) {
      inbound_->Discard();
    } else {
      inbound_->SetMeter(admission_.budget_.ReadAheadMeter(caller_));
    }
    if (admission == Admission::kProbe) {
      is_probe_ = true;
      ASSIGN_OR_RETURN(place_, admission_.probes_.Reserve(client()));
      return absl::OkStatus();
    }
    if (is_draining()) return ShuttingDown();
    absl::Status place = TakePlace();
    if (place.ok() || admission != Admission::kUpkeep) return place;
    ASSIGN_OR_RETURN(place_, admission_.upkeep_calls_.Reserve(caller_.owner));
    return absl::OkStatus();
  }

  absl::Status TakePlace() {
    ASSIGN_OR_RETURN(place_,
                     (is_unauthenticated_ ? admission_.unauthenticated_calls_ : admission_.calls_)
                         .Reserve(caller_.owner));
    if (is_unauthenticated_) return absl::OkStatus();
    ASSIGN_OR_RETURN(connection_, admission_.connections_.Use(caller_.peer, caller_.owner));
    return absl::OkStatus();
  }

  // Of the next message. Null at the stream's end, or on failure.
  std::optional<int64_t> AwaitLength() {
    const absl::StatusOr<std::optional<int64_t>> length = inbound_->AwaitLength();
    read_due_ = kNever;
    read_failure_ = length.status();
    if (length.ok() && !*length && !inbound_->is_closed()) {
      // Until gRPC too has seen the end, it would follow the status with a reset.
      grpc::ByteBuffer nothing;
      stream_->Read(&nothing);
    }
    return length.value_or(std::nullopt);
  }

  bool ReadMessage(int64_t length, Message& message, Reservation& reservation,
                   Diversion* diversion = nullptr) {
    read_failure_ = ReserveForRequest(length, reservation);
    if (read_failure_.ok()) read_failure_ = inbound_->Admit();
    grpc::ByteBuffer bytes;
    read_due_ = TransferDeadline();
    const bool has_come = read_failure_.ok() && stream_->Read(&bytes);
    transport::TakeFromGrpc();
    read_due_ = kNever;
    if (has_come) read_failure_ = Parse(bytes, message, reservation, diversion);
    is_under_way_ = true;
    if (!read_failure_.ok()) inbound_->Discard();
    return has_come && read_failure_.ok();
  }

  // All of it is reserved first, so that requests that have partly arrived never wait for each
  // other.
  absl::Status ReserveForRequest(int64_t length, Reservation& reservation) {
    if (length > max_message_bytes_) {
      return Error(Reason::kLimitExceeded,
                   "the request has {} bytes, over the limit of {} ({}); {}", length,
                   FormatBytes(max_message_bytes_), max_message_bytes_,
                   is_inference_ ? "raise --max-bytes-in-flight, or use REST or shared memory"
                                 : "larger tensors travel in chunks");
    }
    return admission_.budget_.Await(
        reservation, length, /*credit=*/0, caller_,
        is_under_way_ ? Patience::kFull : Patience::kWhileOthersMove,
        [this] { return inbound_->is_closed() ? Cancelled() : inbound_->Postpone(); });
  }

  absl::Status Parse(grpc::ByteBuffer& bytes, Message& message, Reservation& reservation,
                     Diversion* diversion) {
    if (needs_credentials_ && credentials_ != policy_.credentials()) {
      RETURN_IF_ERROR(Identify().status());
    }
    ASSIGN_OR_RETURN(const int64_t size, MeasureRequest(bytes, message, max_message_bytes_));
    const bool is_patient = is_under_way_ && !IsCounted(reservation);
    RETURN_IF_ERROR(AwaitGrowth(reservation, size, CreditFor(size),
                                is_patient ? Patience::kFull : Patience::kWhileOthersMove));
    MessageBudget::Copy parsed(admission_.budget_, caller_, BytesForParsing(size));
    RETURN_IF_ERROR(parsed.Reserve());
    return ParseRequest(bytes, message, diversion);
  }

  absl::Status AwaitGrowth(Reservation& reservation, int64_t bytes, int64_t credit,
                           Patience patience = Patience::kWhileOthersMove) {
    return admission_.budget_.Await(reservation, bytes, credit, caller_, patience,
                                    [this] { return CheckOpen(); });
  }

  absl::Status CheckOpen() const { return inbound_->is_closed() ? Cancelled() : absl::OkStatus(); }

  double transfer_seconds() const {
    return is_probe_ ? kProbeTransferSeconds : policy_.limits.transfer_timeout_seconds;
  }

  Clock::time_point TransferDeadline() const { return access::SecondsFromNow(transfer_seconds()); }

  // This also ends a read or a write that is blocked.
  void End(grpc_status_code code, const std::string& message) {
    grpc_call_cancel_with_status(context_.c_call(), code, message.c_str(), nullptr);
    inbound_->Close();
  }

  AdmissionControl& admission_;
  access::Policy& policy_;
  grpc::ServerContext& context_;
  Stream* stream_ = nullptr;
  const std::shared_ptr<transport::InboundStream> inbound_;
  const bool is_inference_;
  const int max_message_bytes_;
  MessageBudget::Caller caller_;
  std::shared_ptr<const access::ServerCredentials> credentials_;  // The last that accepted it.
  bool needs_credentials_ = false, needs_every_right_ = false;
  bool is_unauthenticated_ = false;  // It has no valid credentials, and its method needs none.
  bool is_under_way_ = false;
  absl::Status read_failure_;
  std::unique_ptr<Reservation> place_;
  std::optional<Reservation> message_reservation_;  // Once the owner is known.
  Ticket connection_;

  std::atomic<Clock::time_point> read_due_ = kNever, write_due_ = kNever, idle_since_ = kNever;
  std::atomic<int> open_requests_ = 0;
  std::atomic<bool> is_probe_ = false, has_tickets_ = false;
};

// The call lives on while gRPC sends the last of its reply, which is after the method has returned.
class AdmissionControl::Handler final : public grpc::internal::MethodHandler {
 public:
  Handler(AdmissionControl& admission, const Service& service, Method method)
      : admission_(admission),
        path_(fmt::format("/{}/{}", service.name, method.name)),
        method_(std::move(method)),
        is_inference_(service.is_inference) {}

  const char* path() const { return path_.c_str(); }

  void RunHandler(const HandlerParameter& parameter) override {
    auto& context = static_cast<grpc::ServerContext&>(*parameter.server_context);
    std::optional<Call> call;
    if (auto inbound = ClaimStream(admission_.streams_, context)) {
      call.emplace(admission_, context, std::move(inbound), is_inference_);
    }
    grpc::internal::TemplatedBidiStreamingHandler<Stream, false>([&](grpc::ServerContext*,
                                                                     Stream* stream) {
      return wire::ToGrpc(call ? call->Serve(method_, *stream) : Cancelled());
    }).RunHandler(parameter);
  }

 private:
  AdmissionControl& admission_;
  const std::string path_;
  const Method method_;
  const bool is_inference_;
};

// On the wire every method is a stream both ways, and only for such does gRPC wait to be asked for
// the request.
class AdmissionControl::GuardedService final : public grpc::Service {
 public:
  GuardedService(AdmissionControl& admission, const rpc::Service& service) {
    for (const Method& method : service.methods) {
      auto* handler = new Handler(admission, service, method);
      AddMethod(new grpc::internal::RpcServiceMethod(
          handler->path(), grpc::internal::RpcMethod::BIDI_STREAMING, handler));
    }
  }
};

AdmissionControl::AdmissionControl(access::Policy& policy, access::Connections& connections,
                                   transport::StreamTable& streams)
    : policy_(policy),
      connections_(connections),
      streams_(streams),
      budget_(policy, streams),
      calls_(policy.limits.max_calls, "running calls and open streams", "--max-calls"),
      unauthenticated_calls_(kMaxUnauthenticatedCalls, "health watches without credentials",
                             "it by sending credentials"),
      upkeep_calls_(kMaxUpkeepCalls, "renewals and deletions beyond its calls", "--max-calls"),
      probes_(kMaxProbes, "probes", "it by ending the probes that are open") {}

std::unique_ptr<grpc::Service> AdmissionControl::Guard(const Service& service) {
  return std::make_unique<GuardedService>(*this, service);
}

void AdmissionControl::Sweep() {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  for (Call* call : running_) call->EndIfOverdue(now);
}

bool AdmissionControl::is_busy() const {
  const std::lock_guard lock(mutex_);
  return !running_.empty();
}

}  // namespace opserve::rpc
