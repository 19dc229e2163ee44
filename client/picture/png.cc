#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <png.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "client/lib/bridge.h"
#include "client/picture/codecs.h"

namespace opserve::client::picture {
namespace {

static_assert(std::endian::native == std::endian::little);

[[noreturn]] void OnError(png_structp /*png*/, const char* message) {
  internal::Throw(Reason::kInvalidFile, "cannot decode the PNG: {}", message);
}

// libpng's warnings are about chunks other than the pixels.
void OnWarning(png_structp /*png*/, const char* /*message*/) {}

void OnRead(png_structp png, uint8_t* target, size_t count) {
  Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(png));
  if (count > rest.size()) internal::Throw(Reason::kInvalidFile, "the PNG is cut off");
  std::ranges::copy(rest.first(count), target);
  rest = rest.subspan(count);
}

// As ImageMagick writes it: an empty line, a name, a length, and then lines of hexadecimal digits.
std::string DecodeRawProfile(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, absl::MaxSplits('\n', 3));
  std::string digits(parts.size() == 4 ? parts.back() : ""), bytes;
  std::erase_if(digits, absl::ascii_isspace);
  return absl::HexStringToBytes(digits, &bytes) ? bytes : "";
}

// The last chunk that is eXIf, or tEXt with the key "exif". libpng would end that text at a NUL.
std::optional<std::string_view> FindExif(Bytes file) {
  constexpr size_t kSignatureBytes = 8, kFrameBytes = 12;  // A length, a type and a checksum.
  const std::string_view all(reinterpret_cast<const char*>(file.data()), file.size());
  std::optional<std::string_view> exif;
  for (size_t at = kSignatureBytes; at + kFrameBytes <= file.size();) {
    const size_t length = png_get_uint_32(&file[at]);
    std::string_view chunk = all.substr(at + 4, 4 + length);
    if (absl::ConsumePrefix(&chunk, "eXIf") || absl::ConsumePrefix(&chunk, {"tEXtexif\0", 9})) {
      exif = chunk;
    }
    at += kFrameBytes + length;
  }
  return exif;
}

Orientation FindOrientation(png_structp png, png_infop info, Bytes file) {
  png_textp texts = nullptr;
  const int text_count = png_get_text(png, info, &texts, nullptr);
  std::string_view profile, xmp;
  for (const png_text& text : std::span(texts, text_count)) {
    if (text.text == nullptr) continue;
    const std::string_view key = text.key;
    if (key == "Raw profile type exif") profile = text.text;
    if (key == "XML:com.adobe.xmp") xmp = text.text;
  }
  const std::optional<std::string_view> exif = FindExif(file);
  return exif ? OrientationOf(*exif, xmp) : OrientationOf(DecodeRawProfile(profile), xmp);
}

}  // namespace

Picture DecodePng(Bytes file) {
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, OnError, OnWarning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_read_struct(&png, &info, nullptr); };
  if (info == nullptr) throw std::bad_alloc();
  Bytes unread = file;
  png_set_read_fn(png, &unread, OnRead);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // CheckSize gives the cause.
  png_read_info(png, info);
  Picture picture{.size = {png_get_image_width(png, info), png_get_image_height(png, info)}};
  CheckSize(picture.size);

  png_set_expand_16(png);  // Also looks colours up in a palette.
  png_set_swap(png);
  png_set_strip_alpha(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  picture.channels = png_get_channels(png, info);
  const int64_t row_length = picture.size.width * picture.channels;
  picture.samples.resize(picture.size.height * row_length);
  std::vector<uint8_t*> rows(picture.size.height);
  for (int64_t y = 0; y < picture.size.height; ++y) {
    rows[y] = reinterpret_cast<uint8_t*>(&picture.samples[y * row_length]);
  }
  png_read_image(png, rows.data());
  png_read_end(png, info);  // Exif may follow the pixels.
  picture.orientation = FindOrientation(png, info, file.first(file.size() - unread.size()));
  return picture;
}

}  // namespace opserve::client::picture
