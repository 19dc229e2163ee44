// One gRPC connection's bytes, in gRPC's slices. Nothing here blocks.
#pragma once

#include <grpc/event_engine/slice_buffer.h>

#include <span>

#include "server/access/socket.h"

namespace opserve::transport {

using grpc_event_engine::experimental::Slice;
using grpc_event_engine::experimental::SliceBuffer;

// Thread-safe, but two sends may not overlap.
class Socket : public access::Socket {
 public:
  // Takes over a socket that does not block. `tls` may be null.
  Socket(int descriptor, SSL_CTX* tls);

  // As Receive, but it goes on past the end of a TLS record.
  Outcome ReceiveAvailable(std::span<uint8_t>& bytes);
  // Removes from `data` what it has taken. It is done once all has left.
  Outcome SendAll(SliceBuffer& data);

 private:
  Outcome SendPlain(SliceBuffer& data) const;
  Outcome SendEncrypted(SliceBuffer& data);

  Slice unsent_;  // Taken from the data to send, and yet to be encrypted.
};

}  // namespace opserve::transport
