#include "kernels/ops/lib/bits.h"

#include <cmath>
#include <vector>

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/search.h"

namespace opserve::ops {
namespace {

using enum DType;
using enum Opcode;

// An IEEE 754 format. Its values are worked out in float64, in which every step is exact.
class FloatFormat {
 public:
  explicit FloatFormat(DType dtype)
      : sign_bit_(std::exp2(8 * ByteSize(dtype) - 1)),
        fraction_bits_(dtype == kFloat64   ? 52
                       : dtype == kFloat32 ? 23
                       : dtype == kFloat16 ? 10
                                           : 7),
        hidden_bit_(std::exp2(fraction_bits_)),
        top_exponent_(static_cast<int>(sign_bit_ / hidden_bit_) - 1) {}

  // From float64 to uint64.
  Expr Encode(Expr x) const {
    const Expr size = x.Apply(kAbs);
    const Expr binades = Powers(x.builder(), 0).Slice(0, 1, top_exponent_);
    const Expr exponent = SearchSorted(binades, size, /*right=*/true);
    const Expr significand =
        Where(IsFinite(x), size / LastPlace(exponent), (1 + IsNaN(x) / 2) * hidden_bit_);
    const Expr is_negative = Max(Less(x, 0), Less(1 / x, 0));
    return is_negative.Cast(kUint64) * sign_bit_ +
           Max(exponent - 1, 0).Cast(kUint64) * hidden_bit_ + significand.Cast(kUint64);
  }

  // From uint64 to float64.
  Expr Decode(Expr bits) const {
    const Expr exponent = (bits / hidden_bit_).Apply(kBitAnd, top_exponent_);
    const Expr fraction = bits.Apply(kBitAnd, hidden_bit_ - 1);
    const Expr significand = (fraction + Min(exponent, 1) * hidden_bit_).Cast(kFloat64);
    const Expr size = significand * LastPlace(exponent.Cast(kInt64));
    const Expr is_number = Max(Less(exponent, top_exponent_), Not(fraction));
    return WhereElse(is_number, Where(Less(bits, sign_bit_), size, -size), NAN);
  }

 private:
  // For each biased exponent, the power of two that it stands for, over 2^shift.
  Expr Powers(Builder& builder, int shift) const {
    std::vector<double> powers(top_exponent_ + 1, INFINITY);
    for (int exponent = 0; exponent < top_exponent_; ++exponent) {
      powers[exponent] = std::ldexp(1.0, std::max(exponent, 1) - top_exponent_ / 2 - shift);
    }
    return Vector(builder, kFloat64, powers);
  }
  Expr LastPlace(Expr exponent) const {
    return Powers(exponent.builder(), fraction_bits_).Gather(exponent, 0);
  }

  double sign_bit_;
  int fraction_bits_;
  double hidden_bit_;
  int top_exponent_;
};

}  // namespace

Expr LeftShift(Expr x, Expr y) { return x * y.Scalar(2).Apply(kPow, y); }

// A negative number is shifted as its complement, for which dividing rounds the right way.
Expr RightShift(Expr x, Expr y) {
  const Expr fill = -Less(x, 0);
  const Expr leaves_bits = AtMost(0, y) * Less(y, BitsOf(x) - (IsSignedInteger(x.dtype()) ? 1 : 0));
  const Expr shifted = x.Apply(kBitXor, fill) / y.Scalar(2).Apply(kPow, y);
  return WhereElse(leaves_bits, shifted, 0).Apply(kBitXor, fill);
}

Expr BitCast(Expr x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (IsFloat(x.dtype())) x = FloatFormat(x.dtype()).Encode(x.Cast(kFloat64));
  if (!IsFloat(dtype)) return x.Cast(dtype);
  const DType word = ByteSize(dtype) == 2 ? kUint16 : ByteSize(dtype) == 4 ? kUint32 : kUint64;
  return FloatFormat(dtype).Decode(x.Cast(word).Cast(kUint64)).Cast(dtype);
}

}  // namespace opserve::ops
