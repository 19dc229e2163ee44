// A Recurrence as a composite, named "RNN", "GRU" or "LSTM".
//
// Its body has nodes for every step, so it is never inlined: like a primitive, it has a kernel in
// every back end, and a batching rule. Only its gradient goes through the body.
#pragma once

#include <optional>

#include "kernels/ir/primitive.h"
#include "kernels/ir/recurrence.h"

namespace opserve::composites {

bool IsRecurrent(const Primitive& primitive);

// Nothing unless IsRecurrent.
std::optional<Recurrence> RecurrenceOf(const Primitive& primitive);

// With no body.
prim::Composite ToComposite(const Recurrence& recurrence);

// The position among the node's inputs of one that it has.
int PositionOf(Recurrence::Input input, const Recurrence& recurrence);

}  // namespace opserve::composites
