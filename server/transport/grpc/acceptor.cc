#include "server/transport/grpc/acceptor.h"

namespace opserve::transport {

using grpc::experimental::PassiveListener;

absl::StatusOr<std::unique_ptr<Acceptor>> Acceptor::Start(std::shared_ptr<StreamTable> streams,
                                                          int max_streams, int threads) {
  Pollers pollers;
  ASSIGN_OR_RETURN(pollers.reads, Poller::Start(threads));
  ASSIGN_OR_RETURN(pollers.writes, Poller::Start(threads));
  return std::unique_ptr<Acceptor>(
      new Acceptor(std::move(streams), max_streams, std::move(pollers)));
}

Acceptor::~Acceptor() {
  pollers_.reads->Stop();
  pollers_.writes->Stop();
}

void Acceptor::Accept(int socket, std::string peer, SSL_CTX* tls, PassiveListener& listener) {
  const auto accepted = std::make_shared<Socket>(socket, tls);
  if (tls == nullptr) return Establish(accepted, {std::move(peer)}, listener);
  {
    const std::lock_guard lock(mutex_);
    handshakes_.push_back({access::Clock::now() + access::kHandshakeTimeout, accepted});
  }
  // Signing takes milliseconds, which the port's one thread cannot spare.
  Retry(*pollers_.reads, *accepted, Socket::Outcome::kAwaitsInput,
        [this, accepted, peer = std::move(peer), &listener] {
          Establish(accepted, {peer}, listener);
        });
}

void Acceptor::Establish(const std::shared_ptr<Socket>& socket, Peer peer,
                         PassiveListener& listener) {
  const Socket::Outcome outcome = socket->Handshake();
  if (outcome == Socket::Outcome::kFailed) return;
  if (outcome != Socket::Outcome::kDone) {
    return Retry(*pollers_.reads, *socket, outcome,
                 [this, socket, peer, &listener] { Establish(socket, peer, listener); });
  }
  peer.certificate = socket->PeerCertificate();
  // A stream that gRPC refuses is followed until the refusal has left.
  auto filter = std::make_unique<FrameFilter>(streams_, std::move(peer), 2 * max_streams_);
  // It fails only once the server has stopped, and the endpoint then closes the socket.
  listener.AcceptConnectedEndpoint(CreateEndpoint(socket, std::move(filter), pollers_))
      .IgnoreError();
}

void Acceptor::Sweep() {
  const access::Clock::time_point now = access::Clock::now();
  const std::lock_guard lock(mutex_);
  for (; !handshakes_.empty() && handshakes_.front().deadline <= now; handshakes_.pop_front()) {
    const std::shared_ptr<Socket> socket = handshakes_.front().socket.lock();
    if (socket != nullptr && !socket->is_established()) socket->Shutdown();
  }
}

}  // namespace opserve::transport
