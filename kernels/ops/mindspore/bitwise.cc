// Ops on the bits of numbers, and on divisors.

#include <cfloat>
#include <cmath>

#include "kernels/ops/lib/bits.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/pointwise.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

// Of a uint32: the counts of pairs, of nibbles and of bytes, which a product then adds up.
Expr OnesIn(Expr word) {
  const Expr pairs = word - word.Apply(kShiftRight, 1).Apply(kBitAnd, 0x55555555);
  const Expr nibbles =
      pairs.Apply(kBitAnd, 0x33333333) + pairs.Apply(kShiftRight, 2).Apply(kBitAnd, 0x33333333);
  const Expr bytes = (nibbles + nibbles.Apply(kShiftRight, 4)).Apply(kBitAnd, 0x0f0f0f0f);
  return (bytes * 0x01010101).Apply(kShiftRight, 24);
}

Expr PopulationCount(Expr x) {
  const Expr low = x.Cast(DType::kUint32);
  if (BitsOf(x) < 64)
    return OnesIn(low.Apply(kBitAnd, std::exp2(BitsOf(x)) - 1)).Cast(DType::kUint8);
  const Expr high = x.Apply(kShiftRight, 32).Cast(DType::kUint32);
  return (OnesIn(low) + OnesIn(high)).Cast(DType::kUint8);
}

Expr Lcm(Expr x, Expr y) { return (x / x.Apply(kGcd, y) * y).Apply(kAbs); }

// After Rump, Zimmermann, Boldo and Melquiond: x plus just over half of its last place rounds to
// its neighbour. Small numbers are scaled first, since that step would underflow.
Expr NextAfter(Expr x, Expr y) {
  const bool is_single = x.dtype() == DType::kFloat32;
  const double roundoff = (is_single ? FLT_EPSILON : DBL_EPSILON) / 2;
  const double least_normal = is_single ? FLT_MIN : DBL_MIN;
  const Expr direction = Less(x, y) - Less(y, x), size = x.Apply(kAbs);
  const Expr scale = WhereElse(Less(size, least_normal / roundoff), x.Scalar(1 / roundoff), 1);
  const Expr step = Where(Less(size, 2 * least_normal), x.Scalar(2 * least_normal),
                          size * scale * (roundoff * (1 + 2 * roundoff)));
  const Expr next = Where(IsInf(x), -direction * LargestFinite(x.dtype()),
                          (x * scale + StopGradient(direction * step)) / scale);
  return Where(direction, next, Where(IsNaN(x), x, y));
}

struct CompareAndBitpack {
  absl::StatusOr<Expr> Lower(Expr x, Expr threshold) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank));
    if (x.dim(-1) % 8 != 0)
      return BadShape("the last size of x must be a multiple of 8, got {}", x.type());
    ASSIGN_OR_RETURN(const Expr limit, AsScalar("threshold", threshold));
    const Expr bits = (x.dtype() == DType::kBool ? x : Less(limit, x)).Cast(DType::kUint8);
    const Expr places = Ints(x.builder(), {128, 64, 32, 16, 8, 4, 2, 1}).Cast(DType::kUint8);
    return Sum(bits.Reshape({x.count() / 8, 8}) * places, {1})
        .Reshape(x.type().WithDim(-1, x.dim(-1) / 8).shape);
  }
};

}  // namespace

std::vector<OpDef> BitwiseOps() {
  std::vector<DType> bits = AnyDTypes();
  std::erase_if(bits, IsFloat);
  std::vector<DType> integers = bits;
  std::erase(integers, DType::kBool);
  constexpr Domain kShifts{0, 7, Domain::Edges::kNone}, kFactors{-100, 100, Domain::Edges::kNone};
  return {
      DefineBinary("BitwiseAnd", kBitAnd, "x & y, broadcast.", {}, bits),
      DefineBinary("BitwiseOr", kBitOr, "x | y, broadcast.", {}, bits),
      DefineBinary("BitwiseXor", kBitXor, "x ^ y, broadcast.", {}, bits),
      DefineUnary("Invert", integers, "Flips each bit.", Complement),
      DefineBinary("LeftShift", kShiftLeft,
                   "x << y, broadcast. A negative or too large y shifts all bits out.", kShifts,
                   integers),
      DefineBinary(
          "RightShift", kShiftRight,
          "x >> y, broadcast, which keeps the sign. A negative or too large y shifts all bits out.",
          kShifts, integers),
      DefineUnary("PopulationCount", integers, "How many bits are 1, as uint8.", PopulationCount),
      DefineBinary("Gcd", kGcd, "The greatest common divisor, broadcast.", kFactors, IndexDTypes()),
      DefineBinary("Lcm", Lcm, "The least common multiple, broadcast.", kFactors, IndexDTypes()),
      DefineBinary("NextAfter", NextAfter, "The neighbour of x in the direction of y, broadcast.",
                   {}, {DType::kFloat32, DType::kFloat64}),
      DefineOp({"CompareAndBitpack",
                {Shaped("x", "N8"), Shaped("threshold", "")},
                AnyDTypes(),
                "Packs x > threshold, or a bool x itself, into uint8 along the last axis, highest "
                "bit first."},
               CompareAndBitpack()),
  };
}

}  // namespace opserve::ops::mindspore
