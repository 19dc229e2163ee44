#include "client/picture/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace opserve::client::picture {
namespace {

// The run of source pixels that makes one new pixel.
struct Taps {
  int64_t first = 0;
  std::vector<double> weights;
};

std::vector<Taps> TapsAlong(int64_t from, int64_t to) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double radius = std::max(scale, 1.0);
  std::vector<Taps> all(to);
  for (int64_t i = 0; i < to; ++i) {
    auto& [first, weights] = all[i];
    const double centre = (static_cast<double>(i) + 0.5) * scale - 0.5;
    first = std::max<int64_t>(std::floor(centre - radius) + 1, 0);
    const int64_t end = std::min<int64_t>(std::ceil(centre + radius), from);
    for (int64_t at = first; at < end; ++at) {
      weights.push_back(radius - std::abs(static_cast<double>(at) - centre));
    }
    const double total = std::reduce(weights.begin(), weights.end());
    for (double& weight : weights) weight /= total;
  }
  return all;
}

}  // namespace

std::vector<double> Resize(const Picture& picture, Size size) {
  const int channels = picture.channels;
  const std::vector<Taps> columns = TapsAlong(picture.size.width, size.width);
  std::vector<double> resized;
  resized.reserve(size.height * size.width * channels);
  std::vector<double> row(picture.size.width * channels);
  for (const Taps& rows : TapsAlong(picture.size.height, size.height)) {
    std::ranges::fill(row, 0);
    const uint16_t* source = &picture.samples[rows.first * row.size()];
    for (const double weight : rows.weights) {
      for (double& sum : row) sum += weight * *source++;
    }
    for (const auto& [first, weights] : columns) {
      for (int channel = 0; channel < channels; ++channel) {
        double& sum = resized.emplace_back();
        for (int64_t i = 0; i < std::ssize(weights); ++i) {
          sum += weights[i] * row[(first + i) * channels + channel];
        }
      }
    }
  }
  return resized;
}

}  // namespace opserve::client::picture
