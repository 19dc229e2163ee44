// What a recurrent kernel is to compute. .cu files include it, so it brings neither Abseil nor fmt.
#pragma once

#include "kernels/ir/recurrence.h"

namespace opserve {

struct RecurrentProblem {
  Recurrence recurrence;
  int64_t steps, batch, directions, gates, units;
};

// As Recurrence describes them. Those that the node lacks are null.
template <typename T>
struct RecurrentOperands {
  const T *products, *weights, *first_hidden, *first_cell;
  const int32_t* lengths;
  const T *peepholes, *reset_bias, *scales;
  T *outputs, *last_hidden, *last_cell;
};

}  // namespace opserve
