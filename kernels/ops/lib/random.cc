#include "kernels/ops/lib/random.h"

#include <numbers>

#include "kernels/ops/lib/checks.h"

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

Expr RandomPermutation(Expr key, int64_t count) {
  return Ranking(RandomUniform(key, {DType::kFloat64, {count}}), count, /*largest=*/false);
}

}  // namespace opserve::ops
