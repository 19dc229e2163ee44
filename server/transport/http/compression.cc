#include "server/transport/http/compression.h"

#include <absl/cleanup/cleanup.h>
#include <absl/log/check.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <array>
#include <climits>
#include <utility>

#define ZLIB_CONST
#include <zlib.h>

namespace opserve::http {

std::string_view NameOf(Encoding encoding) {
  return encoding == Encoding::kGzip ? "gzip" : "deflate";
}

std::optional<Encoding> PreferredEncoding(std::string_view accept_encoding) {
  std::string choices = absl::AsciiStrToLower(accept_encoding);
  std::erase_if(choices, absl::ascii_isspace);
  std::optional<Encoding> best;
  double best_weight = 0;
  for (const std::string_view choice : absl::StrSplit(choices, ',')) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(choice, ";q=");
    const auto [name, weight_text] = parts;
    double weight = 1;
    if (!weight_text.empty() && !absl::SimpleAtod(weight_text, &weight)) continue;
    if (!(weight > best_weight)) continue;
    if (name == "identity") {
      best.reset();
    } else if (name == "gzip" || name == "deflate") {
      best = name == "gzip" ? Encoding::kGzip : Encoding::kDeflate;
    } else {
      continue;
    }
    best_weight = weight;
  }
  return best;
}

bool IsWorthCompressing(const Body& body) {
  constexpr int64_t kSamples = 8, kSampleBytes = 2 << 10;
  if (body.tensor_bytes() < Body::kPieceBytes) return true;
  std::string sample;
  for (int64_t next = 0; const std::string_view piece : body.Pieces()) {
    for (; next < std::ssize(piece); next += body.size() / kSamples)
      sample += piece.substr(next, kSampleBytes);
    next -= std::ssize(piece);
  }
  std::vector<Bytef> packed(sample.size() * 4 / 5);
  uLongf size = packed.size();
  return compress2(packed.data(), &size, reinterpret_cast<const Bytef*>(sample.data()),
                   sample.size(), Z_BEST_SPEED) == Z_OK;
}

absl::StatusOr<Body> Compress(const Body& body, Encoding encoding, Account& account) {
  RETURN_IF_ERROR(account.Expect(body.size()));
  constexpr int kGzipFraming = 16, kMemoryLevel = 8;
  z_stream stream{};
  // Higher levels take several times as long, and gain little on tensors.
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED,
                   MAX_WBITS + (encoding == Encoding::kGzip ? kGzipFraming : 0), kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return Error(Reason::kOutOfMemory, "the server ran out of memory");
  }
  const absl::Cleanup end_stream = [&stream] { deflateEnd(&stream); };

  Body packed;
  const auto pack = [&](std::string_view bytes, int flush) -> absl::Status {
    CHECK_LE(bytes.size(), UINT_MAX);
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = static_cast<uInt>(bytes.size());
    std::array<char, 16 << 10> out;
    do {
      stream.next_out = reinterpret_cast<Bytef*>(out.data());
      stream.avail_out = out.size();
      CHECK_NE(deflate(&stream, flush), Z_STREAM_ERROR);
      RETURN_IF_ERROR(packed.Append({out.data(), out.size() - stream.avail_out}, account));
    } while (stream.avail_out == 0);
    return absl::OkStatus();
  };
  for (const std::string_view piece : body.Pieces()) RETURN_IF_ERROR(pack(piece, Z_NO_FLUSH));
  RETURN_IF_ERROR(pack({}, Z_FINISH));
  return packed;
}

}  // namespace opserve::http
