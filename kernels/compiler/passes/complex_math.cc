// The roots and the inverse functions follow Kahan, "Branch cuts for complex elementary functions".
#include "kernels/compiler/passes/complex_math.h"

#include "kernels/ops/lib/elementwise.h"

namespace opserve {
namespace {

using enum Opcode;
using ops::Expr;

Parts operator+(double a, Parts z) { return {a + z.real, z.imag}; }
Parts operator-(Parts z) { return {-z.real, -z.imag}; }
Parts Conjugate(Parts z) { return {z.real, -z.imag}; }
Parts TimesI(Parts z) { return {-z.imag, z.real}; }
Parts OverI(Parts z) { return {z.imag, -z.real}; }
Parts OfReal(Expr x) { return {x, x.Scalar(0)}; }

Parts Choose(Expr mask, Parts chosen, Parts otherwise) {
  return {Where(mask, chosen.real, otherwise.real), Where(mask, chosen.imag, otherwise.imag)};
}

// `size` with the sign of `x`, which tells -0 from 0.
Expr WithSignOf(Expr x, Expr size) { return Where(Max(Less(x, 0), Less(1 / x, 0)), -size, size); }

// x times a factor, where an x of 0 stays so even if the factor has overflowed.
Expr Scaled(Expr x, Expr factor) { return Where(x, x * factor, x); }

// Smith's method, in which no square can overflow.
Parts Quotient(Parts a, Parts b) {
  const Expr is_wide = AtMost(b.imag.Apply(kAbs), b.real.Apply(kAbs));
  const Parts top = Choose(is_wide, a, OverI(a)), bottom = Choose(is_wide, b, OverI(b));
  const Expr ratio = Where(bottom.imag, bottom.imag / bottom.real, bottom.imag);
  const Expr scale = bottom.real + bottom.imag * ratio;
  return {(top.real + top.imag * ratio) / scale, (top.imag - top.real * ratio) / scale};
}

Parts Sqrt(Parts z) {
  const Expr larger = (z.real.Apply(kAbs) / 2 + ops::Hypot(z.real, z.imag) / 2).Apply(kSqrt);
  const Expr smaller = Where(z.imag, z.imag.Apply(kAbs) / (2 * larger), z.imag.Scalar(0));
  const Expr is_left = Less(z.real, 0);
  return {Where(is_left, smaller, larger), WithSignOf(z.imag, Where(is_left, larger, smaller))};
}

Parts Exp(Parts z) {
  const Expr size = z.real.Apply(kExp);
  return {size * z.imag.Apply(kCos), Scaled(z.imag.Apply(kSin), size)};
}

Parts Expm1(Parts z) {
  const Expr half_sine = (z.imag / 2).Apply(kSin);
  return {z.real.Apply(kExpm1) * z.imag.Apply(kCos) - 2 * half_sine * half_sine, Exp(z).imag};
}

Parts Log(Parts z) {
  return {ops::Hypot(z.real, z.imag).Apply(kLog), z.imag.Apply(kAtan2, z.real)};
}

Parts Log1p(Parts z) {
  const Parts plain = Log(1 + z);
  const Expr excess = z.real * (2 + z.real) + z.imag * z.imag;
  return {Where(Less(excess.Apply(kAbs), 0.5), excess.Apply(kLog1p) / 2, plain.real), plain.imag};
}

// A small whole power is exact where its products are, and so stays on its side of a branch cut.
constexpr int kBitsOfSmallPower = 6;

Parts SmallPower(Parts base, Expr exponent) {
  const Parts one = OfReal(exponent.Scalar(1));
  Parts power = one;
  Expr bits = exponent.Apply(kAbs);
  for (int bit = 0; bit < kBitsOfSmallPower; ++bit) {
    const Expr higher = (bits / 2).Apply(kFloor);
    power = Choose(bits - 2 * higher, power * base, power);
    base = base * base;
    bits = higher;
  }
  return Choose(Less(exponent, 0), Quotient(one, power), power);
}

Parts Power(Parts base, Parts exponent) {
  const Expr is_small = Not(exponent.imag) * Equal(exponent.real, exponent.real.Apply(kFloor)) *
                        Less(exponent.real.Apply(kAbs), 1 << kBitsOfSmallPower);
  const Parts of_others =
      Choose(is_small, SmallPower(base, exponent.real), Exp(exponent * Log(base)));
  const Expr of_zero = Where(Less(0, exponent.real), base.real.Scalar(0), base.real.Scalar(NAN));
  const Parts power = Choose(IsNonzero(base), of_others, {of_zero, of_zero});
  return Choose(IsNonzero(exponent), power, OfReal(of_zero.Scalar(1)));
}

Parts Sinh(Parts z) {
  return {z.real.Apply(kSinh) * z.imag.Apply(kCos),
          Scaled(z.imag.Apply(kSin), z.real.Apply(kCosh))};
}

Parts Cosh(Parts z) {
  return {z.real.Apply(kCosh) * z.imag.Apply(kCos),
          Scaled(z.imag.Apply(kSin), z.real.Apply(kSinh))};
}

Parts Tanh(Parts z) {
  // Beyond this the result is 1 or -1 to the last place, and the squares could overflow.
  const Expr sinh = Clamp(z.real, -40, 40).Apply(kSinh), cosine = z.imag.Apply(kCos);
  const Expr bottom = sinh * sinh + cosine * cosine;
  return {sinh * (1 + sinh * sinh).Apply(kSqrt) / bottom, z.imag.Apply(kSin) * cosine / bottom};
}

Parts Asin(Parts z) {
  const Parts below = Sqrt(1 + -z), above = Sqrt(1 + z);
  return {z.real.Apply(kAtan2, (below * above).real),
          (Conjugate(below) * above).imag.Apply(kAsinh)};
}

Parts Acos(Parts z) {
  const Parts below = Sqrt(1 + -z), above = Sqrt(1 + z);
  return {2 * below.real.Apply(kAtan2, above.real), (Conjugate(above) * below).imag.Apply(kAsinh)};
}

Parts Acosh(Parts z) {
  const Parts below = Sqrt(-1 + z), above = Sqrt(1 + z);
  return {(Conjugate(below) * above).real.Apply(kAsinh), 2 * below.imag.Apply(kAtan2, above.real)};
}

Parts Atanh(Parts z) {
  const Expr x = z.real.Apply(kAbs), y = z.imag, distance = ops::Hypot(1 - x, y);
  return {WithSignOf(z.real, (4 * (x / distance) / distance).Apply(kLog1p) / 4),
          (y.Apply(kAtan2, 1 + x) + y.Apply(kAtan2, 1 - x)) / 2};
}

}  // namespace

Parts operator*(Parts a, Parts b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

Expr IsNonzero(Parts z) { return Not(Not(z.real) * Not(z.imag)); }

std::optional<Parts> ApplyToParts(Opcode opcode, std::span<const Parts> operands) {
  const Parts a = operands.front(), b = operands.back();
  switch (opcode) {
    case kNeg: return -a;
    case kSqrt: return Sqrt(a);
    case kExp: return Exp(a);
    case kExpm1: return Expm1(a);
    case kLog: return Log(a);
    case kLog1p: return Log1p(a);
    case kSigmoid: {
      // exp(-a) would overflow while the result is not yet 0.
      const Expr is_left = Less(a.real, 0);
      const Parts small = Exp(Choose(is_left, a, -a));
      return Quotient(Choose(is_left, small, OfReal(a.real.Scalar(1))), 1 + small);
    }
    case kSinh: return Sinh(a);
    case kCosh: return Cosh(a);
    case kTanh: return Tanh(a);
    case kSin: return OverI(Sinh(TimesI(a)));
    case kCos: return Cosh(TimesI(a));
    case kTan: return OverI(Tanh(TimesI(a)));
    case kAsin: return Asin(a);
    case kAcos: return Acos(a);
    case kAtan: return OverI(Atanh(TimesI(a)));
    case kAsinh: return OverI(Asin(TimesI(a)));
    case kAcosh: return Acosh(a);
    case kAtanh: return Atanh(a);
    case kAdd: return Parts{a.real + b.real, a.imag + b.imag};
    case kSub: return Parts{a.real - b.real, a.imag - b.imag};
    case kMul: return a * b;
    case kDiv: return Quotient(a, b);
    case kPow: return Power(a, b);
    case kEqual: return OfReal(Equal(a.real, b.real) * Equal(a.imag, b.imag));
    case kSelect: return Choose(IsNonzero(a), operands[1], b);
    default: return std::nullopt;
  }
}

}  // namespace opserve
