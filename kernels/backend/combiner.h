#pragma once

#include "kernels/ir/primitive.h"

namespace opserve {

// What joins two terms of a reduction. A mean is a sum, divided afterwards.
inline Opcode CombinerOf(prim::Reduction reduction) {
  switch (reduction) {
    case prim::Reduction::kProd: return Opcode::kMul;
    case prim::Reduction::kMin: return Opcode::kMinimum;
    case prim::Reduction::kMax: return Opcode::kMaximum;
    default: return Opcode::kAdd;
  }
}

}  // namespace opserve
