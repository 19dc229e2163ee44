#include "client/picture/decode.h"

#include <absl/strings/ascii.h>

#include "client/lib/bridge.h"
#include "client/picture/codecs.h"
#include "client/workload/files.h"

namespace opserve::client::picture {
namespace {

using internal::Throw;
using namespace std::string_view_literals;

struct Format {
  std::string_view name;
  size_t offset;
  std::string_view signature;
  Picture (*decode)(Bytes) = nullptr;
};

// Those with no decoder are here to be named, since they often come under the name of a JPEG.
constexpr Format kFormats[] = {
    {"JPEG", 0, "\xff\xd8\xff", DecodeJpeg},
    {"PNG", 0, "\x89PNG", DecodePng},
    {"AVIF", 4, "ftypavif"},
    {"BMP", 0, "BM"},
    {"GIF", 0, "GIF8"},
    {"HEIC", 4, "ftyphei"},
    {"TIFF", 0, "II*\0"sv},
    {"TIFF", 0, "MM\0*"sv},
    {"WebP", 8, "WEBP"},
};

}  // namespace

std::optional<Picture> ReadPicture(const std::filesystem::path& path) {
  std::ifstream stream = workload::OpenFile(path);
  std::string start(16, '\0');
  if (!stream.seekg(0)) Throw(Reason::kInvalidFile, "it must be a regular file, not a pipe");
  stream.read(start.data(), std::ssize(start));
  for (const auto& [name, offset, signature, decode] : kFormats) {
    if (start.compare(offset, signature.size(), signature) != 0) continue;
    if (decode == nullptr) {
      Throw(Reason::kInvalidFile, "it is in the {} format; save it as JPEG or PNG", name);
    }
    const std::string file = workload::ReadFile(path);
    return decode({reinterpret_cast<const uint8_t*>(file.data()), file.size()});
  }
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (extension == ".jpg" || extension == ".jpeg" || extension == ".png") {
    Throw(Reason::kInvalidFile, "it is {}", stream.gcount() == 0 ? "empty" : "not a JPEG or a PNG");
  }
  return std::nullopt;
}

}  // namespace opserve::client::picture
