#include "server/transport/http/connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <spdlog/spdlog.h>
#include <utf8_validity.h>

#include "server/transport/http/compression.h"
#include "server/transport/http/request_head.h"
#include "server/transport/http/socket.h"

#define CPPHTTPLIB_RECV_BUFSIZ (size_t{64} << 10)
#define CPPHTTPLIB_HEADER_MAX_LENGTH opserve::http::kMaxRewrittenLineBytes
#include <httplib.h>

namespace opserve::http {
namespace {

using access::Clock;
using Routing = httplib::Server::HandlerResponse;

// The library decides from a request's headers to parse forms and to compress
// replies, and has no switches for these. It lends out as const a request that is not.
httplib::Request& Editable(const httplib::Request& request) {
  return const_cast<httplib::Request&>(request);
}

void TreatBodyAsBytes(httplib::Request& request) {
  request.headers.erase("Content-Type");
  // The library knows encodings only in lower case, and "identity" not at all.
  const std::string encoding = absl::AsciiStrToLower(request.get_header_value("Content-Encoding"));
  request.headers.erase("Content-Encoding");
  if (!encoding.empty() && encoding != "identity") request.set_header("Content-Encoding", encoding);
  // Otherwise the connection's next request is discarded as this one's body.
  if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding")) {
    request.set_header("Content-Length", "0");
  }
}

// The library would take a body in any other coding to last until the connection ends.
std::optional<Response> CheckTransferEncoding(const httplib::Request& request) {
  const size_t count = request.get_header_value_count("Transfer-Encoding");
  const std::string coding = request.get_header_value("Transfer-Encoding");
  if (count == 0 || (count == 1 && absl::EqualsIgnoreCase(coding, "chunked"))) return std::nullopt;
  return ErrorResponse(501, fmt::format("Transfer-Encoding may be only chunked, got {:?}", coding));
}

void Send(Response response, const httplib::Request& request, httplib::Response& reply) {
  Editable(request).headers.erase("Accept-Encoding");
  reply.status = response.status;
  for (const auto& [name, value] : response.headers) reply.set_header(name, value);
  // The library copies a plain content, to write it together with the headers.
  if (response.body.size() < Body::kPieceBytes) {
    reply.set_content(response.body.Join(), response.content_type);
    return;
  }
  const auto body = std::make_shared<const Body>(std::move(response.body));
  reply.set_content_provider(
      body->size(), response.content_type, [body](size_t, size_t, httplib::DataSink& sink) {
        return std::ranges::all_of(body->Pieces(), [&](std::string_view piece) {
          return sink.write(piece.data(), piece.size());
        });
      });
}

// If a compressed copy does not fit, the response goes as it is.
void CompressIfAsked(const httplib::Request& request, Response& response, Account& account) {
  if (!response.may_compress) return;
  const std::optional<Encoding> encoding =
      PreferredEncoding(request.get_header_value("Accept-Encoding"));
  if (!encoding || !IsWorthCompressing(response.body)) return;
  absl::StatusOr<Body> packed = Compress(response.body, *encoding, account);
  if (!packed.ok()) return;
  response.body = *std::move(packed);
  response.headers["Content-Encoding"] = NameOf(*encoding);
}

absl::Status AppendToBody(std::string_view bytes, std::string& body, Account& account) {
  RETURN_IF_ERROR(account.Charge(std::ssize(bytes)));
  // A body that is chunked or compressed outgrows its buffer, and is then there twice for a moment.
  Device::Reservation copy(account.host());
  if (body.size() + bytes.size() > body.capacity() &&
      std::ssize(body) > access::Policy::kSmallMessageBytes) {
    RETURN_IF_ERROR(copy.GrowTo(std::ssize(body)));
  }
  body += bytes;
  return absl::OkStatus();
}

// For what the library refuses by itself. It gives no cause, only a status.
Response LibraryRefusal(int status) {
  if (status != 400) return ErrorResponse(status, httplib::status_message(status));
  return ErrorResponse(
      400, fmt::format("the request is not plain HTTP/1, has a malformed header, or has more than "
                       "{} headers, one over {} bytes, or {} bytes of them",
                       CPPHTTPLIB_HEADER_MAX_COUNT, kMaxHeaderLineBytes, access::kMaxHeaderBytes));
}

Response ExceptionResponse(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const std::bad_alloc&) {
    return ErrorResponse(503, "the server ran out of memory");
  } catch (const std::exception& error) {
    spdlog::error("an HTTP request failed: {:?}", error.what());
    return ErrorResponse(500, error.what());
  }
}

bool IsProbe(const httplib::Request& request) {
  return (request.method == "GET" || request.method == "HEAD") && IsHealthPath(request.path);
}

Response Refusal(const absl::Status& status) {
  if (!HasReason(status, Reason::kUnauthenticated)) return ErrorResponse(503, status.message());
  Response response = ErrorResponse(401, status.message());
  response.headers["WWW-Authenticate"] = "Bearer";
  return response;
}

// Null without TLS.
std::shared_ptr<SSL_CTX> TlsContextOf(const access::Policy& policy) {
  const auto credentials = policy.credentials();
  return credentials->tls ? credentials->tls->context : nullptr;
}

// The socket as the library wants it, with a limit on what may be read, and each head rewritten.
class MeteredStream final : public httplib::Stream {
 public:
  explicit MeteredStream(Socket& socket) : socket_(socket) {}

  // No more than a head is read of it until it is let in.
  void BeginRequest() {
    head_ = {};
    Allow(access::kMaxHeaderBytes);
  }
  void Allow(int64_t bytes) { allowed_bytes_ = bytes; }

  ssize_t read(char* bytes, size_t count) override {
    while (unread_.empty()) {
      if (head_.is_done()) return ReadAllowed({bytes, count});
      if (!ReadLineOfHead()) return -1;
    }
    count = unread_.copy(bytes, count);
    unread_.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }
  ssize_t write(const char* bytes, size_t count) override { return socket_.Write({bytes, count}); }
  socket_t socket() const override { return socket_.descriptor(); }

  // Reads and writes do their own waiting, and only the library's client needs the rest.
  bool is_readable() const override { return true; }
  bool wait_readable() const override { return true; }
  bool wait_writable() const override { return true; }
  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  time_t duration() const override { return 0; }

 private:
  ssize_t ReadAllowed(std::span<char> bytes) {
    if (allowed_bytes_ <= 0) return -1;
    const ssize_t received = socket_.Read(bytes);
    allowed_bytes_ -= std::max<ssize_t>(received, 0);
    return received;
  }

  bool ReadLineOfHead() {
    std::string line;
    while (!line.ends_with('\n')) {
      char next = 0;
      if (ReadAllowed({&next, 1}) != 1) return false;
      line += next;
    }
    std::optional<std::string> rewritten = head_.Rewrite(line);
    if (!rewritten) return false;
    line_ = *std::move(rewritten);
    unread_ = line_;
    return true;
  }

  Socket& socket_;
  int64_t allowed_bytes_ = 0;
  HeadRewriter head_;
  std::string line_;
  std::string_view unread_;  // Of `line_`.
};

// What a request holds from when it is let in until its reply is sent.
struct Admitted {
  Admitted(Site& site, const std::string& owner, std::shared_ptr<void> connection)
      : site(site), owner(owner), connection(std::move(connection)) {
    ++site.running_requests;
  }
  ~Admitted() { --site.running_requests; }

  Site& site;
  const std::string owner;
  const std::shared_ptr<void> connection;
  absl::Status may_do_all;
};

class Connection final : private httplib::Server {
 public:
  Connection(Site& site, int socket, const std::string& peer)
      : site_(site), peer_(peer), socket_(socket, TlsContextOf(site.policy).get()) {
    set_keep_alive_max_count(INT32_MAX);
    set_keep_alive_timeout(access::kIdleConnectionTimeout);
    set_payload_max_length(SIZE_MAX);  // Receive has the limit.
    svr_sock_ = socket;  // Without one, the library takes itself to be stopping, and cuts replies.
    Route();
  }

  void Serve() {
    socket_.set_deadline(Clock::now() + access::kHandshakeTimeout);
    if (socket_.Handshake()) {
      certificate_ = socket_.PeerCertificate();
      const double max_age = site_.policy.limits.max_connection_age_seconds;
      const auto retirement =
          max_age > 0 ? access::SecondsFromNow(max_age) : Clock::time_point::max();
      // Only a reply ends an old connection: closing an idle one could cross a request on its way.
      while (!is_ending_) {
        socket_.set_deadline(Clock::now() + access::kIdleConnectionTimeout);
        if (!socket_.AwaitRequest()) return;
        ServeRequest(/*is_last=*/!site_.keeps_alive || Clock::now() >= retirement);
      }
    }
    socket_.Linger();
  }

 private:
  void StartTransfer() {
    socket_.set_deadline(access::SecondsFromNow(site_.policy.limits.transfer_timeout_seconds));
  }

  void ServeRequest(bool is_last) {
    StartTransfer();
    stream_.BeginRequest();
    is_ending_ = is_last;
    if (!process_request(stream_, "", 0, "", 0, is_last, is_ending_, nullptr)) is_ending_ = true;
    account_.reset();
    admitted_.reset();
  }

  void Route() {
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& reply) {
      TreatBodyAsBytes(Editable(request));
      if (const absl::Status status = Admit(request); !status.ok()) {
        Send(Refusal(status), request, reply);
        return Routing::Handled;
      }
      if (const std::optional<Response> refusal = CheckTransferEncoding(request)) {
        Send(*refusal, request, reply);
        return Routing::Handled;
      }
      const std::string owner = admitted_ ? admitted_->owner : "";
      account_.emplace(site_.policy.bytes, site_.policy.limits.max_bytes_in_flight,
                       site_.policy.host, owner, owner.empty() ? peer_ : "");
      path_ = request.path;
      if (request.method != "POST") {
        Send(Answer(request, ""), request, reply);
        return Routing::Handled;
      }
      // Only a route gets to read a body, and only a slow regular expression would match all paths.
      Editable(request).path = "/body";
      return Routing::Unhandled;
    });
    Post("/:any", [this](const httplib::Request& request, httplib::Response& reply,
                         const httplib::ContentReader& reader) {
      Send(Receive(request, reader), request, reply);
    });
    set_exception_handler([](const auto& request, auto& reply, const auto& exception) {
      Send(ExceptionResponse(exception), request, reply);
    });
    set_error_handler([this](const httplib::Request& request, httplib::Response& reply) {
      // The library tells the caller that an error ends the connection, but would read on.
      is_ending_ = true;
      stream_.Allow(0);
      if (reply.has_header("Content-Type")) return Routing::Unhandled;
      Send(LibraryRefusal(reply.status), request, reply);
      return Routing::Handled;
    });
    set_post_routing_handler([this](const auto&, auto&) { StartTransfer(); });
  }

  absl::Status Admit(const httplib::Request& request) {
    if (IsProbe(request)) return absl::OkStatus();
    const std::string authorization = request.get_header_value("Authorization");
    const auto credentials = site_.policy.credentials();
    ASSIGN_OR_RETURN(const std::string owner,
                     credentials->authenticator.Identify({authorization, certificate_}));
    ASSIGN_OR_RETURN(std::shared_ptr<void> connection, site_.connections.Use(peer_, owner));
    admitted_.emplace(site_, owner, std::move(connection)).may_do_all =
        credentials->authenticator.CheckMayDoAll(owner);
    stream_.Allow(INT64_MAX);
    return absl::OkStatus();
  }

  Response Receive(const httplib::Request& request, const httplib::ContentReader& reader) {
    const auto too_large = [this] {
      return ErrorResponse(
          413,
          fmt::format("the body is over the limit of {} bytes, which --http-max-input-size sets",
                      site_.max_body_bytes));
    };
    const size_t announced = request.get_header_value_u64("Content-Length");
    if (std::cmp_greater(announced, site_.max_body_bytes)) return too_large();

    std::string body;
    body.reserve(announced);  // Pages cost nothing until they are written.
    std::optional<Response> refusal;
    const bool is_whole = reader([&](const char* bytes, size_t count) {
      const auto size = static_cast<int64_t>(body.size() + count);
      if (size > site_.max_body_bytes) {
        refusal = too_large();
      } else if (const absl::Status reserved = AppendToBody({bytes, count}, body, *account_);
                 !reserved.ok()) {
        refusal = Refusal(reserved);
      }
      return !refusal;
    });
    if (refusal) return *std::move(refusal);
    if (is_whole) return Answer(request, std::move(body));
    if (socket_.has_timed_out()) {
      return ErrorResponse(408, fmt::format("the body stalled, or took over the {} s of "
                                            "--transfer-timeout",
                                            site_.policy.limits.transfer_timeout_seconds));
    }
    const std::string encoding = request.get_header_value("Content-Encoding");
    if (encoding.empty()) return ErrorResponse(400, "the body is cut short or malformed");
    if (encoding == "gzip" || encoding == "deflate") {
      return ErrorResponse(400, fmt::format("the body is not whole, valid {} data", encoding));
    }
    return ErrorResponse(
        415, fmt::format("Content-Encoding may be gzip or deflate, got {:?}", encoding));
  }

  Response Answer(const httplib::Request& request, std::string body) {
    if (!utf8_range::IsStructurallyValid(path_)) {
      return ErrorResponse(400, "the path is not valid UTF-8");
    }
    Response response = site_.handler({
        .method = request.method == "HEAD" ? "GET" : std::string_view(request.method),
        .path = path_,
        .body = std::move(body),
        .header = [&](const std::string& name) { return request.get_header_value(name); },
        .is_abandoned = [this] { return socket_.HasHungUp(); },
        .owner = admitted_ ? std::string_view(admitted_->owner) : "",
        .peer = peer_,
        .account = *account_,
        .may_do_all = admitted_ ? admitted_->may_do_all : absl::OkStatus(),
    });
    CompressIfAsked(request, response, *account_);
    const absl::Status reserved =
        account_->Settle(response.body.text_bytes(), response.body.tensor_bytes());
    if (!reserved.ok()) return Refusal(access::ReplyDropped(reserved));
    return response;
  }

  Site& site_;
  const std::string peer_;
  Socket socket_;
  MeteredStream stream_{socket_};
  std::string certificate_, path_;
  std::optional<Admitted> admitted_;  // Empty for a probe.
  std::optional<Account> account_;
  bool is_ending_ = false;
};

}  // namespace

void ServeConnection(Site& site, int socket, const std::string& peer) {
  Connection(site, socket, peer).Serve();
}

}  // namespace opserve::http
