#include "client/picture/codecs.h"

namespace opserve::client::picture {
namespace {

constexpr uint32_t kOrientationTag = 0x112;
constexpr size_t kEntryBytes = 12;  // A tag, a type, a count and a value.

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
uint32_t ReadNumber(Bytes exif, size_t at, size_t width) {
  if (at + width > exif.size()) return 0;
  uint32_t number = 0;
  for (size_t i = 0; i < width; ++i) {
    number = number << 8 | exif[at + (exif[0] == 'M' ? i : width - 1 - i)];
  }
  return number;
}

}  // namespace

Orientation ExifOrientation(Bytes exif) {
  const size_t directory = ReadNumber(exif, 4, 4);
  const size_t entry_count = ReadNumber(exif, directory, 2);
  for (size_t i = 0; i < entry_count; ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (ReadNumber(exif, entry, 2) != kOrientationTag) continue;
    const uint32_t value = ReadNumber(exif, entry + 8, 2);
    if (value >= 1 && value <= std::size(kOrientations)) return kOrientations[value - 1];
  }
  return {};
}

}  // namespace opserve::client::picture
