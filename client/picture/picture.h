// A decoded picture.
#pragma once

#include <cstdint>
#include <vector>

namespace opserve::client::picture {

inline constexpr int kWhite = 65535;

struct Size {
  int64_t width = 0;
  int64_t height = 0;
};

// How to show stored pixels upright: mirror their rows or columns, and then transpose.
struct Orientation {
  bool mirror_x = false;
  bool mirror_y = false;
  bool transpose = false;

  // Turns a stored size into an upright one, or back.
  Size Turn(Size size) const { return transpose ? Size{size.height, size.width} : size; }
};

struct Picture {
  Size size;         // As stored.
  int channels = 0;  // 1 for grey, or 3 for red, green and blue.
  Orientation orientation;
  std::vector<uint16_t> samples;  // By row, column and channel, from 0 to kWhite.
};

// Throws unless `count` pictures of this size are within the limits. Call it before allocating.
void CheckSize(Size size, int64_t count = 1);

}  // namespace opserve::client::picture
