// Checks of scalar functions, epilogues and mixed dtypes that all three back ends pass. Each
// reports its own failures.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve::testing {

// Every row of the table, in every dtype that it takes, against its definition as the host's
// compiler and C library compute it: in long double, if the row allows an error.
void CheckScalarFunctions(const Backend& backend);
// The integer results that C++ leaves undefined, against literals.
void CheckIntegerEdges(const Backend& backend);
// Builder::Select in every dtype, with masks of others, and with NaN and infinities not chosen.
void CheckSelect(const Backend& backend);

// Activations that no kernel has in registers, after each kind of convolution and matmul.
void CheckActivationPrograms(const Backend& backend);
// 8-bit operands with int32 results, and 16-bit ones with float32 results, against literals.
void CheckNarrowOperands(const Backend& backend);

}  // namespace opserve::testing
