#include "server/http/server.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <spdlog/spdlog.h>
#include <utf8_validity.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "server/http/compression.h"

// The library's 5 would make a crowd of new callers wait for TCP to retry.
#define CPPHTTPLIB_LISTEN_BACKLOG SOMAXCONN
// How often each idle connection wakes to see whether the server has stopped.
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 250'000
#define CPPHTTPLIB_RECV_BUFSIZ (size_t{64} << 10)
// A gateway's tokens and cookies can outgrow the library's 8 KiB.
#define CPPHTTPLIB_HEADER_MAX_LENGTH 32768
#include <httplib.h>

namespace opserve::http {
namespace {

using Clock = std::chrono::steady_clock;
using Routing = httplib::Server::HandlerResponse;

constexpr std::chrono::minutes kIdleTimeout(10);
constexpr std::chrono::seconds kStallTimeout(30);

// The library's own pool can leave a new connection waiting behind those that are kept alive.
class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> serve) override {
    const std::lock_guard lock(mutex_);
    if (count_ == Server::kMaxConnections) return false;
    try {
      std::thread([this, serve = std::move(serve)] {
        try {
          serve();
        } catch (const std::bad_alloc&) {
          spdlog::error("an HTTP connection ran out of memory");
        }
        const std::lock_guard lock(mutex_);
        if (--count_ == 0) none_left_.notify_one();
      }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    ++count_;
    return true;
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    none_left_.wait(lock, [this] { return count_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable none_left_;
  int count_ = 0;
};

// The library decides from a request's headers to parse forms, to cut ranges and to compress
// replies, and has no switches for these. It lends out as const a request that is not.
httplib::Request& Editable(const httplib::Request& request) {
  return const_cast<httplib::Request&>(request);
}

void TreatBodyAsBytes(httplib::Request& request) {
  request.headers.erase("Content-Type");
  request.ranges.clear();
  // The library knows encodings only in lower case, and "identity" not at all.
  const std::string encoding = absl::AsciiStrToLower(request.get_header_value("Content-Encoding"));
  request.headers.erase("Content-Encoding");
  if (!encoding.empty() && encoding != "identity") request.set_header("Content-Encoding", encoding);
  // Otherwise the connection's next request is discarded as this one's body.
  if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding")) {
    request.set_header("Content-Length", "0");
  }
}

void Send(Response response, const httplib::Request& request, httplib::Response& reply) {
  const std::optional<Encoding> encoding =
      PreferredEncoding(request.get_header_value("Accept-Encoding"));
  Editable(request).headers.erase("Accept-Encoding");
  if (encoding && response.may_compress) {
    response.body = Compress(response.body, *encoding);
    response.headers["Content-Encoding"] = NameOf(*encoding);
  }
  reply.status = response.status;
  for (const auto& [name, value] : response.headers) reply.set_header(name, value);
  reply.set_content(std::move(response.body), response.content_type);
}

// For what the library refuses by itself. It gives no cause, only a status.
Response LibraryRefusal(int status) {
  if (status != 400) return ErrorResponse(status, httplib::status_message(status));
  return ErrorResponse(
      400, fmt::format("the request is not plain HTTP/1, has a malformed header, or has more than "
                       "{} headers or one over {} bytes",
                       CPPHTTPLIB_HEADER_MAX_COUNT, CPPHTTPLIB_HEADER_MAX_LENGTH));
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

}  // namespace

class Server::Impl {
 public:
  Impl(int64_t max_body_bytes, Handler handler)
      : max_body_bytes_(max_body_bytes),
        max_held_bytes_(std::max(4 * max_body_bytes, int64_t{1} << 30)),
        handler_(std::move(handler)) {
    server_.new_task_queue = [] { return new ThreadPerConnection; };
    // With the default, SO_REUSEPORT, a second server silently shares the port.
    server_.set_socket_options([](socket_t socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    server_.set_tcp_nodelay(true);
    server_.set_keep_alive_max_count(INT32_MAX);
    server_.set_keep_alive_timeout(kIdleTimeout);
    server_.set_read_timeout(kStallTimeout);
    server_.set_write_timeout(kStallTimeout);
    // Receive has the limit. The library then discards the rest of a refused body, where closing
    // the connection would keep a caller that is still sending from reading the refusal.
    server_.set_payload_max_length(SIZE_MAX);
    Route();
  }

  absl::Status Listen(const std::string& host, int port) {
    if (!server_.bind_to_port(host, port)) {
      return absl::UnavailableError("the port is taken, or this process may not listen there");
    }
    acceptor_ = std::jthread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
    return absl::OkStatus();
  }

  void Stop(std::chrono::milliseconds grace) {
    if (abandon_at_.load() != Clock::time_point::max()) return;
    abandon_at_ = Clock::now() + grace;
    server_.stop();
  }

 private:
  void Route() {
    server_.set_pre_routing_handler([this](const auto& request, httplib::Response& reply) {
      TreatBodyAsBytes(Editable(request));
      if (request.method == "POST") return Routing::Unhandled;
      Send(Answer(request, ""), request, reply);
      return Routing::Handled;
    });
    server_.Post(R"([\s\S]*)", [this](const httplib::Request& request, httplib::Response& reply,
                                      const httplib::ContentReader& reader) {
      Send(Receive(request, reader), request, reply);
    });
    server_.set_exception_handler([](const auto& request, auto& reply, const auto& exception) {
      Send(ExceptionResponse(exception), request, reply);
    });
    server_.set_error_handler([](const httplib::Request& request, httplib::Response& reply) {
      if (!reply.body.empty()) return Routing::Unhandled;
      Send(LibraryRefusal(reply.status), request, reply);
      return Routing::Handled;
    });
  }

  Response Receive(const httplib::Request& request, const httplib::ContentReader& reader) {
    const auto too_large = [this] {
      return ErrorResponse(
          413,
          fmt::format("the body is over the limit of {} bytes, which --http-max-input-size sets",
                      max_body_bytes_));
    };
    const size_t announced = request.get_header_value_u64("Content-Length");
    if (std::cmp_greater(announced, max_body_bytes_)) return too_large();

    std::string body;
    body.reserve(announced);
    int64_t received = 0;
    const absl::Cleanup release = [&] { held_bytes_ -= received; };
    std::optional<Response> refusal;
    const bool is_whole = reader([&](const char* bytes, size_t count) {
      received += count;
      held_bytes_ += count;
      if (held_bytes_ > max_held_bytes_) {
        refusal = ErrorResponse(503, fmt::format("the bodies of running requests take up all of "
                                                 "their {} bytes; try again",
                                                 max_held_bytes_));
      }
      if (received > max_body_bytes_) refusal = too_large();
      if (!refusal) body.append(bytes, count);
      return !refusal;
    });
    if (refusal) return *std::move(refusal);
    if (is_whole) return Answer(request, std::move(body));
    const std::string encoding = request.get_header_value("Content-Encoding");
    if (encoding.empty()) return ErrorResponse(400, "the body is cut short or malformed");
    if (encoding == "gzip" || encoding == "deflate") {
      return ErrorResponse(400, fmt::format("the body is not whole, valid {} data", encoding));
    }
    return ErrorResponse(
        415, fmt::format("Content-Encoding may be gzip or deflate, got {:?}", encoding));
  }

  Response Answer(const httplib::Request& request, std::string body) const {
    if (!utf8_range::IsStructurallyValid(request.path)) {
      return ErrorResponse(400, "the path is not valid UTF-8");
    }
    return handler_({
        .method = request.method == "HEAD" ? "GET" : std::string_view(request.method),
        .path = request.path,
        .body = std::move(body),
        .header = [&](const std::string& name) { return request.get_header_value(name); },
        .is_abandoned =
            [&] { return Clock::now() >= abandon_at_.load() || request.is_connection_closed(); },
    });
  }

  const int64_t max_body_bytes_, max_held_bytes_;
  const Handler handler_;
  std::atomic<int64_t> held_bytes_ = 0;
  std::atomic<Clock::time_point> abandon_at_ = Clock::time_point::max();
  httplib::Server server_;
  std::jthread acceptor_;  // Last, since it uses the rest. It ends after every connection.
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& host, int port,
                                                      int64_t max_body_bytes, Handler handler) {
  auto impl = std::make_unique<Impl>(max_body_bytes, std::move(handler));
  RETURN_IF_ERROR(impl->Listen(host, port));
  return std::unique_ptr<Server>(new Server(std::move(impl)));
}

Server::Server(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Server::~Server() { Stop({}); }

void Server::Stop(std::chrono::milliseconds grace) { impl_->Stop(grace); }

}  // namespace opserve::http
