#include "server/transport/grpc/stream_table.h"

#include <absl/log/check.h>
#include <openssl/rand.h>

namespace opserve::transport {

StreamTable::Tag StreamTable::Add(std::shared_ptr<InboundStream> stream) {
  while (true) {
    Tag tag = 0;
    CHECK_EQ(RAND_bytes(reinterpret_cast<unsigned char*>(&tag), sizeof tag), 1);
    const std::lock_guard lock(mutex_);
    if (streams_.try_emplace(tag, stream).second) return tag;
  }
}

std::shared_ptr<InboundStream> StreamTable::Take(Tag tag) {
  const std::lock_guard lock(mutex_);
  auto entry = streams_.extract(tag);
  return entry ? std::move(entry.mapped()) : nullptr;
}

}  // namespace opserve::transport
