// What the back ends' recurrent kernels share.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/backend/recurrent_problem.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve {

// For a request that IsRecurrent.
RecurrentProblem RecurrentProblemOf(const KernelRequest& request);

template <typename T>
RecurrentOperands<T> RecurrentOperandsOf(const Recurrence& recurrence, const KernelArgs& args) {
  using enum Recurrence::Input;
  const auto address = [&](Recurrence::Input input) -> const void* {
    return recurrence.Has(input) ? args.inputs[composites::PositionOf(input, recurrence)] : nullptr;
  };
  const auto floats = [&](Recurrence::Input input) {
    return static_cast<const T*>(address(input));
  };
  const auto result = [&](size_t index) {
    return index < args.extra_outputs.size() ? reinterpret_cast<T*>(args.extra_outputs[index])
                                             : nullptr;
  };
  return {.products = floats(kProducts),
          .weights = floats(kWeights),
          .first_hidden = floats(kHidden),
          .first_cell = floats(kCell),
          .lengths = static_cast<const int32_t*>(address(kLengths)),
          .peepholes = floats(kPeepholes),
          .reset_bias = floats(kResetBias),
          .scales = floats(kScales),
          .outputs = args.output_as<T>(),
          .last_hidden = result(0),
          .last_cell = result(1)};
}

// The error for a length outside [0, steps].
absl::Status BadSequenceLength(int64_t length, int64_t steps);

// `lengths` is on the host, or null.
absl::Status CheckSequenceLengths(const RecurrentProblem& problem, const int32_t* lengths);

}  // namespace opserve
