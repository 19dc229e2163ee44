// The Highway loops, which cover most work on floats and what quantisation does with integers.
// Each function gives null for the rest.
#pragma once

#include "kernels/cpu/program/loops.h"

namespace opserve::cpu {

FunctionLoop VectorLoopFor(Opcode opcode, DType dtype);
Loop VectorCastLoopFor(DType from, DType to);
Folds VectorFoldsFor(Opcode opcode, DType dtype);

}  // namespace opserve::cpu
