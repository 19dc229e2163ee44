// The reverse-mode rule of each primitive, and what the rules share. Ops use gradient.h.
#pragma once

#include <optional>

#include "kernels/ops/lib/gradient.h"

namespace opserve::ops {

// One that is absent is all zeros.
using Gradients = absl::InlinedVector<std::optional<Expr>, 4>;

// What is asked of a rule: to pass the cotangents of a node's results back to its inputs.
struct Pullback {
  Exprs inputs;
  absl::InlinedVector<bool, 4> is_wanted;  // For each input, and true for at least one.
  Gradients cotangents;                    // For each result, and present for at least one.

  // Of a node that has one result.
  Expr cotangent() const { return cotangents[0].value(); }  // NOLINT(*-optional-access)

  // Calls `gradient` only if that input's is wanted.
  std::optional<Expr> IfWanted(size_t input, absl::FunctionRef<Expr()> gradient) const {
    return input < inputs.size() && is_wanted[input] ? std::optional(gradient()) : std::nullopt;
  }
};

// A rule gives gradients in the order of the inputs, with their shapes. It may leave out the last
// ones, and may give a wider dtype. `y` is the node's first result. The cotangent c of a
// complex z stands for the real part of c dz, so a rule for real numbers holds with no conjugates.
absl::StatusOr<Gradients> ApplyGradientRule(const Primitive& primitive, const Pullback& pullback,
                                            Expr y);
absl::StatusOr<Gradients> GradientOfMap(const Program& program, const Pullback& pullback, Expr y);
absl::StatusOr<Gradients> GradientOfComposite(const prim::Composite& composite,
                                              const Pullback& pullback, Expr y);

Gradients GradientOfSpecial(SpecialFunction function, const Pullback& pullback, Expr y);
Gradients GradientOfRoundedSpecial(const prim::Composite& composite, const Pullback& pullback,
                                   Expr y);
absl::StatusOr<Gradients> GradientOfLinearAlgebra(const prim::LinearAlgebra& algebra,
                                                  const Pullback& pullback, Expr y);
// The rule for a node that computes the same as `body`.
absl::StatusOr<Gradients> ThroughBody(Formula body, const Pullback& pullback);

// The program's result, with a node for each instruction.
Expr Unfused(const Program& program, std::span<const Expr> inputs);

// `x` where `mask` is not 0, and elsewhere 0 even if x is not finite.
inline Expr Masked(Expr mask, Expr x) { return Where(mask, x, x.Scalar(0)); }

// As float32 or float64, unless it is complex.
inline Expr AsReal(Expr x) { return IsInexact(x.dtype()) ? x.Widen() : x.Cast(DType::kFloat64); }

inline Expr ZerosLike(Expr x) { return Full(x.builder(), x.type(), 0); }

// The gradient of broadcasting `shape` to that of `x`.
Expr SumTo(Expr x, const Dims& shape);

}  // namespace opserve::ops
