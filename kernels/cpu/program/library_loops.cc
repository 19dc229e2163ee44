#include "kernels/cpu/program/library_loops.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/program/library_loops.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/program/apply-inl.h"
// And this must follow Highway's own.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using enum Opcode;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

template <Opcode kOpcode>
HWY_INLINE V Approximate(V x) {
  const D d;
  if constexpr (kOpcode == kAcos) return hn::Acos(d, x);
  if constexpr (kOpcode == kAcosh) return hn::Acosh(d, x);
  if constexpr (kOpcode == kAsin) return hn::Asin(d, x);
  if constexpr (kOpcode == kAsinh) return hn::Asinh(d, x);
  if constexpr (kOpcode == kAtan) return hn::Atan(d, x);
  if constexpr (kOpcode == kAtanh) return hn::Atanh(d, x);
  if constexpr (kOpcode == kExpm1) return hn::Expm1(d, x);
  if constexpr (kOpcode == kLog1p) return hn::Log1p(d, x);
  if constexpr (kOpcode == kSinh) return hn::Sinh(d, x);
  if constexpr (kOpcode == kTan) return hn::Div(Apply<kSin>(d, x, x), Apply<kCos>(d, x, x));
  if constexpr (kOpcode == kCosh) {
    const V half = hn::Set(d, 0.5), power = Apply<kExp>(d, x, x);
    return hn::MulAdd(power, half, hn::Div(half, power));
  }
}

// The open range in which that holds.
constexpr std::pair<float, float> RangeOf(Opcode opcode) {
  switch (opcode) {
    case kAcos:
    case kAsin:
    case kAtanh: return {-1, 1};
    case kAcosh: return {1, 1e18};
    case kLog1p: return {-1, 1e18};
    case kCosh:
    case kExpm1:
    case kSinh: return {-80, 80};
    default: return {-1e18, 1e18};
  }
}

// Each lane is right by itself, so no result depends on its neighbours.
template <Opcode kOpcode>
HWY_INLINE void Compute(const float* from, float* to) {
  const D d;
  constexpr auto kRange = RangeOf(kOpcode);
  const V x = hn::LoadU(d, from);
  V y = Approximate<kOpcode>(x);
  // The others pass through 0 with a slope of 1. This keeps its sign, and the subnormals.
  if constexpr (kOpcode != kAcos && kOpcode != kAcosh && kOpcode != kCosh) {
    y = hn::IfThenElse(hn::Lt(hn::Abs(x), hn::Set(d, 0x1p-30)), x, y);
  }
  const V low = hn::Set(d, kRange.first), high = hn::Set(d, kRange.second);
  // A range that ends at 1 or -1 is the function's domain on that side.
  auto is_undefined = hn::MaskFalse(d);
  if constexpr (kRange.first >= -1) is_undefined = hn::Lt(x, low);
  if constexpr (kRange.second == 1) is_undefined = hn::Or(is_undefined, hn::Gt(x, high));
  hn::StoreU(hn::IfThenElse(is_undefined, hn::NaN(d), y), d, to);
  const auto holds = hn::And(hn::Gt(x, low), hn::Lt(x, high));
  if (HWY_LIKELY(hn::AllTrue(d, hn::Or(holds, is_undefined)))) return;
  std::array<float, kLanes<D>> lanes;  // The result may have replaced them.
  hn::StoreU(x, d, lanes.data());
  for (int64_t i = 0; i < kLanes<D>; ++i) {
    if (lanes[i] > kRange.first && lanes[i] < kRange.second) continue;
    to[i] = scalar::Function<kOpcode>::Apply(lanes[i], lanes[i], lanes[i]);
  }
}

template <Opcode kOpcode>
void LibraryLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  Blocks<float, float> block(a, b, result, count);
  do {
    for (int64_t i = 0; i < kBlock; i += kLanes<D>)
      Compute<kOpcode>(block.a() + i, block.result() + i);
  } while (block.Next());
}

// From the arctangent of a ratio that is at most 1.
HWY_INLINE V Angle(V y, V x) {
  const D d;
  const V rise = hn::Abs(y), run = hn::Abs(x), longer = MaxOrNan(rise, run),
          pi = hn::Set(d, std::numbers::pi_v<float>);
  const V ratio =
      hn::IfThenElse(hn::Eq(rise, run), hn::Set(d, 1), hn::Div(hn::Min(rise, run), longer));
  V angle = hn::IfThenZeroElse(hn::Eq(longer, hn::Zero(d)), hn::Atan(d, ratio));
  angle = hn::IfThenElse(hn::Gt(rise, run), hn::MulSub(pi, hn::Set(d, 0.5), angle), angle);
  angle = hn::IfThenElse(hn::IsNegative(x), hn::Sub(pi, angle), angle);
  return hn::IfThenElse(hn::IsNaN(longer), longer, hn::CopySign(angle, y));
}

void AngleLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  Blocks<float, float> block(a, b, result, count);
  do {
    for (int64_t i = 0; i < kBlock; i += kLanes<D>)
      hn::StoreU(Angle(hn::LoadU(D(), block.a() + i), hn::LoadU(D(), block.b() + i)), D(),
                 block.result() + i);
  } while (block.Next());
}

using Doubles = hn::Repartition<double, D>;

// (2^n (1 + f))^y in float64, to 1e-10, so that rounding it gives an exact power where there is
// one.
HWY_INLINE hn::Vec<Doubles> WidePower(hn::Vec<Doubles> n, hn::Vec<Doubles> f, hn::Vec<Doubles> y) {
  const Doubles d;
  const hn::RebindToSigned<Doubles> ints;
  // log(1 + f) is 2 atanh(s).
  const auto s = hn::Div(f, hn::Add(f, hn::Set(d, 2)));
  const auto series =
      math::Polynomial(hn::Mul(s, s), 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13);
  const auto octaves = hn::MulAdd(hn::Mul(s, hn::Set(d, 2 * std::numbers::log2e)), series, n);
  const auto power = hn::Clamp(hn::Mul(y, octaves), hn::Set(d, -200), hn::Set(d, 200));
  const auto shift = hn::Set(d, 0x1.8p52), shifted = hn::Add(power, shift);
  const auto r = hn::Mul(hn::Sub(power, hn::Sub(shifted, shift)), hn::Set(d, std::numbers::ln2));
  const auto growth = math::Polynomial(r, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120,
                                       1.0 / 720, 1.0 / 5040, 1.0 / 40320);
  return hn::BitCast(
      d, hn::Add(hn::BitCast(ints, growth), hn::ShiftLeft<52>(hn::BitCast(ints, shifted))));
}

// Applies `function` to each half of the operands, as float64.
HWY_INLINE V InHalves(auto function, auto... operands) {
  const hn::Half<D> half;
  return hn::Combine(D(), hn::DemoteTo(half, function(hn::PromoteUpperTo(Doubles(), operands)...)),
                     hn::DemoteTo(half, function(hn::PromoteLowerTo(Doubles(), operands)...)));
}

HWY_INLINE V FinitePower(V x, V y) {
  const D d;
  const V zero = hn::Zero(d), half = hn::Mul(y, hn::Set(d, 0.5));
  const math::Octaves split = math::SplitOctaves(hn::Abs(x));
  const V whole = hn::IfThenElse(hn::Eq(x, zero), hn::Neg(hn::Inf(d)), split.whole);
  const V size = InHalves([](auto... parts) HWY_ATTR
                          __attribute__((always_inline)) { return WidePower(parts...); },
                          whole, split.fraction, y);
  const auto is_whole = hn::Eq(hn::Floor(y), y),
             is_odd = hn::And(is_whole, hn::Ne(hn::Floor(half), half));
  return hn::IfThenElse(hn::AndNot(is_whole, hn::Lt(x, zero)), hn::NaN(d),
                        hn::IfThenElse(is_odd, hn::CopySign(size, x), size));
}

HWY_INLINE void Power(const float* bases, const float* exponents, float* to) {
  const D d;
  const V x = hn::LoadU(d, bases), y = hn::LoadU(d, exponents);
  // Squares are common, and far cheaper as multiplies.
  const auto is_square = hn::Eq(y, hn::Set(d, 2));
  V power = hn::Mul(x, x);
  if (hn::AllTrue(d, is_square)) return hn::StoreU(power, d, to);
  const auto is_cube = hn::Eq(y, hn::Set(d, 3));
  if (!hn::AllFalse(d, is_cube)) {
    power = hn::IfThenElse(
        is_cube, InHalves([](auto wide) HWY_ATTR { return hn::Mul(hn::Mul(wide, wide), wide); }, x),
        power);
    if (hn::AllTrue(d, is_cube)) return hn::StoreU(power, d, to);
  }
  power = hn::IfThenElse(hn::Or(is_square, is_cube), power, FinitePower(x, y));
  power = hn::IfThenElse(hn::Eq(y, hn::Zero(d)), hn::Set(d, 1), power);
  if (HWY_UNLIKELY(!hn::AllTrue(d, hn::And(hn::IsFinite(x), hn::IsFinite(y))))) {
    std::array<float, kLanes<D>> lanes;
    hn::StoreU(power, d, lanes.data());
    for (int64_t i = 0; i < kLanes<D>; ++i) {
      if (!std::isfinite(bases[i]) || !std::isfinite(exponents[i]))
        lanes[i] = std::pow(bases[i], exponents[i]);
    }
    power = hn::LoadU(d, lanes.data());
  }
  hn::StoreU(power, d, to);
}

void PowerLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  Blocks<float, float> block(a, b, result, count);
  do {
    for (int64_t i = 0; i < kBlock; i += kLanes<D>)
      Power(block.a() + i, block.b() + i, block.result() + i);
  } while (block.Next());
}

template <Opcode... kOpcodes>
Loop LoopAmong(Opcode opcode) {
  Loop found = nullptr;
  ((found = opcode == kOpcodes ? LibraryLoop<kOpcodes> : found), ...);
  return found;
}

Loop SelectLibraryLoop(Opcode opcode) {
  if (opcode == kAtan2) return AngleLoop;
  if (opcode == kPow) return PowerLoop;
  return LoopAmong<kAcos, kAcosh, kAsin, kAsinh, kAtan, kAtanh, kCosh, kExpm1, kLog1p, kSinh, kTan>(
      opcode);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(SelectLibraryLoop);

Loop LibraryLoopFor(Opcode opcode) { return HWY_DYNAMIC_DISPATCH(SelectLibraryLoop)(opcode); }

}  // namespace opserve::cpu
#endif  // HWY_ONCE
