// Checks of the recurrent kernels that every back end passes. Each reports its own failures.
#pragma once

#include <string_view>

#include "kernels/backend/backend.h"

namespace opserve::testing {

// Small layers with random options, against the composite's body on the reference.
void CheckRecurrencesMatchTheBody(const Backend& backend, int count);

// Each kind of cell, with these sizes and unequal lengths, against the reference's kernel. Some
// step's kernel must have `kernel` in its name.
void CheckRecurrencesOfSize(const Backend& backend, int64_t batch, int64_t units,
                            std::string_view kernel = "");

// A NaN stays in its sequence, and one in the padding has no effect.
void CheckSequencesAreApart(const Backend& backend);

void CheckBadLengthsFail(const Backend& backend);

}  // namespace opserve::testing
