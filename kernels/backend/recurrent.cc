#include "kernels/backend/recurrent.h"

namespace opserve {

RecurrentProblem RecurrentProblemOf(const KernelRequest& request) {
  const Recurrence recurrence =
      composites::RecurrenceOf(request.primitive).value();  // NOLINT(*-optional-access)
  const Layout& y = request.output;
  return {.recurrence = recurrence,
          .steps = y.dim(0),
          .batch = y.dim(1),
          .directions = y.dim(2),
          .gates = recurrence.gates(),
          .units = y.dim(3)};
}

absl::Status BadSequenceLength(int64_t length, int64_t steps) {
  return Error(Reason::kIndexOutOfRange, "a sequence length must be from 0 to {}, got {}", steps,
               length);
}

absl::Status CheckSequenceLengths(const RecurrentProblem& problem, const int32_t* lengths) {
  for (int64_t i = 0; lengths != nullptr && i < problem.batch; ++i) {
    if (lengths[i] < 0 || lengths[i] > problem.steps) {
      return BadSequenceLength(lengths[i], problem.steps);
    }
  }
  return absl::OkStatus();
}

}  // namespace opserve
