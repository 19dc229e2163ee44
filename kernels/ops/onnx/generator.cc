// Ops that make a tensor from a few numbers.

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/range.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/stash_type.h"

namespace opserve::ops::onnx {
namespace {

struct Constant {
  std::optional<double> value_float;
  std::optional<std::vector<double>> value_floats;
  std::optional<int64_t> value_int;
  std::optional<Dims> value_ints;

  void Attrs(AttrVisitor& v) {
    constexpr int64_t kExact = (int64_t{1} << 53) - 1;  // In an attribute, which is a double.
    v.Optional("value_float", value_float, Real(), "A float32 scalar.");
    v.Optional("value_floats", value_floats, Reals(), "A float32 vector.");
    v.Optional("value_int", value_int, Integer{-kExact, kExact}, "An int64 scalar.");
    v.Optional("value_ints", value_ints, Integers{{-kExact, kExact}}, "An int64 vector.");
  }
  absl::Status Check() const {
    const std::array given = {value_float.has_value(), value_floats.has_value(),
                              value_int.has_value(), value_ints.has_value()};
    if (std::ranges::count(given, true) == 1) return absl::OkStatus();
    return Error(Reason::kInvalidAttribute,
                 "exactly one of value_float, value_floats, value_int and value_ints is required");
  }
  Expr Lower(Lowering& lowering) const {
    if (value_ints) return Ints(lowering, *value_ints);
    if (value_int) return Ints(lowering, {*value_int}).Reshape({});
    if (value_float) return Full(lowering, {DType::kFloat32, {}}, *value_float);
    return Vector(lowering, DType::kFloat32, *value_floats);
  }
};

struct ConstantOfShape {
  double value = 0;
  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) {
    v.Optional("value", value, Real(), "Every element.");
    v.Optional("dtype", dtype, AnyDType(), "The result's dtype.");
  }
  absl::Status Check() const {
    if (IsRepresentable(value, dtype)) return absl::OkStatus();
    return BadAttribute("value", "is {}, which {} cannot hold", value, dtype);
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr input) const {
    ASSIGN_OR_RETURN(Dims shape, KnownShape(lowering, "input", input, dtype));
    return Full(lowering, {dtype, std::move(shape)}, value);
  }
};

struct Range {
  StashType stash;

  void Attrs(AttrVisitor& v) { stash.Visit(v); }
  absl::Status Check() const { return stash.Check(); }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr start, Expr limit, Expr delta) const {
    ASSIGN_OR_RETURN(const int64_t count, RangeCount(lowering, start, limit, delta));
    const DType dtype = start.dtype();
    const DType wide = IsFloat16Bit(dtype) && stash.is_float64() ? DType::kFloat64 : dtype;
    ASSIGN_OR_RETURN(const Expr range, ops::Range(start.Cast(wide), delta.Cast(wide), count));
    return range.Cast(dtype);
  }
};

struct EyeLike {
  std::optional<DType> dtype;
  int64_t k = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("dtype", dtype, NumberedDType(), "The result's dtype. By default that of input.");
    v.Optional("k", k, Integer(), "The diagonal. Those above the main one are positive.");
  }
  absl::StatusOr<Expr> Lower(Expr input) const {
    RETURN_IF_ERROR(CheckRank("input", input, 2));
    return Equal(Coordinate(input, 1), Coordinate(input, 0) + k)
        .Cast(dtype.value_or(input.dtype()));
  }
};

}  // namespace

std::vector<OpDef> GeneratorOps() {
  return {
      DefineOp({"onnx.Constant",
                {},
                {DType::kInt64, DType::kFloat32},
                "The value of its one attribute. Any other constant is a parameter."},
               Constant()),
      DefineOp({"onnx.ConstantOfShape",
                {Index("input")},
                {DType::kInt32, DType::kInt64},
                "A tensor of the shape in input, full of one value."},
               ConstantOfShape()),
      DefineOp({"onnx.Range",
                {Exact("start", NumberDTypes()), Exact("limit", NumberDTypes()),
                 Exact("delta", NumberDTypes())},
                NumberDTypes(),
                "start, start + delta and so on, short of limit."},
               Range()),
      DefineOp({"onnx.EyeLike",
                {Shaped("input", "MN")},
                AnyDTypes(),
                "A matrix of the shape of input, with ones on a diagonal and zeros elsewhere."},
               EyeLike()),
  };
}

}  // namespace opserve::ops::onnx
