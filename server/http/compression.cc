#include "server/http/compression.h"

#include <absl/log/check.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <climits>
#include <new>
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

std::string Compress(std::string_view bytes, Encoding encoding) {
  constexpr int kGzipFraming = 16, kMemoryLevel = 8;
  constexpr size_t kMoreThanZlibFraming = 32;
  std::string packed(compressBound(bytes.size()) + kMoreThanZlibFraming, '\0');
  CHECK_LE(packed.size(), UINT_MAX);
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(bytes.data()),
                  .avail_in = static_cast<uInt>(bytes.size()),
                  .next_out = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_out = static_cast<uInt>(packed.size())};
  // Higher levels take several times as long, and gain little on tensors.
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED,
                   MAX_WBITS + (encoding == Encoding::kGzip ? kGzipFraming : 0), kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  CHECK_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace opserve::http
