// The scalar functions on float and double. For .cu files.
#pragma once

#include "kernels/cuda/elements.h"
#include "kernels/cuda/program/sine.h"
#include "kernels/ir/opcode.h"

namespace opserve::cuda {

// The table's definition of function F, unless the GPU has a better form.
template <typename F, typename Real>
__device__ __forceinline__ Real ApplyToReals(Real a, Real b, Real c) {
  if constexpr (F::kOpcode == Opcode::kSin || F::kOpcode == Opcode::kCos) {
    return SineOrCosine(a, F::kOpcode == Opcode::kCos);
  } else if constexpr (F::kOpcode == Opcode::kTan) {
    // CUDA's own needs local memory, as its sine does.
    return SineOrCosine(a, /*is_cosine=*/false) / SineOrCosine(a, /*is_cosine=*/true);
  } else if constexpr (F::kOpcode == Opcode::kGelu) {
    return a / (1 + exp(-scalar::GeluLogit(a)));
  } else {
    return F::Apply(a, b, c);
  }
}

// Calls `visitor` with `opcode` as a function of two values, so that a loop over lanes can sit
// inside the switch. These are the opcodes that reductions combine with.
template <typename T, typename Visitor>
__device__ __forceinline__ void VisitCombiner(Opcode opcode, const Visitor& visitor) {
  const auto visit = [&](auto function) {
    visitor([](T a, T b) { return decltype(function)::Apply(a, b); });
  };
  switch (opcode) {
    case Opcode::kAdd: return visit(scalar::Function<Opcode::kAdd>{});
    case Opcode::kMul: return visit(scalar::Function<Opcode::kMul>{});
    case Opcode::kMaximum: return visit(scalar::Function<Opcode::kMaximum>{});
    case Opcode::kMinimum: return visit(scalar::Function<Opcode::kMinimum>{});
    default: return;
  }
}

}  // namespace opserve::cuda
