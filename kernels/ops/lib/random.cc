#include "kernels/ops/lib/random.h"

#include <bit>
#include <numbers>

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/scan.h"

namespace opserve::ops {
namespace {

using enum Opcode;

// Of x [2,count].
Expr Row(Expr x, int row, const Dims& shape) { return x.Slice(0, row, 1).Reshape(shape); }

Expr Bits(Expr key, Dims shape) {
  return Emit(prim::RandomBits{}, {key}, {DType::kUint32, std::move(shape)});
}

}  // namespace

absl::Status CheckKey(Expr key) {
  return CheckShape("key", key, {prim::RandomBits::kKeyWords}, "a Philox key and its counter");
}

// The centre of one of as many equal cells as the float can tell apart.
Expr RandomUniform(Expr key, const TensorType& type) {
  if (type.dtype != DType::kFloat64) {
    return (Bits(key, type.shape).Apply(kBitAnd, 0x7fffff).Cast(DType::kFloat32) + 0.5) * 0x1p-23;
  }
  const Expr bits = Bits(key, {2, type.element_count()});
  const Expr high = Row(bits, 0, type.shape).Apply(kBitAnd, 0xfffff).Cast(DType::kFloat64);
  return (high * 0x1p32 + Row(bits, 1, type.shape).Cast(DType::kFloat64) + 0.5) * 0x1p-52;
}

// The Box-Muller transform.
Expr RandomNormal(Expr key, const TensorType& type) {
  const Expr pairs = RandomUniform(key, {type.dtype, {2, type.element_count()}});
  const Expr radius = (Row(pairs, 0, type.shape).Apply(kLog) * -2).Apply(kSqrt);
  return radius * (Row(pairs, 1, type.shape) * (2 * std::numbers::pi)).Apply(kCos);
}

Expr RandomFraction(Expr key, const TensorType& type) {
  const Expr drawn = RandomUniform(key, type);
  if (drawn.dtype() == type.dtype) return drawn;
  const double cells = type.dtype == DType::kFloat16 ? 0x1p11 : 0x1p8;
  return (drawn * cells).Apply(kFloor) / cells;
}

Expr RandomMask(Expr key, const Dims& shape, Expr chance) {
  return Less(RandomUniform(key, {chance.dtype(), shape}), chance.Widen());
}

Expr RandomMask(Expr key, const Dims& shape, double chance) {
  return RandomMask(key, shape, Full(key.builder(), {DType::kFloat32, {}}, chance));
}

Expr ScaleKept(Expr x, Expr mask, double keep_prob) {
  const Expr wide = IsFloat(x.dtype()) ? x.Widen() : x.Cast(DType::kFloat64);
  return Where(mask, wide / (keep_prob > 0 ? keep_prob : 1), wide.Scalar(0)).Cast(x.dtype());
}

// A binary search for the first class whose running total is above each draw.
Expr RandomClasses(Expr key, Expr weights, int64_t count) {
  const int64_t rows = weights.dim(0), last = weights.dim(1) - 1;
  const Expr totals = CumSum(weights, 1);
  const Expr draws = RandomUniform(key, {DType::kFloat64, {rows, count}});
  const Expr wanted = draws * totals.Slice(1, last, 1);
  const Expr starts = (Arange(key.builder(), rows) * (last + 1)).AlongAxis(0, 2);
  Expr passed = starts.Scalar(0).Broadcast(draws.shape());
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(last)); step > 0; step /= 2) {
    const Expr next = Min(passed + step, last);
    passed = Where(AtMost(totals.Flat().Gather(starts + next - 1, 0), wanted), next, passed);
  }
  return passed;
}

Expr WeightsOfLogits(Expr logits) {
  return (logits - logits.Reduce(prim::Reduction::kMax, {1})).Apply(kExp);
}

Expr RandomPermutation(Expr key, int64_t count) {
  return Ranking(RandomUniform(key, {DType::kFloat64, {count}}), count, /*largest=*/false);
}

}  // namespace opserve::ops
