#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

struct Relation {
  Expr (*mask)(Expr, Expr);

  Expr Lower(Expr a, Expr b) const { return mask(AsNumber(a), AsNumber(b)).Cast(DType::kBool); }
};

struct IsInf {
  bool detect_negative = true, detect_positive = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("detect_negative", detect_negative, Flag(), "Whether -Infinity counts.");
    v.Optional("detect_positive", detect_positive, Flag(), "Whether Infinity counts.");
  }
  Expr Lower(Expr x) const {
    if (!detect_negative && !detect_positive)
      return Full(x.builder(), x.type().WithDType(DType::kBool), 0);
    const Expr tested = detect_negative && detect_positive ? x.Apply(Opcode::kAbs) : x;
    return Equal(tested, detect_positive ? INFINITY : -INFINITY).Cast(DType::kBool);
  }
};

struct Where {
  Expr Lower(Expr condition, Expr x, Expr y) const { return ops::Where(condition, x, y); }
};

OpDef DefineRelation(std::string_view name, std::vector<DType> dtypes, std::string_view doc,
                     Expr (*mask)(Expr, Expr)) {
  return DefineOp({name, {"A", "B"}, std::move(dtypes), doc, Family::kElementwise}, Relation{mask});
}

}  // namespace

std::vector<OpDef> LogicOps() {
  const std::vector<DType> bools = {DType::kBool}, numbers = NumberDTypes();
  return {
      DefineUnary("onnx.Not", bools, "Not X.",
                  [](Expr x) { return Not(AsNumber(x)).Cast(DType::kBool); }),
      DefineUnary("onnx.IsNaN", FloatDTypes(), "Whether X is NaN.",
                  [](Expr x) { return IsNaN(x).Cast(DType::kBool); }),
      DefineOp({"onnx.IsInf", {"X"}, FloatDTypes(), "Whether X is infinite.", Family::kElementwise},
               IsInf()),
      DefineRelation("onnx.And", bools, "A and B, broadcast.", Min),
      DefineRelation("onnx.Or", bools, "A or B, broadcast.", Max),
      DefineRelation("onnx.Xor", bools, "A != B, broadcast.",
                     [](Expr a, Expr b) { return Not(Equal(a, b)); }),
      DefineRelation("onnx.Equal", WithComplex(AnyDTypes()), "A == B, broadcast.", Equal),
      DefineRelation("onnx.Less", numbers, "A < B, broadcast.", Less),
      DefineRelation("onnx.LessOrEqual", numbers, "A <= B, broadcast.", AtMost),
      DefineRelation("onnx.Greater", numbers, "A > B, broadcast.",
                     [](Expr a, Expr b) { return Less(b, a); }),
      DefineRelation("onnx.GreaterOrEqual", numbers, "A >= B, broadcast.",
                     [](Expr a, Expr b) { return AtMost(b, a); }),
      DefineOp({"onnx.Where",
                {Mask("condition"), "X", "Y"},
                AnyDTypes(),
                "X where the condition holds and Y elsewhere, broadcast.",
                Family::kElementwise},
               Where()),
  };
}

}  // namespace opserve::ops::onnx
