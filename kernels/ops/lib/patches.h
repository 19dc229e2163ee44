// Copying the windows of a channels-first image out of it, and adding them back.
#pragma once

#include "kernels/ops/lib/windows.h"

namespace opserve::ops {

// The elements under each window: [N,C,taps...,windows...].
absl::StatusOr<Expr> Patches(Expr x, const PlacedWindow& placed);

// Adds the elements of patches [N,C,taps,windows] into an image of zeros, with these spatial sizes,
// on which the windows were placed. Sums round once.
absl::StatusOr<Expr> AddPatches(Expr patches, const PlacedWindow& placed, const Dims& sizes);

}  // namespace opserve::ops
