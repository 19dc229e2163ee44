#include "server/transport/grpc/endpoint.h"

#include <absl/cleanup/cleanup.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "server/transport/grpc/handoff.h"

namespace opserve::transport {
namespace {

using enum Socket::Outcome;
using grpc_event_engine::experimental::MutableSlice;
using Address = grpc_event_engine::experimental::EventEngine::ResolvedAddress;
using Callback = absl::AnyInvocable<void(absl::Status)>;

constexpr size_t kBlockBytes = 128 << 10;
// After these, the other connections are served.
constexpr int kMaxBlocksPerRead = 8;

void Finish(Callback& done, Socket::Outcome outcome) {
  HandToGrpc();
  done(outcome == kDone ? absl::OkStatus() : absl::UnavailableError("the connection is closed"));
}

Address AddressOf(const Socket& socket, decltype(&getpeername) get_name) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  if (get_name(socket.descriptor(), address, &length) != 0) return {};
  return {address, length};
}

// What outlives the endpoint, until its last read and write have been answered.
struct Connection : std::enable_shared_from_this<Connection> {
  Socket::Outcome Receive(SliceBuffer& for_grpc) const {
    Socket::Outcome outcome = kDone;
    for (int i = 0; i < kMaxBlocksPerRead; ++i) {
      MutableSlice block = MutableSlice::CreateUninitialized(kBlockBytes);
      std::span bytes(block.data(), block.size());
      outcome = socket->ReceiveAvailable(bytes);
      if (outcome != kDone) break;
      filter->Receive(Slice(std::move(block)), bytes.size(), for_grpc);
      if (bytes.size() < kBlockBytes) break;
    }
    if (for_grpc.Length() == 0) return outcome == kDone ? kAwaitsInput : outcome;
    if (outcome == kFailed) socket->Shutdown();  // The next read reports it.
    return kDone;
  }

  void ReadLater(Socket::Outcome last, SliceBuffer* buffer, Callback done) {
    Retry(*pollers.reads, *socket, last,
          [self = shared_from_this(), buffer, done = std::move(done)]() mutable {
            const Socket::Outcome outcome = self->Receive(*buffer);
            if (outcome == kFailed) self->Close();
            if (outcome == kDone || outcome == kFailed) return Finish(done, outcome);
            self->ReadLater(outcome, buffer, std::move(done));
          });
  }

  void WriteLater(Socket::Outcome last, SliceBuffer* data, Callback done) {
    Retry(*pollers.writes, *socket, last,
          [self = shared_from_this(), data, done = std::move(done)]() mutable {
            const Socket::Outcome outcome = self->socket->SendAll(*data);
            if (outcome == kDone || outcome == kFailed) return Finish(done, outcome);
            self->WriteLater(outcome, data, std::move(done));
          });
  }

  void Close() const {
    socket->Shutdown();
    filter->Close();
  }

  std::shared_ptr<Socket> socket;
  std::unique_ptr<FrameFilter> filter;
  Pollers pollers;
};

class FilteredEndpoint final : public Endpoint {
 public:
  explicit FilteredEndpoint(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)),
        peer_(AddressOf(*connection_->socket, getpeername)),
        local_(AddressOf(*connection_->socket, getsockname)) {
    HandToGrpc();
  }

  ~FilteredEndpoint() override {
    TakeFromGrpc();
    connection_->Close();
  }

  // It goes through the poller even if input is there, or a fast sender would keep this thread.
  bool Read(Callback on_read, SliceBuffer* buffer, ReadArgs) override {
    TakeFromGrpc();
    const absl::Cleanup hand_back = HandToGrpc;
    const bool has_input = connection_->socket->has_buffered_input();
    connection_->ReadLater(has_input ? kDone : kAwaitsInput, buffer, std::move(on_read));
    return false;
  }

  bool Write(Callback on_writable, SliceBuffer* data, WriteArgs) override {
    TakeFromGrpc();
    const absl::Cleanup hand_back = HandToGrpc;
    connection_->filter->Send(*data);
    const Socket::Outcome outcome = connection_->socket->SendAll(*data);
    if (outcome != kDone) connection_->WriteLater(outcome, data, std::move(on_writable));
    return outcome == kDone;
  }

  const Address& GetPeerAddress() const override { return peer_; }
  const Address& GetLocalAddress() const override { return local_; }
  std::shared_ptr<TelemetryInfo> GetTelemetryInfo() const override { return nullptr; }

 private:
  const std::shared_ptr<Connection> connection_;
  const Address peer_, local_;
};

}  // namespace

void Retry(Poller& poller, Socket& socket, Socket::Outcome outcome, Poller::Task task) {
  if (outcome == kFailed) socket.Shutdown();
  uint32_t events = 0;
  if (outcome != kAwaitsOutput) events |= EPOLLIN;
  if (outcome != kAwaitsInput) events |= EPOLLOUT;
  poller.Await(socket.descriptor(), events, std::move(task));
}

std::unique_ptr<Endpoint> CreateEndpoint(std::shared_ptr<Socket> socket,
                                         std::unique_ptr<FrameFilter> filter, Pollers pollers) {
  auto connection = std::make_shared<Connection>();
  connection->socket = std::move(socket);
  connection->filter = std::move(filter);
  connection->pollers = std::move(pollers);
  return std::make_unique<FilteredEndpoint>(std::move(connection));
}

}  // namespace opserve::transport
