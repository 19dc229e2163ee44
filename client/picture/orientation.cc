#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <bit>
#include <optional>

#include "client/picture/codecs.h"

namespace opserve::client::picture {
namespace {

constexpr uint32_t kOrientationTag = 0x112;
constexpr size_t kEntryBytes = 12;  // A tag, a type, a count and a value.

// TIFF's types other than integers, and the size of a value of each type. 0 is for an unknown one.
enum : size_t {
  kByte = 1,
  kAscii = 2,
  kRational = 5,
  kUndefined = 7,
  kSignedRational = 10,
  kFloat = 11,
  kDouble = 12
};
constexpr size_t kTypeBytes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8};

// By the tag's value, less 1.
constexpr Orientation kOrientations[] = {
    {},
    {.mirror_x = true},
    {.mirror_x = true, .mirror_y = true},
    {.mirror_y = true},
    {.transpose = true},
    {.mirror_y = true, .transpose = true},
    {.mirror_x = true, .mirror_y = true, .transpose = true},
    {.mirror_x = true, .transpose = true},
};

// In the byte order that the header gives, "II" or "MM". Past the end, 0.
uint64_t ReadNumber(std::string_view exif, size_t at, size_t width) {
  if (at + width > exif.size()) return 0;
  uint64_t number = 0;
  for (size_t i = 0; i < width; ++i) {
    number = number << 8 | static_cast<uint8_t>(exif[at + (exif[0] == 'M' ? i : width - 1 - i)]);
  }
  return number;
}

// The first of the values at `at`, or 0 if they are not numbers. The standard asks for one SHORT,
// but writers differ. A negative integer comes out large, and is no orientation either way.
double ReadValue(std::string_view exif, size_t type, size_t at) {
  const uint64_t bits = ReadNumber(exif, at, kTypeBytes[type]);
  const auto half = [&](size_t offset) { return ReadNumber(exif, at + offset, 4); };
  const auto ratio = [](double above, double below) { return below != 0 ? above / below : 0; };
  switch (type) {
    case kByte:
    case kAscii:
    case kUndefined: return 0;
    case kRational: return ratio(half(0), half(4));
    case kSignedRational:
      return ratio(static_cast<int32_t>(half(0)), static_cast<int32_t>(half(4)));
    case kFloat: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case kDouble: return std::bit_cast<double>(bits);
    default: return static_cast<double>(bits);
  }
}

std::optional<double> FindInExif(std::string_view exif) {
  while (absl::ConsumePrefix(&exif, kExifPrefix)) continue;
  const size_t directory = ReadNumber(exif, 4, 4);
  const size_t entry_count = ReadNumber(exif, directory, 2);
  std::optional<double> value;
  for (size_t i = 0; i < entry_count; ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes, type = ReadNumber(exif, entry + 2, 2);
    const size_t bytes =
        type < std::size(kTypeBytes) ? kTypeBytes[type] * ReadNumber(exif, entry + 4, 4) : 0;
    const size_t at = bytes <= 4 ? entry + 8 : ReadNumber(exif, entry + 8, 4);
    if (at + bytes > exif.size()) break;
    if (bytes > 0 && ReadNumber(exif, entry, 2) == kOrientationTag) {
      value = ReadValue(exif, type, at);
    }
  }
  return value;
}

// It is an attribute or an element. 0 if there is none.
uint32_t FindInXmp(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  for (size_t at = 0; (at = xmp.find(kName)) != std::string_view::npos;) {
    xmp.remove_prefix(at + kName.size());
    const bool has_value = absl::ConsumePrefix(&xmp, "=\"") || absl::ConsumePrefix(&xmp, ">");
    if (has_value && !xmp.empty() && absl::ascii_isdigit(xmp[0])) return xmp[0] - '0';
  }
  return 0;
}

}  // namespace

Orientation OrientationOf(std::string_view exif, std::string_view xmp) {
  const double value = FindInExif(exif).value_or(FindInXmp(xmp));
  for (size_t i = 0; i < std::size(kOrientations); ++i) {
    if (value == static_cast<double>(i + 1)) return kOrientations[i];
  }
  return {};
}

}  // namespace opserve::client::picture
