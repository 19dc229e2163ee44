// The points of Winograd's method for three taps, and the filters' values at them.
//
// A tile of 2 outputs uses 0, 1, -1 and infinity, in that order. A tile of 4 has two pairs in place
// of 1 and -1, the nearer first.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace opserve::cpu {

// They round less than the usual 1 and 2.
inline constexpr float kNearPoint = 0.625, kFarPoint = 1.5;

// With fewer multiplies for one image, a convolution is quick either way. Neither this nor the tile
// size depends on the batch, so batching never changes a request's method.
inline constexpr double kMinWinogradMultiplies = 8e6;

// Row `i` takes three taps to their value at point `i`.
using FilterTransform = std::vector<std::array<double, 3>>;

FilterTransform FilterTransformFor(int64_t tile);

}  // namespace opserve::cpu
