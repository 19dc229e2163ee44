#include "server/transport/grpc/frame_scanner.h"

#include <arpa/inet.h>

#include <cstring>

namespace opserve::transport {

std::array<uint8_t, FrameHeader::kBytes> FrameHeader::Encode() const {
  const uint32_t length_and_type = htonl(length << 8 | type), id = htonl(stream);
  std::array<uint8_t, kBytes> bytes{};
  std::memcpy(&bytes[0], &length_and_type, 4);
  bytes[4] = flags;
  std::memcpy(&bytes[5], &id, 4);
  return bytes;
}

std::optional<FrameScanner::Piece> FrameScanner::Next(std::string_view& bytes) {
  if (bytes.empty()) return std::nullopt;
  const bool is_first = payload_left_ == 0;
  if (is_first) {
    const size_t count = bytes.copy(reinterpret_cast<char*>(&header_[header_bytes_]),
                                    header_.size() - header_bytes_);
    bytes.remove_prefix(count);
    header_bytes_ = (header_bytes_ + count) % header_.size();
    if (header_bytes_ > 0) return std::nullopt;
    uint32_t length_and_type = 0, id = 0;
    std::memcpy(&length_and_type, &header_[0], 4);
    std::memcpy(&id, &header_[5], 4);
    frame_ = {ntohl(length_and_type) >> 8, header_[3], header_[4], ntohl(id) & INT32_MAX};
    payload_left_ = frame_.length;
  }
  const std::string_view payload = bytes.substr(0, payload_left_);
  bytes.remove_prefix(payload.size());
  payload_left_ -= payload.size();
  return Piece{frame_, payload, is_first, payload_left_ == 0};
}

}  // namespace opserve::transport
