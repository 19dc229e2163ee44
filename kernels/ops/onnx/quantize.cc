#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/quantized.h"

namespace opserve::ops::onnx {
namespace {

using enum DType;
using OptionalExpr = std::optional<Expr>;

// Which elements share a scale and a zero point.
struct Granularity {
  int64_t axis = 1, block_size = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "Along which the scale varies, if it has several values.");
    v.Optional("block_size", block_size, Integer{0},
               "If not 0, the scale has the shape of x, but one value for each this many along "
               "the axis.");
  }

  // `name` is that of the quantised side.
  absl::StatusOr<Expr> Apply(std::string_view name, Expr x, Quantization by,
                             absl::FunctionRef<Expr(Expr, const Quantization&)> formula) const {
    if (by.scale.count() == 1) {
      ASSIGN_OR_RETURN(by, PerTensor(name, by));
      return formula(x, by);
    }
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    const bool has_blocks = block_size > 0;
    const Dims shape = has_blocks ? x.type().WithDim(along, CeilDiv(x.dim(along), block_size)).shape
                                  : Dims{x.dim(along)};
    RETURN_IF_ERROR(CheckShape(fmt::format("{}_scale", name), by.scale, shape,
                               has_blocks ? "a value for each block" : "that of the axis"));
    if (by.zero_point) {
      RETURN_IF_ERROR(CheckShape(fmt::format("{}_zero_point", name), *by.zero_point, shape,
                                 "that of the scale"));
    }
    if (has_blocks) return InBlocks(x, by, along, block_size, formula);
    if (by.zero_point) by.zero_point = by.zero_point->AlongAxis(along, x.rank());
    return formula(x, {by.scale.AlongAxis(along, x.rank()), by.zero_point});
  }
};

absl::Status CheckIsFloat(std::string_view name, std::optional<DType> dtype) {
  if (!dtype || IsFloat(*dtype)) return absl::OkStatus();
  return BadAttribute(name, "must be a float, got {}", *dtype);
}

struct QuantizeLinear {
  Granularity granularity;
  std::optional<DType> output_dtype, precision;
  std::optional<int64_t> bits;
  bool saturate = true;

  void Attrs(AttrVisitor& v) {
    granularity.Attrs(v);
    v.Optional("output_dtype", output_dtype, NumberedDType(),
               "By default that of y_zero_point, or else uint8.");
    v.Optional("precision", precision, NumberedDType(),
               "The dtype of the division. By default that of y_scale, or float64 for int32.");
    v.Optional("bits", bits, Integer{2, 8},
               "Saturates to this many bits, as for an int4 that is held in an int8.");
    v.Optional("saturate", saturate, Flag(),
               "Matters only for 8-bit floats, which are not supported.");
  }
  absl::Status Check() const {
    if (output_dtype && (!IsInteger(*output_dtype) || ByteSize(*output_dtype) > 2)) {
      return BadAttribute("output_dtype", "must be an integer of 8 or 16 bits, got {}",
                          *output_dtype);
    }
    return CheckIsFloat("precision", precision);
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr scale, OptionalExpr zero_point) const {
    const DType dtype = zero_point ? zero_point->dtype() : output_dtype.value_or(kUint8);
    if (dtype != output_dtype.value_or(dtype)) {
      return BadAttribute("output_dtype", "must be that of y_zero_point, {}, got {}", dtype,
                          *output_dtype);
    }
    scale = scale.Cast(precision.value_or(IsFloat(scale.dtype()) ? scale.dtype() : kFloat64));
    const auto formula = [&](Expr part, const Quantization& by) {
      return Quantize(part, by, dtype);
    };
    ASSIGN_OR_RETURN(const Expr y, granularity.Apply("y", x, {scale, zero_point}, formula));
    if (!bits) return y;
    const double count = std::exp2(*bits), lowest = IsSignedInteger(dtype) ? -count / 2 : 0;
    return Clamp(y, lowest, lowest + count - 1);
  }
};

struct DequantizeLinear {
  Granularity granularity;
  std::optional<DType> output_dtype;

  void Attrs(AttrVisitor& v) {
    granularity.Attrs(v);
    v.Optional("output_dtype", output_dtype, NumberedDType(), "By default that of x_scale.");
  }
  absl::Status Check() const { return CheckIsFloat("output_dtype", output_dtype); }

  absl::StatusOr<Expr> Lower(Expr x, Expr scale, OptionalExpr zero_point) const {
    const DType dtype = output_dtype.value_or(scale.dtype());
    return granularity.Apply("x", x, {scale, zero_point}, [&](Expr part, const Quantization& by) {
      return Dequantize(part, by).Cast(dtype);
    });
  }
};

struct DynamicQuantizeLinear {
  bool per_row = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("per_row", per_row, Flag(),
               "Gives each row along the last axis its own scale and zero point. They have the "
               "shape of x, with a last size of 1.");
  }

  Exprs Lower(Expr x) const {
    const auto [y, by] = per_row && x.rank() > 0 ? QuantizeRows(x) : QuantizeDynamically(x);
    return {y, by.scale, by.zero_point.value_or(y.Scalar(0))};
  }
};

struct MatMulInteger {
  absl::StatusOr<Expr> Lower(Expr a, Expr b, OptionalExpr a_zero_point,
                             OptionalExpr b_zero_point) const {
    ASSIGN_OR_RETURN(const auto product, IntegerProduct::Of(a, a_zero_point, b, b_zero_point));
    return product.Finish(product.Sums());
  }
};

struct QLinearMatMul {
  absl::StatusOr<Expr> Lower(Expr a, Expr a_scale, Expr a_zero_point, Expr b, Expr b_scale,
                             Expr b_zero_point, Expr y_scale, Expr y_zero_point) const {
    ASSIGN_OR_RETURN(const auto product, IntegerProduct::Of(a, a_zero_point, b, b_zero_point));
    ASSIGN_OR_RETURN(a_scale, product.PerRow("a_scale", a_scale));
    ASSIGN_OR_RETURN(b_scale, product.PerColumn("b_scale", b_scale));
    ASSIGN_OR_RETURN(y_scale, product.PerRow("y_scale", y_scale));
    ASSIGN_OR_RETURN(y_zero_point, product.PerRow("y_zero_point", y_zero_point));
    const Expr multiplier = a_scale.Widen() * b_scale.Widen() / y_scale.Widen();
    return product.Finish(
        Requantize(product.Sums(), multiplier, y_zero_point, y_zero_point.dtype()));
  }
};

}  // namespace

std::vector<OpDef> QuantizeOps() {
  const std::vector<DType> floats = {kFloat16, kBFloat16, kFloat32};
  const std::vector<DType> reals = {kInt32, kFloat16, kBFloat16, kFloat32};
  constexpr std::string_view kPadded = R"({"pads": [1, 0, 1, 1]})";
  return {
      DefineOp({"onnx.QuantizeLinear",
                {Shaped("x", "NC*"), Scale("y_scale", "C", reals),
                 Optional(Shaped(Exact("y_zero_point", {kInt8, kInt16, kUint8, kUint16}), "C"))},
                reals,
                "x / y_scale, rounded to the nearest even, plus y_zero_point, and saturated. NaN "
                "gives 0."},
               QuantizeLinear()),
      DefineOp({"onnx.DequantizeLinear",
                {Shaped("x", "NC*"), Scale("x_scale", "C", floats),
                 Optional(Shaped("x_zero_point", "C"))},
                {kInt8, kInt16, kInt32, kUint8, kUint16},
                "(x - x_zero_point) * x_scale."},
               DequantizeLinear()),
      DefineOp({.name = "onnx.DynamicQuantizeLinear",
                .inputs = {Shaped("x", "*")},
                .dtypes = {kFloat32},
                .doc = "Quantises x to uint8, with the scale and the zero point that cover its "
                       "values and 0. Zeros alone have a scale of 1.",
                .domain = kSmall,
                .outputs = {{"y"}, {"y_scale"}, {"y_zero_point"}}},
               DynamicQuantizeLinear()),
      DefineOp({"onnx.MatMulInteger",
                {Shaped("A", "*MK"), Bytes("B", "KN"), Optional(Shaped("a_zero_point", "M")),
                 Optional(Bytes("b_zero_point", "N"))},
                ByteDTypes(),
                "The exact int32 product of A - a_zero_point and B - b_zero_point. The zero "
                "points may vary by row and by column."},
               MatMulInteger()),
      DefineOp({"onnx.QLinearMatMul",
                {Shaped("a", "*MK"), Scale("a_scale", "", floats), Shaped("a_zero_point", ""),
                 Bytes("b", "KN"), Scale("b_scale", "N", floats), Bytes("b_zero_point", "N"),
                 Scale("y_scale", "", floats), Bytes("y_zero_point")},
                ByteDTypes(),
                "onnx.MatMulInteger, quantised again. It scales the sums in float32."},
               QLinearMatMul()),
      DefineOp(
          {.name = "onnx.ConvInteger",
           .inputs = {Shaped("x", "NCHW"), Bytes("w", "OC22"), Optional(Shaped("x_zero_point", "")),
                      Optional(Bytes("w_zero_point", "O"))},
           .dtypes = ByteDTypes(),
           .doc = "The exact int32 onnx.Conv of x - x_zero_point and w - w_zero_point.",
           .example = kPadded},
          ConvInteger()),
      DefineOp({.name = "onnx.QLinearConv",
                .inputs = QLinearConv::Inputs(),
                .dtypes = ByteDTypes(),
                .doc = "onnx.ConvInteger plus B, quantised again. The scale and the zero point of "
                       "w may vary by output channel.",
                .example = kPadded},
               QLinearConv()),
  };
}

}  // namespace opserve::ops::onnx
