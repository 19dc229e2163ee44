#include "kernels/ops/lib/quantize.h"

#include <algorithm>

#include "kernels/ir/composites.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/lib/windows.h"

namespace opserve::ops {
namespace {

using enum DType;
using OptionalExpr = std::optional<Expr>;

Expr SumsOfConv(Expr x, Expr weight, const Window& window, int64_t groups) {
  const Expr y = x.Wrap(x.builder().Conv(
      {WithHeight(window), groups}, ValuesOf(Exprs{WithHeight(x), WithHeight(weight)}), kInt32));
  return window.rank() == 1 ? y.Squeeze({2}) : y;
}

// The sum of each window of a group's channels, for each of the group's filters.
Expr SumsOfWindows(Expr x, Expr weight, const Window& window, int64_t groups) {
  const Expr ones = weight.Scalar(1).Broadcast(weight.type().WithDim(0, groups).shape);
  const Expr sums = SumsOfConv(x, ones, window, groups);
  if (groups == 1) return sums;
  const Expr apart = Unsqueeze(sums, 2);
  return apart.Broadcast(apart.type().WithDim(2, weight.dim(0) / groups).shape)
      .Reshape(sums.type().WithDim(1, weight.dim(0)).shape);
}

Quantized QuantizeAlong(Expr x, const Dims& axes) {
  const Expr low = Min(Extreme(prim::Reduction::kMin, x, axes), 0);
  const Expr high = Max(Extreme(prim::Reduction::kMax, x, axes), 0);
  const Expr scale = Where(Equal(low, high), x.Scalar(1), (high - low) / UINT8_MAX);
  const Quantization by{scale, RoundTo(kUint8, -low / scale, std::nullopt)};
  return {Quantize(x, by, kUint8), by};
}

}  // namespace

std::vector<DType> ByteDTypes() { return {kInt8, kUint8}; }

bool IsPlainZero(const OptionalExpr& zero_point) {
  if (!zero_point) return true;
  const Graph& graph = zero_point->builder().graph();
  Value base = zero_point->value();
  while (Is<prim::Reshape, prim::Slice>(graph[base].primitive)) base = graph[base].inputs[0];
  const auto* constant = std::get_if<prim::Constant>(&graph[base].primitive);
  if (constant == nullptr || constant->tensor.buffer()->is_stand_in() ||
      graph[base].type.element_count() > kMaxKnownValues) {
    return false;
  }
  const std::span<const std::byte> bytes(constant->tensor.data(), graph[base].type.byte_size());
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
}

Expr Centred(Expr q, const OptionalExpr& zero_point, DType dtype) {
  return IsPlainZero(zero_point) ? q.Cast(dtype) : q.Cast(dtype) - zero_point->Cast(dtype);
}

Expr RoundTo(DType dtype, Expr steps, const OptionalExpr& zero_point) {
  const Expr whole = steps.Widen().Apply(Opcode::kRound);
  return (IsPlainZero(zero_point) ? whole : whole + zero_point->Cast(whole.dtype())).Cast(dtype);
}

Expr Quantize(Expr x, const Quantization& by, DType dtype) {
  return RoundTo(dtype, x.Cast(by.scale.dtype()) / by.scale, by.zero_point);
}

Expr Dequantize(Expr q, const Quantization& by) {
  const Expr scale = by.scale.Widen();
  // A float32 would round an int32 before the subtraction.
  const DType exact = ByteSize(q.dtype()) > 2 ? q.dtype() : scale.dtype();
  return Centred(q, by.zero_point, exact).Cast(scale.dtype()) * scale;
}

Expr Requantize(Expr sums, Expr multiplier, const OptionalExpr& zero_point, DType dtype) {
  return RoundTo(dtype, sums.Cast(multiplier.dtype()) * multiplier, zero_point);
}

Quantized QuantizeRows(Expr x) {
  if (x.is_empty()) return QuantizeAlong(x, {x.rank() - 1});
  const auto body = [](Builder& builder, std::span<const Value> inputs) {
    const Expr rows(builder, inputs[0]);
    const auto [values, by] = QuantizeAlong(rows, {rows.rank() - 1});
    return ValuesOf(Exprs{values, by.scale, by.zero_point.value()});
  };
  const TensorType each = x.type().WithDim(-1, 1);
  const Values results = x.builder().AddMany(
      prim::Composite{std::string(composites::kQuantizeRows), {}, body, /*is_rowwise=*/true},
      {x.value()}, {x.type().WithDType(kUint8), each, each.WithDType(kUint8)});
  return {x.Wrap(results[0]), {x.Wrap(results[1]), x.Wrap(results[2])}};
}

Quantized QuantizeDynamically(Expr x) {
  // An image may lie channels-last, and flattening it would be a copy. The composite would not
  // fold.
  const bool is_constant = Is<prim::Constant>(x.builder().graph()[x.value()].primitive);
  const auto [values, by] =
      x.rank() > 3 || is_constant ? QuantizeAlong(x, Iota(x.rank())) : QuantizeRows(x.Flat());
  return {values.Reshape(x.shape()), {by.scale.Reshape({}), by.zero_point.value().Reshape({})}};
}

// Repeating the scales, or padding x, would give more elements than its operands, and so not fold.
Expr InBlocks(Expr x, const Quantization& by, int axis, int64_t block_size,
              absl::FunctionRef<Expr(Expr, const Quantization&)> formula) {
  if (x.is_empty()) return formula(x, {by.scale.Scalar(1)});
  const int64_t before = Product(SizesBefore(x, axis)), after = Product(SizesFrom(x, axis + 1));
  Exprs parts;
  const auto add_blocks = [&](int64_t first, int64_t count, int64_t size) {
    if (count * size == 0) return;
    const auto per_block = [&](Expr all) {
      if (all.rank() == 0) return all;
      return all.Slice(axis, first, count).Reshape({before, count, 1, after});
    };
    Quantization own{per_block(by.scale)};
    if (by.zero_point) own.zero_point = per_block(*by.zero_point);
    const Expr part = x.Slice(axis, first * block_size, count * size);
    parts.push_back(formula(part.Reshape({before, count, size, after}), own).Reshape(part.shape()));
  };
  const int64_t whole = x.dim(axis) / block_size;
  add_blocks(0, whole, block_size);
  add_blocks(whole, 1, x.dim(axis) % block_size);
  return Concat(parts, axis);
}

// Unlike a broadcast against the shifts, a Concat is no larger than its operands, so it folds.
Expr UnpackBits(Expr bytes, int64_t bits) {
  const Expr row = bytes.Reshape({1, bytes.count()});
  Exprs fields;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    const Expr shifted = shift == 0 ? row : row / (1 << shift);
    fields.push_back(shift + bits == 8 ? shifted : shifted.Apply(Opcode::kBitAnd, (1 << bits) - 1));
  }
  return Concat(fields, 0).Transpose({1, 0}).Reshape(
      bytes.type().WithDim(-1, bytes.dim(-1) * (8 / bits)).shape);
}

// The operands of the primitive stay in 8 bits, and the zero points correct its sums.
Expr IntegerMatMul(Expr a, const OptionalExpr& a_zero_point, Expr b,
                   const OptionalExpr& b_zero_point) {
  Expr sums = a.Wrap(a.builder().MatMul(a.value(), b.value(), kInt32));
  if (!IsPlainZero(a_zero_point)) {
    sums = sums - a_zero_point->Cast(kInt32) * Sum(b.Cast(kInt32), {b.rank() - 2});
  }
  if (!IsPlainZero(b_zero_point)) {
    sums =
        sums - b_zero_point->Cast(kInt32) * Sum(Centred(a, a_zero_point, kInt32), {a.rank() - 1});
  }
  return sums;
}

Expr IntegerConv(Expr x, const OptionalExpr& x_zero_point, Expr weight,
                 const OptionalExpr& weight_zero_point, Window window, int64_t groups) {
  const int rank = x.rank();
  const bool is_shifted = !IsPlainZero(x_zero_point);
  const Dims none(window.rank());
  if (is_shifted && (window.pad_before != none || window.pad_after != none)) {
    // Both steps wrap, so only the padding changes.
    x = (x - *x_zero_point)
            .Pad(Joined({{0, 0}, std::exchange(window.pad_before, none)}),
                 Joined({{0, 0}, std::exchange(window.pad_after, none)})) +
        *x_zero_point;
  }
  Expr sums = SumsOfConv(x, weight, window, groups);
  OptionalExpr per_filter;
  if (!IsPlainZero(weight_zero_point)) {
    per_filter = weight_zero_point->AlongAxis(0, rank);
    sums = sums - weight_zero_point->Cast(kInt32).AlongAxis(1, rank) *
                      SumsOfWindows(x, weight, window, groups);
  }
  if (!is_shifted) return sums;
  Dims taps = Iota(rank);
  taps.erase(taps.begin());
  const Expr totals = Sum(Centred(weight, per_filter, kInt32), taps).AlongAxis(1, rank);
  return sums - x_zero_point->Cast(kInt32) * totals;
}

Expr DequantizedMatMul(const Quantized& a, const Quantized& b) {
  const Expr sums = IntegerMatMul(a.values, a.by.zero_point, b.values, b.by.zero_point);
  return sums.Cast(kFloat32) * (a.by.scale.Cast(kFloat32) * b.by.scale.Cast(kFloat32));
}

}  // namespace opserve::ops
