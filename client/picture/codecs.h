// The formats behind ReadPicture.
//
// libjpeg and libpng need error handlers that do not return. Ours throw Error through their frames,
// which have unwind tables, as the x86-64 ABI requires.
#pragma once

#include <cstdint>
#include <span>

#include "client/picture/picture.h"

namespace opserve::client::picture {

using Bytes = std::span<const uint8_t>;

Picture DecodeJpeg(Bytes file);
Picture DecodePng(Bytes file);

// From Exif data, starting at its TIFF header. Like a viewer, it takes damaged data as upright.
Orientation ExifOrientation(Bytes exif);

}  // namespace opserve::client::picture
