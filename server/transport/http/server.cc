#include "server/transport/http/server.h"

#include <openssl/crypto.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "server/access/port.h"
#include "server/transport/http/connection.h"

namespace opserve::http {

class Server::Impl {
 public:
  Impl(std::unique_ptr<access::Port> open_port, access::Policy& policy, int64_t max_body_bytes,
       Handler handler)
      : site{policy, max_body_bytes, std::move(handler)}, port(std::move(open_port)) {
    port->Accept([this](int socket, const std::string& peer) { StartThread(socket, peer); });
  }

  ~Impl() {
    port.reset();
    site.connections.CloseAll();
    std::unique_lock lock(mutex_);
    none_left_.wait(lock, [this] { return threads_ == 0; });
  }

  Site site;
  std::unique_ptr<access::Port> port;

 private:
  void StartThread(int socket, const std::string& peer) {
    site.connections.Add(socket, peer);
    const std::lock_guard lock(mutex_);
    try {
      std::thread(&Impl::Serve, this, socket, peer).detach();
      ++threads_;
    } catch (const std::system_error&) {
      close(socket);
    }
  }

  void Serve(int socket, const std::string& peer) {
    try {
      ServeConnection(site, socket, peer);
    } catch (const std::bad_alloc&) {
      spdlog::error("an HTTP connection ran out of memory");
    }
    OPENSSL_thread_stop();  // Left to the thread's end, it could cross the library's own at exit.
    const std::lock_guard lock(mutex_);
    if (--threads_ == 0) none_left_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable none_left_;
  int threads_ = 0;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& host, int port,
                                                      access::Policy& policy,
                                                      int64_t max_body_bytes, Handler handler) {
  ASSIGN_OR_RETURN(std::unique_ptr<access::Port> open_port, access::Port::Open(host, port));
  return std::unique_ptr<Server>(new Server(
      std::make_unique<Impl>(std::move(open_port), policy, max_body_bytes, std::move(handler))));
}

Server::Server(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Server::~Server() = default;

void Server::StopKeepingAlive() { impl_->site.keeps_alive = false; }

void Server::ClosePort() { impl_->port.reset(); }

bool Server::is_busy() const { return impl_->site.running_requests > 0; }

}  // namespace opserve::http
