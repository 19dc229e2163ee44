// Resizing one axis. Positions count the elements of that axis from 0.
#pragma once

#include <span>

#include "kernels/ops/lib/sampling.h"

namespace opserve::ops {

// Reads the element at each of a vector of whole positions, or the edge for one outside.
Expr ResizeNearest(Expr x, int axis, Expr positions);

// The taps are [taps,positions]. Those outside the axis read its edge.
Expr ResizeByTaps(Expr x, int axis, const Taps& taps);

// Weighs the elements around each of a vector of positions, and gives the SamplingDType. Taps
// outside the axis read its edge, unless they are excluded.
absl::StatusOr<Expr> Resize(Expr x, int axis, Expr positions, const Filter& filter,
                            bool excludes_outside);

// For floats, and positions inside the axis. This is low + (high - low) * fraction, which rounds
// otherwise than a linear Filter does, and needs no reduction.
Expr ResizeByLerp(Expr x, int axis, std::span<const double> positions);

}  // namespace opserve::ops
