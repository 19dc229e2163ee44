// Linear quantisation, in which an integer q stands for (q - zero_point) * scale.
//
// One flipped step spreads through a quantised network, so each formula rounds where ONNX Runtime
// does. Arguments are trusted. Scales and zero points broadcast to what they apply to, and a zero
// point that is absent is 0.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// int8 and uint8.
std::vector<DType> ByteDTypes();

struct Quantization {
  Expr scale;
  std::optional<Expr> zero_point;
};

struct Quantized {
  Expr values;
  Quantization by;
};

// Whether a zero point is absent, or a small constant of zeros, so that it needs no work.
bool IsPlainZero(const std::optional<Expr>& zero_point);

// q - zero_point, in a `dtype` that holds it.
Expr Centred(Expr q, const std::optional<Expr>& zero_point, DType dtype);

// Rounds floats to the nearest even, adds the zero point and saturates. NaN gives 0.
Expr RoundTo(DType dtype, Expr steps, const std::optional<Expr>& zero_point);

// It divides in the dtype of the scale, which is a float.
Expr Quantize(Expr x, const Quantization& by, DType dtype);

// In the dtype of the scale, or float32 if that is wider.
Expr Dequantize(Expr q, const Quantization& by);

// Quantises int32 sums, of which one unit is `multiplier` steps of the result.
Expr Requantize(Expr sums, Expr multiplier, const std::optional<Expr>& zero_point, DType dtype);

// float32 as uint8, with the one scale and zero point that cover all its values and 0.
Quantized QuantizeDynamically(Expr x);
// The same for each row, along the last axis, which the scales and zero points keep with size 1.
Quantized QuantizeRows(Expr x);

// Applies `formula` where the scale and the zero point have the shape of x, but one element for
// each `block_size` along `axis`. The last block may be short, and the zero point a scalar.
// Work on constants folds.
Expr InBlocks(Expr x, const Quantization& by, int axis, int64_t block_size,
              absl::FunctionRef<Expr(Expr, const Quantization&)> formula);

// Each uint8 becomes 8 / `bits` of them along the last axis, from its lowest bits on.
Expr UnpackBits(Expr bytes, int64_t bits);

// The products take int8 or uint8 operands, and give exact int32 sums.

// Of stacks of matrices. The zero point of `a` may vary by row, and that of `b` by column.
Expr IntegerMatMul(Expr a, const std::optional<Expr>& a_zero_point, Expr b,
                   const std::optional<Expr>& b_zero_point);

// As Conv. Padding holds the zero point of x, which is a scalar. That of the weight is a scalar, or
// a vector along the output channels.
Expr IntegerConv(Expr x, const std::optional<Expr>& x_zero_point, Expr weight,
                 const std::optional<Expr>& weight_zero_point, Window window, int64_t groups);

// IntegerMatMul times both scales, in float32.
Expr DequantizedMatMul(const Quantized& a, const Quantized& b);

// The same for a float32 `a`, which is first quantised as a whole.
inline Expr DynamicQuantizedMatMul(Expr a, const Quantized& b) {
  return DequantizedMatMul(QuantizeDynamically(a), b);
}

}  // namespace opserve::ops
