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
  hn::StoreU(y, d, to);
  const auto holds =
      hn::And(hn::Gt(x, hn::Set(d, kRange.first)), hn::Lt(x, hn::Set(d, kRange.second)));
  if (HWY_LIKELY(hn::AllTrue(d, holds))) return;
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

using Doubles = hn::ScalableTag<double>;

HWY_INLINE hn::Vec<Doubles> FinitePower(hn::Vec<Doubles> x, hn::Vec<Doubles> y) {
  const Doubles d;
  const auto zero = hn::Zero(d), half = hn::Mul(y, hn::Set(d, 0.5));
  const auto logarithm =
      hn::IfThenElse(hn::Eq(x, zero), hn::Set(d, -1e200), hn::Log(d, hn::Abs(x)));
  const auto size = hn::Exp(d, hn::Clamp(hn::Mul(y, logarithm), hn::Set(d, -200), hn::Set(d, 200)));
  const auto is_whole = hn::Eq(hn::Floor(y), y),
             is_odd = hn::And(is_whole, hn::Ne(hn::Floor(half), half));
  return hn::IfThenElse(hn::AndNot(is_whole, hn::Lt(x, zero)), hn::NaN(d),
                        hn::IfThenElse(is_odd, hn::CopySign(size, x), size));
}

// In float64, whose error stays far below the last place of the result.
HWY_INLINE void Power(const float* bases, const float* exponents, float* to) {
  const Doubles d;
  const hn::Rebind<float, Doubles> narrow;
  const auto x = hn::PromoteTo(d, hn::LoadU(narrow, bases)),
             y = hn::PromoteTo(d, hn::LoadU(narrow, exponents));
  // Squares and cubes are common, and far cheaper as multiplies.
  const auto is_square = hn::Eq(y, hn::Set(d, 2)),
             is_small = hn::Or(is_square, hn::Eq(y, hn::Set(d, 3)));
  auto power = hn::Mul(hn::Mul(x, x), hn::IfThenElse(is_square, hn::Set(d, 1), x));
  if (!hn::AllTrue(d, is_small)) {
    power = hn::IfThenElse(is_small, power, FinitePower(x, y));
    if (HWY_UNLIKELY(!hn::AllTrue(d, hn::IsFinite(hn::Mul(x, y))))) {
      std::array<double, kLanes<Doubles>> lanes;
      hn::StoreU(power, d, lanes.data());
      for (int64_t i = 0; i < kLanes<Doubles>; ++i) {
        if (!std::isfinite(bases[i]) || !std::isfinite(exponents[i]))
          lanes[i] = std::pow(bases[i], exponents[i]);
      }
      power = hn::LoadU(d, lanes.data());
    }
  }
  hn::StoreU(hn::DemoteTo(narrow, power), narrow, to);
}

void PowerLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  Blocks<float, float> block(a, b, result, count);
  do {
    for (int64_t i = 0; i < kBlock; i += kLanes<Doubles>)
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
  // Highway's scalar target would not overflow to infinity.
  if (opcode == kPow && kLanes<Doubles> > 1) return PowerLoop;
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
