#pragma once

#include <vector>

#include "client/picture/picture.h"

namespace opserve::client::picture {

// The samples of `picture` stretched to `size`, unrounded, and still in the stored orientation.
// The filter is bilinear, and widens as the picture shrinks so that every pixel counts, like
// Pillow's and torchvision's.
std::vector<double> Resize(const Picture& picture, Size size);

}  // namespace opserve::client::picture
