// Composites whose bodies write a tensor of indices and gather through it. A kernel works the
// indices out as it reads.
#pragma once

#include <string_view>

#include "kernels/ir/attributes.h"

namespace opserve::composites {

// x of any dtype, and indices as for prim::Gather, with the sizes of x on all other axes.
// Attributes: the axis. Each element of the result is that of x at its own position, but for its
// index on that axis.
inline constexpr std::string_view kGatherElements = "GatherElements";

// x of numbers, int64 positions [T,M] within its axis, and float weights [T,M]. Attributes: the
// axis, which gets the size M. Each element is the sum of its T taps times their weights, in the
// weights' dtype. A tap of no weight counts as 0, even if it is not finite.
inline constexpr std::string_view kResample = "Resample";

// Floats [N,C,H,W]. Attributes: a Window, and the sizes of the result. Gives the largest value of
// each window, and with two results its first position in the flattened x, as int64. NaN always
// wins. A window of padding alone gives the lowest value and -1.
inline constexpr std::string_view kWindowMaxima = "WindowMaxima";

// A uint8 vector of 0 and 1 gives the int64 positions of its ones, of which the node's type has the
// count.
inline constexpr std::string_view kPositionsOfOnes = "PositionsOfOnes";

void VisitWindow(Window& window, const auto& visit) {
  for (Dims* list :
       {&window.size, &window.stride, &window.dilation, &window.pad_before, &window.pad_after}) {
    VisitDims(*list, visit);
  }
}

}  // namespace opserve::composites
