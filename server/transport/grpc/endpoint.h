// A connection as gRPC reads and writes it.
#pragma once

#include <grpc/event_engine/event_engine.h>

#include <memory>

#include "server/transport/grpc/frame_filter.h"
#include "server/transport/grpc/poller.h"
#include "server/transport/grpc/socket.h"

namespace opserve::transport {

using Endpoint = grpc_event_engine::experimental::EventEngine::Endpoint;

// A poller takes one task for each socket, and a read and a write may wait at once.
struct Pollers {
  std::shared_ptr<Poller> reads, writes;
};

// Runs `task` once the socket has what `outcome` awaits. If that is nothing, either will do.
void Retry(Poller& poller, Socket& socket, Socket::Outcome outcome, Poller::Task task);

// The socket's handshake is done.
std::unique_ptr<Endpoint> CreateEndpoint(std::shared_ptr<Socket> socket,
                                         std::unique_ptr<FrameFilter> filter, Pollers pollers);

}  // namespace opserve::transport
