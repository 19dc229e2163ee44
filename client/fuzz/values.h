// Random contents for a tensor.
#pragma once

#include <random>
#include <vector>

#include "kernels/core/shape.h"

namespace opserve::fuzz {

// Which values beyond its range an op has one right answer for.
enum class Edges { kNone, kAllButNan, kAll };

struct Range {
  double low = -4, high = 4;
  Edges edges = Edges::kNone;
};

// From the plainest on. Each keeps to the range, and to what the dtype holds.
enum class Style { kWhole, kFractions, kLowerHalf, kWithEdges };

std::vector<double> RandomValues(const TensorType& type, Range range, Style style,
                                 std::mt19937_64& random);

}  // namespace opserve::fuzz
