// Vector loops for quotients of integers and for remainders, which divide in float64.
#pragma once

#include "kernels/cpu/program/loops.h"

namespace opserve::cpu {

// Null for any other function or dtype.
Loop DivisionLoopFor(Opcode opcode, DType dtype);

}  // namespace opserve::cpu
