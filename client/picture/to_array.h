// Fits a picture to a network's input.
#pragma once

#include <vector>

#include "client/picture/picture.h"
#include "opserve/array.h"

namespace opserve::client::picture {

// Each is empty, or has one value, or one per channel.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> deviation;

  bool empty() const { return mean.empty() && deviation.empty(); }
};

// `declared` is [N,C,H,W] or [N,H,W,C], with or without N, for 1 or 3 channels. The upright picture
// is stretched to its height and width, keeps its own proportions where they are dynamic, and fills
// the whole batch. Floats go from 0 to 1 before `normalization`, and integers from 0 to 255.
Array ToArray(const Picture& picture, const TensorType& declared,
              const Normalization& normalization = {});

}  // namespace opserve::client::picture
