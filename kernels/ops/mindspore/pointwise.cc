#include "kernels/ops/mindspore/pointwise.h"

#include <algorithm>
#include <array>

#include "kernels/ops/lib/complex.h"

namespace opserve::ops::mindspore {
namespace {

struct Binary {
  BinaryFormula formula;
  std::vector<DType> dtypes;
  bool gives_mask = false;

  absl::StatusOr<Expr> Lower(Expr x, Expr y) const {
    const std::optional<DType> dtype = Promote(x.dtype(), y.dtype());
    if (!dtype || std::ranges::count(dtypes, *dtype) == 0) {
      return Error(Reason::kDtypeMismatch, "x and y have no {} in common: {} and {}",
                   dtypes.size() >= NumberDTypes().size() && !gives_mask
                       ? "number dtype"
                       : "dtype that the op takes",
                   x.dtype(), y.dtype());
    }
    x = AsNumber(x.Cast(*dtype));
    return formula(x, AsNumber(y.Cast(*dtype))).Cast(gives_mask ? DType::kBool : *dtype);
  }
};

struct Gradient {
  BinaryFormula formula;
  std::string_view second_name;

  absl::StatusOr<Expr> Lower(Expr first, Expr second) const {
    RETURN_IF_ERROR(CheckShape(second_name, second, first.shape(), "that of the first input"));
    const Expr wide = Conjugate(first.Widen());
    return formula(wide, second.Widen()).Cast(first.dtype());
  }
};

}  // namespace

std::optional<DType> Promote(DType a, DType b) {
  using enum DType;
  static constexpr std::array kOrder = {kBool,  kUint8,   kInt8,     kInt16,   kInt32,
                                        kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  if (a == b) return a;
  if (IsComplex(a) || IsComplex(b)) {
    const std::optional<DType> parts = Promote(PartOf(a), PartOf(b));
    return parts ? std::optional(ComplexOf(*parts)) : std::nullopt;
  }
  const auto *lower = std::ranges::find(kOrder, a), *higher = std::ranges::find(kOrder, b);
  if (lower > higher) std::swap(lower, higher);
  if (higher == kOrder.end()) return std::nullopt;
  if (*lower == kUint8 && *higher == kInt8) return kInt16;
  if (*lower == kFloat16 && *higher == kBFloat16) return kFloat32;
  return *higher;
}

OpDef DefineBinary(std::string_view name, BinaryFormula formula, std::string_view doc,
                   Domain domain, std::vector<DType> dtypes) {
  const OpSchema schema{name, {"x", Mixed("y")}, dtypes, doc, Family::kElementwise, domain};
  if (dtypes.size() >= AnyDTypes().size()) std::erase(dtypes, DType::kBool);
  return DefineOp(schema, Binary{std::move(formula), std::move(dtypes)});
}

OpDef DefineBinary(std::string_view name, Opcode opcode, std::string_view doc, Domain domain,
                   std::vector<DType> dtypes) {
  const auto apply = [opcode](Expr x, Expr y) { return x.Apply(opcode, y); };
  return DefineBinary(name, apply, doc, domain, std::move(dtypes));
}

OpDef DefineRelation(std::string_view name, BinaryFormula mask, std::string_view doc,
                     std::vector<DType> dtypes) {
  const OpSchema schema{name, {"x", Mixed("y")}, dtypes, doc, Family::kElementwise};
  return DefineOp(schema, Binary{std::move(mask), std::move(dtypes), /*gives_mask=*/true});
}

OpDef DefineFunction(std::string_view name, UnaryFormula formula, std::string_view doc,
                     Domain domain, std::vector<DType> dtypes) {
  return DefineOp({name, {"x"}, std::move(dtypes), doc, Family::kElementwise, domain},
                  Function{std::move(formula)});
}

std::vector<InputSchema> Alike(std::vector<InputSchema> inputs) {
  for (InputSchema& input : inputs) input.axes = "*";
  return inputs;
}

OpDef DefineGradient(std::string_view name, std::vector<InputSchema> inputs, std::string_view doc,
                     BinaryFormula formula, Domain domain, std::vector<DType> dtypes) {
  const Gradient rules{std::move(formula), inputs[1].name};
  return DefineOp({name, Alike(std::move(inputs)), std::move(dtypes), doc, Family::kOther, domain},
                  rules);
}

}  // namespace opserve::ops::mindspore
