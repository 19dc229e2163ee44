// Takes each stream from its connection to the call that gRPC makes of it. gRPC does not tell a
// call its stream's number, so the connection adds a header with a tag.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>

#include "server/access/transport_limits.h"
#include "server/transport/grpc/inbound_stream.h"

namespace opserve::transport {

// Thread-safe.
class StreamTable {
 public:
  // Random, so that a caller cannot claim another's stream, and with it a certificate.
  using Tag = uint64_t;

  // Its value is the tag in hexadecimal. If there are several, the last is the connection's.
  static constexpr std::string_view kHeader = "opserve-stream";
  // What it adds to the size of a request's headers, by HPACK's count.
  static constexpr int kHeaderBytes = 32 + kHeader.size() + 2 * sizeof(Tag);

  Tag Add(std::shared_ptr<InboundStream> stream);
  // Removes a stream. Null if it has gone.
  std::shared_ptr<InboundStream> Take(Tag tag);

  // When part of a large, admitted message last arrived or left.
  access::Clock::time_point last_progress() const { return last_progress_; }
  void NoteProgress() { last_progress_ = access::Clock::now(); }

 private:
  std::atomic<access::Clock::time_point> last_progress_{};
  std::mutex mutex_;
  absl::flat_hash_map<Tag, std::shared_ptr<InboundStream>> streams_;
};

}  // namespace opserve::transport
