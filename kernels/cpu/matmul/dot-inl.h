// Dot products within lanes of 32 bits. Only some processors with AVX-512 have the instructions,
// and a Highway target for those would compile every kernel once more. Other targets emulate them.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_MATMUL_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_MATMUL_DOT_INL_H_
#undef OPSERVE_CPU_MATMUL_DOT_INL_H_
#else
#define OPSERVE_CPU_MATMUL_DOT_INL_H_
#endif

#include "kernels/cpu/simd-inl.h"
#include "kernels/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

using Int32s = hn::ScalableTag<int32_t>;
using Int32Vector = hn::Vec<Int32s>;
using Int16s = hn::Repartition<int16_t, Int32s>;

// Or the compiler would do all of a tile's multiplies first, and run out of registers.
HWY_INLINE void KeepInOrder(auto& vector) { asm volatile("" : "+v"(vector.raw)); }

// The sums of neighbouring products of the uint8 in `a` and the int8 in `b`, which saturate.
HWY_INLINE hn::Vec<Int16s> PairSums(Int32Vector a, Int32Vector b) {
  return hn::SatWidenMulPairwiseAdd(Int16s(), hn::BitCast(hn::Repartition<uint8_t, Int32s>(), a),
                                    hn::BitCast(hn::Repartition<int8_t, Int32s>(), b));
}

// Adds the four products of each lane's uint8 in `a` and int8 in `b`, exactly, on any processor.
HWY_INLINE Int32Vector AddQuadsByWidening(Int32Vector sums, Int32Vector a, Int32Vector b) {
  const Int16s halves;
  const auto x = hn::BitCast(hn::RebindToUnsigned<Int16s>(), a);
  const auto y = hn::BitCast(halves, b);
  const auto low = hn::And(hn::BitCast(halves, x), hn::Set(halves, UINT8_MAX));
  const auto high = hn::BitCast(halves, hn::ShiftRight<8>(x));
  sums =
      hn::Add(sums, hn::WidenMulPairwiseAdd(Int32s(), low, hn::ShiftRight<8>(hn::ShiftLeft<8>(y))));
  return hn::Add(sums, hn::WidenMulPairwiseAdd(Int32s(), high, hn::ShiftRight<8>(y)));
}

// Adds the four products of each lane's uint8 in `a` and int8 in `b`. It needs HasQuadDot.
HWY_INLINE Int32Vector AddQuads(Int32Vector sums, Int32Vector a, Int32Vector b) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
#else
  return AddQuadsByWidening(sums, a, b);
#endif
}

// Adds the two products of each lane's bfloat16, and may flush subnormals. It needs HasPairDot.
template <typename V>
HWY_INLINE V AddPairs(V sums, V a, V b) {
#if HWY_TARGET == HWY_AVX3
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
#else
  const hn::DFromV<V> d;
  const V high = hn::BitCast(d, hn::Set(Int32s(), -0x10000));
  const auto low = [&](V x) HWY_ATTR {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(Int32s(), x)));
  };
  return hn::MulAdd(low(a), low(b), hn::MulAdd(hn::And(a, high), hn::And(b, high), sums));
#endif
}

#if HWY_TARGET == HWY_AVX3
inline bool HasQuadDot() { return __builtin_cpu_supports("avx512vnni") != 0; }
inline bool HasPairDot() { return __builtin_cpu_supports("avx512bf16") != 0; }
#else
inline bool HasQuadDot() { return AreDotProductsEmulated(); }
inline bool HasPairDot() { return AreDotProductsEmulated(); }
#endif

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
