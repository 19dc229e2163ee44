// The types of an eager call's outputs, from lowering it and dropping the graph.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <set>

#include "kernels/compiler/lower/lower.h"

namespace opserve {

struct Inferred {
  std::optional<Types> outputs;  // Unless a shape needs contents that are not given.
  // The inputs whose contents decide a shape. Without `outputs`, giving those may reveal more.
  std::set<int> shape_inputs;
};

// The contents of the input at a position, on the host, or nothing if only its type is given.
using InputContents = absl::FunctionRef<absl::StatusOr<std::optional<Tensor>>(int position)>;

// `network` is from Network::OfOneOp. It asks for contents, and evaluates, only what decides a
// shape.
absl::StatusOr<Inferred> InferCall(const Network& network, InputContents contents,
                                   const LowerOptions& options, CompileReservation& reservation);

}  // namespace opserve
