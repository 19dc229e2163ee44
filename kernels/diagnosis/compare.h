// Finds the nodes where a back end or a precision departs from the reference.
//
// A walk runs each node by itself: on the reference, on the back end with the reference's inputs,
// and on the back end with its own. It holds only the values that later nodes read. Taking a node
// out of its network can change its kernel, so each step of the real plan is checked as well.
#pragma once

#include "kernels/diagnosis/comparison.h"

namespace opserve::diagnosis {

absl::StatusOr<Comparison> Compare(const Subject& subject);

}  // namespace opserve::diagnosis
