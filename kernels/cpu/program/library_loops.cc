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

template <Opcode... kOpcodes>
Loop LoopAmong(Opcode opcode) {
  Loop found = nullptr;
  ((found = opcode == kOpcodes ? LibraryLoop<kOpcodes> : found), ...);
  return found;
}

Loop SelectLibraryLoop(Opcode opcode) {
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
