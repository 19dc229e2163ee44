#include "kernels/cpu/program/division_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/program/division_loops.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;

// An integer under 2^51 that is added to this stands in the low bits. AVX2 has no conversion.
constexpr double kShift = 0x1.8p52;

template <typename T>
HWY_INLINE V LoadNumbers(const T* from) {
  const hn::Rebind<T, D> tag;
  const auto x = hn::LoadU(tag, from);
  if constexpr (sizeof(T) == 4) {
    return hn::PromoteTo(D(), x);
  } else {
    const V shift = hn::Set(D(), kShift);
    const auto fits = hn::Eq(hn::ShiftRight<50>(hn::BitCast(hn::RebindToUnsigned<D>(), hn::Abs(x))),
                             hn::Zero(hn::RebindToUnsigned<D>()));
    return hn::IfThenElse(hn::RebindMask(D(), fits),
                          hn::Sub(hn::BitCast(D(), hn::Add(x, hn::BitCast(tag, shift))), shift),
                          hn::NaN(D()));
  }
}

template <typename T>
HWY_INLINE void StoreNumbers(V x, T* to) {
  const hn::Rebind<T, D> tag;
  if constexpr (sizeof(T) == 4) {
    hn::StoreU(hn::DemoteTo(tag, x), tag, to);
  } else {
    const V shift = hn::Set(D(), kShift);
    hn::StoreU(hn::Sub(hn::BitCast(tag, hn::Add(x, shift)), hn::BitCast(tag, shift)), tag, to);
  }
}

template <Opcode kOpcode, typename T>
void DivisionLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  // Below this, rounding takes no quotient to a whole number, and its product is exact.
  const V limit = hn::Set(D(), std::is_same_v<T, float> ? 0x1p24
                               : sizeof(T) == 4         ? 0x1p31
                                                        : 0x1p50);
  Blocks<T, T> block(a, b, result, count);
  do {
    for (int64_t i = 0; i < kBlock; i += kLanes<D>) {
      const V x = LoadNumbers(block.a() + i), y = LoadNumbers(block.b() + i),
              quotient = hn::Div(x, y);
      if (HWY_LIKELY(
              hn::AllTrue(D(), hn::And(hn::Lt(hn::Abs(quotient), limit), hn::IsFinite(y))))) {
        const V whole = hn::Trunc(quotient);
        StoreNumbers(kOpcode == Opcode::kDiv ? whole : hn::CopySign(hn::NegMulAdd(whole, y, x), x),
                     block.result() + i);
        continue;
      }
      for (int64_t j = i; j < i + kLanes<D>; ++j)
        block.result()[j] = scalar::Function<kOpcode>::Apply(block.a()[j], block.b()[j]);
    }
  } while (block.Next());
}

Loop SelectDivisionLoop(Opcode opcode, DType dtype) {
  using enum Opcode;
  if (opcode != kDiv && opcode != kRemainder) return nullptr;
  switch (dtype) {
    case DType::kInt32:
      return opcode == kDiv ? DivisionLoop<kDiv, int32_t> : DivisionLoop<kRemainder, int32_t>;
    case DType::kInt64:
      return opcode == kDiv ? DivisionLoop<kDiv, int64_t> : DivisionLoop<kRemainder, int64_t>;
    case DType::kFloat32: return opcode == kDiv ? nullptr : DivisionLoop<kRemainder, float>;
    default: return nullptr;
  }
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(SelectDivisionLoop);

Loop DivisionLoopFor(Opcode opcode, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(SelectDivisionLoop)(opcode, dtype);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
