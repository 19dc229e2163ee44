// Makes gRPC connections of accepted sockets. TLS ends here, and gRPC sees plain HTTP/2.
#pragma once

#include <grpcpp/passive_listener.h>

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "server/transport/grpc/endpoint.h"

namespace opserve::transport {

// Thread-safe. Its end closes the connections that are left.
class Acceptor {
 public:
  // `max_streams` is what gRPC allows on a connection.
  static absl::StatusOr<std::unique_ptr<Acceptor>> Start(std::shared_ptr<StreamTable> streams,
                                                         int max_streams, int threads);
  ~Acceptor();

  // Takes over a socket that does not block. `tls` may be null, and `listener` outlives this.
  void Accept(int socket, std::string peer, SSL_CTX* tls,
              grpc::experimental::PassiveListener& listener);
  // Ends the handshakes that are overdue. To be called a few times a second.
  void Sweep();

 private:
  struct Handshake {
    access::Clock::time_point deadline;
    std::weak_ptr<Socket> socket;
  };

  Acceptor(std::shared_ptr<StreamTable> streams, int max_streams, Pollers pollers)
      : streams_(std::move(streams)), max_streams_(max_streams), pollers_(std::move(pollers)) {}

  void Establish(const std::shared_ptr<Socket>& socket, Peer peer,
                 grpc::experimental::PassiveListener& listener);

  const std::shared_ptr<StreamTable> streams_;
  const int max_streams_;
  const Pollers pollers_;
  std::mutex mutex_;
  std::deque<Handshake> handshakes_;
};

}  // namespace opserve::transport
