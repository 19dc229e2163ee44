// Where Winograd's method pays. Times are rough, in nanoseconds on one thread.
#pragma once

#include <algorithm>

#include "kernels/cpu/conv/geometry.h"

namespace opserve::cpu {

// With fewer, the transforms cost more than they save.
inline constexpr int64_t kMinWinogradChannels = 16;

// With few rows, the time goes on fetching the weights.
inline double GemmCost(int64_t rows, int64_t weights, int64_t lanes) {
  constexpr double kVectorMultiplyCost = 0.17, kWeightFetchCost = 0.2;
  const double vectors = static_cast<double>(rows) / static_cast<double>(lanes);
  return static_cast<double>(weights) * std::max(vectors * kVectorMultiplyCost, kWeightFetchCost);
}

// Of so many values at the points, along two axes.
inline double TransformCost(int64_t values, int64_t lanes) {
  constexpr double kVectorTransformCost = 1.2;
  return static_cast<double>(values) / static_cast<double>(lanes) * kVectorTransformCost;
}

// Whether that cost for one image is clearly below the direct method's.
inline bool IsWorthWinograd(double cost, const ConvGeometry& g, int64_t lanes) {
  const int64_t weights = g.taps() * g.in_channels * RoundUp(g.out_channels, lanes);
  return cost <= 0.85 * GemmCost(g.out_pixels(), weights, lanes);
}

}  // namespace opserve::cpu
