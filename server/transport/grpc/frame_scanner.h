// Finds the frames in one direction of an HTTP/2 connection (RFC 9113), however its bytes are cut.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace opserve::transport {

struct FrameHeader {
  static constexpr size_t kBytes = 9;
  // Types.
  static constexpr uint8_t kData = 0, kHeaders = 1, kRstStream = 3, kContinuation = 9;
  // Flags.
  static constexpr uint8_t kEndStream = 1, kEndHeaders = 4;

  uint32_t length = 0;
  uint8_t type = 0xff;
  uint8_t flags = 0;
  uint32_t stream = 0;

  bool ends_stream() const { return (type == kData || type == kHeaders) && flags & kEndStream; }
  bool ends_headers() const {
    return (type == kHeaders || type == kContinuation) && flags & kEndHeaders;
  }
  std::array<uint8_t, kBytes> Encode() const;
};

class FrameScanner {
 public:
  // Of a frame's payload.
  struct Piece {
    FrameHeader frame;
    std::string_view bytes;
    bool is_first, is_last;
  };

  // A preface comes out as the rest of a frame of no known type.
  explicit FrameScanner(uint32_t preface_bytes = 0) : payload_left_(preface_bytes) {}

  // Takes the next piece off `bytes`, with any header before it. Null once they have run out.
  std::optional<Piece> Next(std::string_view& bytes);

 private:
  std::array<uint8_t, FrameHeader::kBytes> header_{};
  size_t header_bytes_ = 0;
  FrameHeader frame_;
  uint32_t payload_left_;
};

}  // namespace opserve::transport
