// Follows one connection's HTTP/2 frames on their way to and from gRPC, and keeps an InboundStream
// for each open stream. gRPC remains the judge of what is well formed.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <grpc/event_engine/slice_buffer.h>

#include <memory>
#include <mutex>

#include "server/transport/grpc/frame_scanner.h"
#include "server/transport/grpc/stream_table.h"

namespace opserve::transport {

using grpc_event_engine::experimental::Slice;
using grpc_event_engine::experimental::SliceBuffer;

// Thread-safe.
class FrameFilter {
 public:
  // Streams beyond `max_streams` get no tag.
  FrameFilter(std::shared_ptr<StreamTable> table, Peer peer, size_t max_streams);

  // Appends to `for_grpc` what the first `count` bytes of `block` become.
  void Receive(const Slice& block, size_t count, SliceBuffer& for_grpc);
  void Send(SliceBuffer& from_grpc);
  // Closes the streams, and opens no more.
  void Close();

 private:
  struct Entry {
    StreamTable::Tag tag;
    std::shared_ptr<InboundStream> stream;
  };

  // These need `mutex_`.
  void Open(uint32_t id, SliceBuffer& for_grpc);
  void Close(uint32_t id);
  // How many of the first bytes are to be kept.
  size_t ReceiveData(const FrameScanner::Piece& piece);

  const std::shared_ptr<StreamTable> table_;
  const std::shared_ptr<const Peer> peer_;
  const size_t max_streams_;

  std::mutex mutex_;
  FrameScanner input_, output_;
  absl::flat_hash_map<uint32_t, Entry> streams_;
  uint32_t last_id_ = 0;
  bool is_opening_ = false;   // The headers of the stream `last_id_` are arriving.
  bool opens_ended_ = false;  // They are all that it sends.
  bool is_closed_ = false;
};

}  // namespace opserve::transport
