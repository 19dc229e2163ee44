// Gradients of elementwise programs, from the formulas in the table of scalar functions.

#include <algorithm>
#include <numbers>

#include "kernels/ops/lib/gradient_rules.h"

namespace opserve::ops {
namespace {

using enum Opcode;

// Equal operands get half each.
Expr ShareOfLarger(Expr a, Expr b, Expr g) {
  return Where(Less(b, a), g, Masked(Equal(a, b), g / 2));
}

// Beyond 30 the slope is 0 or 1 in float64 too, and the cube could overflow.
Expr GeluSlope(Expr a) {
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, kCubic = 0.044715;
  const Expr x = Clamp(a, -30, 30), square = x * x;
  const Expr sigmoid = (x * (kScale + square * (kScale * kCubic))).Apply(kSigmoid);
  return sigmoid * (1 + x * (1 - sigmoid) * (kScale + square * (3 * kScale * kCubic)));
}

Expr HasLogarithm(Expr a) { return IsComplex(a.dtype()) ? Not(Equal(a, 0)) : Less(0, a); }

Expr ErfSlope(Expr a) { return (-(a * a)).Apply(kExp) * (2 * std::numbers::inv_sqrtpi); }

// For each operand, or empty if the function is flat.
Exprs GradientsFromTable(Opcode opcode, Expr a, Expr b, Expr y, Expr g) {
  switch (opcode) {
#define OPSERVE_ROW(name, operands, domain, cost, ulps, quirk, definition, ...) \
  case k##name: return {__VA_ARGS__};
    OPSERVE_SCALAR_FUNCTIONS(OPSERVE_ROW)  // NOLINT(bugprone-branch-clone)
#undef OPSERVE_ROW
    default: return {};
  }
}

bool IsFunctionOfInputs(const Program& program) {
  const auto is_input = [](const Instruction& step) { return step.opcode == kInput; };
  return std::all_of(program.instructions.begin(), program.instructions.end() - 1, is_input);
}

}  // namespace

Expr Unfused(const Program& program, std::span<const Expr> inputs) {
  Builder& builder = inputs[0].builder();
  Values values;
  for (const auto& [opcode, dtype, a, b, c, constant] : program.instructions) {
    if (opcode == kInput) {
      values.push_back(inputs[a].value());
    } else if (opcode == kConstant) {
      values.push_back(builder.Scalar(dtype, constant));
    } else if (opcode == kCast) {
      values.push_back(builder.Cast(values[a], dtype));
    } else {
      Values operands = {values[a], values[b], values[c]};
      operands.resize(OperandCount(opcode));
      values.push_back(builder.Apply(opcode, operands));
    }
  }
  return {builder, values.back()};
}

absl::StatusOr<Gradients> GradientOfMap(const Program& program, const Pullback& pullback, Expr y) {
  if (!IsFunctionOfInputs(program)) {
    const auto body = [&](std::span<const Expr> inputs) {
      return Exprs{Unfused(program, inputs).Broadcast(y.shape())};
    };
    return ThroughBody(body, pullback);
  }
  const Instruction& last = program.instructions.back();
  if (last.opcode == kInput || last.opcode == kCast) {
    if (IsInexact(pullback.inputs[0].dtype()) && !IsInexact(y.dtype())) return Gradients();
    return Gradients{SumTo(pullback.cotangent(), pullback.inputs[0].shape())};
  }

  const std::array positions = {program.instructions[last.a].a, program.instructions[last.b].a,
                                program.instructions[last.c].a};
  // A cheap function's gradient rounds about once. The others take several steps, and need floats.
  const bool is_cheap = TraitsOf(last.opcode).cost == scalar::Cost::kCheap;
  const auto operand = [&](Expr x) { return is_cheap ? x : AsReal(x); };
  const Exprs terms = GradientsFromTable(last.opcode, operand(pullback.inputs[positions[0]]),
                                         operand(pullback.inputs[positions[1]]), operand(y),
                                         operand(pullback.cotangent()));
  Gradients gradients(pullback.inputs.size());
  for (size_t i = last.opcode == kSelect ? 1 : 0; i < terms.size(); ++i) {
    if (!pullback.is_wanted[positions[i]]) continue;
    const Expr term = SumTo(terms[i], pullback.inputs[positions[i]].shape());
    std::optional<Expr>& sum = gradients[positions[i]];
    sum = sum ? AsNumber(*sum) + AsNumber(term) : term;
  }
  return gradients;
}

}  // namespace opserve::ops
