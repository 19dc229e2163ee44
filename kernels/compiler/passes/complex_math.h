// Functions of complex numbers, in real arithmetic on their parts. Branch cuts are C's.
#pragma once

#include <optional>

#include "kernels/ops/lib/expr.h"

namespace opserve {

// Two floats of one dtype, which broadcast against each other.
struct Parts {
  ops::Expr real, imag;
};

Parts operator*(Parts a, Parts b);

// A mask.
ops::Expr IsNonzero(Parts z);

// Nothing if the function has no meaning for complex numbers. It has as many operands as it takes.
std::optional<Parts> ApplyToParts(Opcode opcode, std::span<const Parts> operands);

}  // namespace opserve
