// Arithmetic on one element of any dtype.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <limits>

#include "kernels/ir/program.h"

namespace opserve::reference {

// Holds every value of every dtype exactly, 64-bit integers included.
using Scalar = long double;
static_assert(std::numeric_limits<Scalar>::digits >= 64);

Scalar Load(DType dtype, const std::byte* address);
void Store(Scalar value, DType dtype, std::byte* address);

// Floats are computed in float64 and left unrounded. Integers wrap to `dtype`.
Scalar Apply(Opcode opcode, DType dtype, Scalar a, Scalar b, Scalar c = 0);

// `input(i)` gives the element of input number `i`.
Scalar Evaluate(const Program& program, absl::FunctionRef<Scalar(int)> input);

// Rounds to a float dtype, or wraps a number of up to 64 bits to an integer one.
Scalar Convert(Scalar value, DType dtype);

// Opcode::kCast.
Scalar Cast(Scalar value, DType from, DType to);

}  // namespace opserve::reference
