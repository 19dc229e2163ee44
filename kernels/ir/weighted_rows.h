// The composite behind interpolation.
#pragma once

#include <string_view>

namespace opserve::composites {

// A table [R,C] of numbers, int64 indices [P,T] of its rows, and float weights [P,T]. Gives [P,C]
// in the weights' dtype: for each point, the sum of its T rows times their weights. A row of no
// weight counts as 0, even if it is not finite. Indices are as for prim::Gather.
inline constexpr std::string_view kWeightedRows = "WeightedRows";

}  // namespace opserve::composites
