// Random contents for a tensor.
#pragma once

#include <random>
#include <vector>

#include "kernels/core/shape.h"

namespace opserve::fuzz {

// Which values beyond its range an op has one right answer for.
enum class Edges {
  kNone,
  kNonFinite,  // A few NaN and infinities, which give the same sum in any order.
  kOutlier,    // Those, or one huge number, which no other can cancel.
  kAll,
};

struct Range {
  double low = -4, high = 4;
  Edges edges = Edges::kNone;
};

// For what is summed, and for what weighs it.
inline constexpr Range kTerms{.edges = Edges::kOutlier}, kWeights{.edges = Edges::kNonFinite};

// From the plainest on. Each keeps to what the dtype holds, and but for the edges to the range.
enum class Style {
  kWhole,
  kFractions,
  kLowerHalf,
  kMask,  // Whole, and a first operand that may hold an outlier is nearly all zeros.
  kWithEdges,
};

inline bool IsWhole(Style style) { return style == Style::kWhole || style == Style::kMask; }

std::vector<double> RandomValues(const TensorType& type, Range range, Style style,
                                 std::mt19937_64& random);

}  // namespace opserve::fuzz
