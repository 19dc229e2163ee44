// Padding in NumPy's modes.
#pragma once

#include <string_view>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

struct PadAmounts {
  Dims before, after;  // For each axis. A negative one crops.
};

// `mode` is "constant", which pads with the scalar `fill`, or "edge", "reflect", "symmetric" or
// "wrap". These repeat what is left after cropping.
absl::StatusOr<Expr> Pad(Expr x, const PadAmounts& amounts, std::string_view mode, Expr fill);

// For a mode other than "constant": the position, on an axis of `size` that is not empty, of the
// element that each one of the padded axis repeats. Here negative amounts crop after padding.
Expr PadSources(Builder& builder, std::string_view mode, int64_t before, int64_t size,
                int64_t after);

}  // namespace opserve::ops
