// Vector loops for the rarer functions of float32.
#pragma once

#include "kernels/cpu/program/loops.h"

namespace opserve::cpu {

// Null for any other function.
Loop LibraryLoopFor(Opcode opcode);

}  // namespace opserve::cpu
