// What MindSpore's elementwise ops and their gradient ops share.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/gradient.h"

namespace opserve::ops::mindspore {

using UnaryFormula = std::function<Expr(Expr)>;
using BinaryFormula = std::function<Expr(Expr, Expr)>;

// The dtype to which MindSpore converts both operands, if they mix.
std::optional<DType> Promote(DType a, DType b);

// An op of x and y, which broadcast and are promoted to one of `dtypes`. The result is rounded to
// that dtype. If they are any, a bool may only meet a number.
OpDef DefineBinary(std::string_view name, BinaryFormula formula, std::string_view doc,
                   Domain domain = {}, std::vector<DType> dtypes = AnyDTypes());
OpDef DefineBinary(std::string_view name, Opcode opcode, std::string_view doc, Domain domain = {},
                   std::vector<DType> dtypes = AnyDTypes());
// Likewise, for a formula that gives a mask. The result is bool.
OpDef DefineRelation(std::string_view name, BinaryFormula mask, std::string_view doc,
                     std::vector<DType> dtypes = AnyDTypes());

// A function of floats, which is computed in at least float32 and rounded once.
OpDef DefineFunction(std::string_view name, UnaryFormula formula, std::string_view doc,
                     Domain domain = {}, std::vector<DType> dtypes = FloatDTypes());

// Inputs of one shape.
std::vector<InputSchema> Alike(std::vector<InputSchema> inputs);

// A gradient op with a formula of its own, on two inputs of one shape. It rounds once, and
// conjugates the first if it is complex.
OpDef DefineGradient(std::string_view name, std::vector<InputSchema> inputs, std::string_view doc,
                     BinaryFormula formula, Domain domain = kSmall,
                     std::vector<DType> dtypes = FloatDTypes());

// The gradient op of `Forward`, which has one input, and whose attributes it takes.
template <typename Forward>
struct Backward {
  Forward forward;
  bool takes_x_first = false;

  void Attrs(AttrVisitor& v) { forward = Visited(forward, v); }
  absl::StatusOr<Expr> Lower(Expr first, Expr second) const {
    return GradientOf([&](Expr x) { return forward.Lower(x); }, takes_x_first ? first : second,
                      takes_x_first ? second : first);
  }
};

// The inputs are the result's gradient and x.
template <typename Forward>
OpDef DefineBackward(std::string_view name, const std::vector<InputSchema>& inputs,
                     std::string_view doc, Forward forward, Domain domain = kSmall) {
  return DefineOp({name, Alike(inputs), FloatDTypes(), doc, Family::kOther, domain},
                  Backward<Forward>{std::move(forward)});
}

// A formula as the rules of an op, which rounds once.
struct Function {
  UnaryFormula formula;

  Expr Lower(Expr x) const { return formula(x.Widen()).Cast(x.dtype()); }
};

}  // namespace opserve::ops::mindspore
