#include "kernels/cpu/program/vector_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/program/vector_loops.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/program/apply-inl.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using enum Opcode;

template <Opcode kOpcode, typename D, typename V = hn::Vec<D>>
HWY_INLINE V ApplyToNumbers(D d, V a, V b) {
  constexpr bool kHasNoNan = std::is_integral_v<hn::TFromD<D>>;
  if constexpr (kHasNoNan && kOpcode == kMaximum) {
    return hn::Max(a, b);
  } else if constexpr (kHasNoNan && kOpcode == kMinimum) {
    return hn::Min(a, b);
  } else if constexpr (kOpcode == kBitAnd) {
    return hn::And(a, b);
  } else if constexpr (kOpcode == kBitOr) {
    return hn::Or(a, b);
  } else if constexpr (kOpcode == kBitXor) {
    return hn::Xor(a, b);
  } else if constexpr (kOpcode == kShiftLeft || kOpcode == kShiftRight) {
    const V last = hn::Set(d, 8 * sizeof(hn::TFromD<D>) - 1), count = hn::And(b, last);
    const auto is_shift = hn::Eq(count, b);
    if constexpr (kOpcode == kShiftLeft) return hn::IfThenElseZero(is_shift, hn::Shl(a, count));
    return hn::IfThenElse(is_shift, hn::Shr(a, count), hn::VecFromMask(d, hn::Lt(a, hn::Zero(d))));
  } else {
    return Apply<kOpcode>(d, a, b);
  }
}

template <Opcode kOpcode, typename From, typename To = From>
void VectorLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  using D = hn::CappedTag<Wide<From>, kBlock>;
  const D d;
  Blocks<From, To> block(a, b, result, count);
  do {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kBlock; i += kLanes<D>) {
      const auto value =
          ApplyToNumbers<kOpcode>(d, LoadWide(d, block.a() + i), LoadWide(d, block.b() + i));
      StoreNarrow(value, d, block.result() + i);
    }
  } while (block.Next());
}

template <Opcode kOpcode, typename T>
void TernaryVectorLoop(Operand a, Operand b, Operand c, std::byte* result, int64_t count) {
  using D = hn::CappedTag<Wide<T>, kBlock>;
  const D d;
  Blocks<T, T> block(a, b, result, count), third(c, c, result, count);
  do {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kBlock; i += kLanes<D>) {
      const auto value = Apply<kOpcode>(d, LoadWide(d, block.a() + i), LoadWide(d, block.b() + i),
                                        LoadWide(d, third.a() + i));
      StoreNarrow(value, d, block.result() + i);
    }
  } while (block.Next() && third.Next());
}

template <Opcode kOpcode, typename D, typename V = hn::Vec<D>>
inline constexpr bool kHasVectorForm =
    !std::is_void_v<decltype(Apply<kOpcode>(D(), V(), V(), V()))>;

template <typename T>
FunctionLoop FloatLoop(Opcode opcode) {
  FunctionLoop found;
  scalar::VisitFunction<float>(opcode, [&]<typename F>(F) {
    if constexpr (kHasVectorForm<F::kOpcode, hn::ScalableTag<Wide<T>>>) {
      if constexpr (F::kOperandCount == 3) {
        found.ternary = TernaryVectorLoop<F::kOpcode, T>;
      } else {
        found.loop = VectorLoop<F::kOpcode, T>;
      }
      found.is_vectorized = true;
    }
  });
  return found;
}

template <typename T, Opcode... kOpcodes>
FunctionLoop LoopAmong(Opcode opcode) {
  FunctionLoop found;
  ((found = opcode == kOpcodes
                ? FunctionLoop{.loop = VectorLoop<kOpcodes, T>, .is_vectorized = true}
                : found),
   ...);
  return found;
}

// What arithmetic on indices and masks needs.
template <typename T>
FunctionLoop IndexLoop(Opcode opcode) {
  if (opcode == kSelect) return {.ternary = TernaryVectorLoop<kSelect, T>, .is_vectorized = true};
  return LoopAmong<T, kAdd, kSub, kMul, kMaximum, kMinimum, kEqual, kLess, kLessEqual, kBitAnd,
                   kBitOr, kBitXor, kShiftLeft, kShiftRight>(opcode);
}

FunctionLoop SelectLoop(Opcode opcode, DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUint8: return IndexLoop<uint8_t>(opcode);
    case DType::kInt32: return IndexLoop<int32_t>(opcode);
    case DType::kUint32: return IndexLoop<uint32_t>(opcode);
    case DType::kInt64: return IndexLoop<int64_t>(opcode);
    case DType::kFloat16: return FloatLoop<Float16>(opcode);
    case DType::kBFloat16: return FloatLoop<BFloat16>(opcode);
    case DType::kFloat32: return FloatLoop<float>(opcode);
    case DType::kFloat64: return FloatLoop<double>(opcode);
    default: return {};
  }
}

// Among bytes, int32 and float32, through int32 lanes. A float goes only to a byte.
template <typename From, typename To>
void IntegerCastLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  using D = hn::ScalableTag<int32_t>;
  const hn::Rebind<From, D> from;
  const hn::Rebind<To, D> to;
  Blocks<From, To> block(a, b, result, count);
  do {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kBlock; i += kLanes<D>) {
      const auto x = hn::LoadU(from, block.a() + i);
      hn::Vec<D> whole;
      if constexpr (std::is_same_v<From, float>) {
        // Demoting saturates, so the clamp only has to keep it within int32.
        const auto bounded = hn::Clamp(x, hn::Set(from, -256), hn::Set(from, 256));
        whole = hn::ConvertInRangeTo(D(), hn::IfThenZeroElse(hn::IsNaN(x), bounded));
      } else if constexpr (sizeof(From) == 1) {
        whole = hn::PromoteTo(D(), x);
      } else {
        whole = x;
      }
      if constexpr (std::is_same_v<To, float>) {
        hn::StoreU(hn::ConvertTo(to, whole), to, block.result() + i);
      } else if constexpr (sizeof(To) == 1) {
        hn::StoreU(hn::DemoteTo(to, whole), to, block.result() + i);
      } else {
        hn::StoreU(whole, to, block.result() + i);
      }
    }
  } while (block.Next());
}

// To and from int64, from float32 to int32 and float64, and to bool.
template <typename From, typename To>
void IndexCastLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  constexpr bool kToBool = std::is_same_v<To, bool>;
  using Stored = std::conditional_t<kToBool, uint8_t, To>;
  using D = hn::ScalableTag<std::conditional_t<(sizeof(From) > sizeof(To)), From, To>>;
  const hn::Rebind<From, D> from;
  const hn::Rebind<Stored, D> to;
  const hn::RebindToUnsigned<D> bits;
  Blocks<From, Stored> block(a, b, result, count);
  do {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kBlock; i += kLanes<D>) {
      auto x = hn::LoadU(from, block.a() + i);
      Stored* target = block.result() + i;
      if constexpr (std::is_same_v<From, float> && std::is_integral_v<To> && !kToBool)
        x = hn::IfThenZeroElse(hn::IsNaN(x), x);
      if constexpr (kToBool) {
        const auto is_zero = hn::RebindMask(bits, hn::Eq(x, hn::Zero(from)));
        hn::StoreU(hn::TruncateTo(to, hn::IfThenZeroElse(is_zero, hn::Set(bits, 1))), to, target);
      } else if constexpr (sizeof(To) > sizeof(From)) {
        hn::StoreU(hn::PromoteTo(to, x), to, target);
      } else if constexpr (sizeof(To) == sizeof(From)) {
        hn::StoreU(hn::ConvertTo(to, x), to, target);
      } else {
        const hn::RebindToUnsigned<decltype(to)> narrow;
        hn::StoreU(hn::BitCast(to, hn::TruncateTo(narrow, hn::BitCast(bits, x))), to, target);
      }
    }
  } while (block.Next());
}

void TruthLoop(Operand a, Operand /*b*/, std::byte* result, int64_t count) {
  std::array<uint8_t, kBlock> ones;
  ones.fill(1);
  VectorLoop<kMinimum, uint8_t>(a, {reinterpret_cast<const std::byte*>(ones.data()), 0}, result,
                                count);
}

template <typename Byte>
Loop CastLoopFromByte(DType to) {
  if (to == DType::kBool) return TruthLoop;
  if (to == DType::kUint8) return VectorLoop<kCast, uint8_t>;
  if (to == DType::kInt64) return IndexCastLoop<Byte, int64_t>;
  if (to == DType::kFloat32) return IntegerCastLoop<Byte, float>;
  return to == DType::kInt32 ? IntegerCastLoop<Byte, int32_t> : nullptr;
}

template <typename From>
Loop CastLoopFrom(DType to) {
  if constexpr (std::is_same_v<From, float>) {
    if (to == DType::kBool) return IndexCastLoop<float, bool>;
    if (to == DType::kInt32) return IndexCastLoop<float, int32_t>;
    if (to == DType::kInt64) return IndexCastLoop<float, int64_t>;
    if (to == DType::kFloat64) return IndexCastLoop<float, double>;
    if (to == DType::kInt8) return IntegerCastLoop<float, int8_t>;
    if (to == DType::kUint8) return IntegerCastLoop<float, uint8_t>;
  }
  switch (to) {
    case DType::kFloat16: return VectorLoop<kCast, From, Float16>;
    case DType::kBFloat16: return VectorLoop<kCast, From, BFloat16>;
    case DType::kFloat32: return VectorLoop<kCast, From, float>;
    default: return nullptr;
  }
}

Loop SelectCastLoop(DType from, DType to) {
  switch (from) {
    case DType::kInt8: return CastLoopFromByte<int8_t>(to);
    case DType::kBool:
    case DType::kUint8: return CastLoopFromByte<uint8_t>(to);
    case DType::kInt32:
      if (to == DType::kBool) return IndexCastLoop<int32_t, bool>;
      if (to == DType::kInt64) return IndexCastLoop<int32_t, int64_t>;
      return to == DType::kFloat32 ? IntegerCastLoop<int32_t, float> : nullptr;
    case DType::kInt64:
      if (to == DType::kBool) return IndexCastLoop<int64_t, bool>;
      return to == DType::kInt32 ? IndexCastLoop<int64_t, int32_t> : nullptr;
    case DType::kFloat16: return CastLoopFrom<Float16>(to);
    case DType::kBFloat16: return CastLoopFrom<BFloat16>(to);
    case DType::kFloat32: return CastLoopFrom<float>(to);
    default: return nullptr;
  }
}

// The value that changes no other.
template <Opcode kOpcode, typename D>
HWY_INLINE hn::Vec<D> Neutral(D d) {
  if constexpr (kOpcode == kAdd) return hn::Zero(d);
  if constexpr (kOpcode == kMul) return hn::Set(d, 1);
  if constexpr (kOpcode == kMaximum) return hn::Neg(hn::Inf(d));
  if constexpr (kOpcode == kMinimum) return hn::Inf(d);
}

template <Opcode kOpcode, typename D>
HWY_INLINE hn::TFromD<D> FoldLanes(D /*d*/, hn::Vec<D> v) {
  if constexpr (kLanes<D> == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<D> half;
    return FoldLanes<kOpcode>(half,
                              Apply<kOpcode>(half, hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

// Combines `count` whole vectors that lie `stride` apart, in four chains to hide the latency.
template <Opcode kOpcode, typename D, typename T>
HWY_INLINE hn::Vec<D> FoldVectors(D d, const T* from, int64_t stride, int64_t count) {
  hn::Vec<D> a = Neutral<kOpcode>(d);
  if (count >= 4) {
    hn::Vec<D> b = a, c = a, e = a;
    for (; count >= 4; count -= 4, from += 4 * stride) {
      a = Apply<kOpcode>(d, a, hn::LoadU(d, from));
      b = Apply<kOpcode>(d, b, hn::LoadU(d, from + stride));
      c = Apply<kOpcode>(d, c, hn::LoadU(d, from + 2 * stride));
      e = Apply<kOpcode>(d, e, hn::LoadU(d, from + 3 * stride));
    }
    a = Apply<kOpcode>(d, Apply<kOpcode>(d, a, b), Apply<kOpcode>(d, c, e));
  }
  for (; count > 0; --count, from += stride) a = Apply<kOpcode>(d, a, hn::LoadU(d, from));
  return a;
}

template <typename T, Opcode kOpcode>
void FoldEachRow(const std::byte* values, int64_t rows, int64_t columns, std::byte* result) {
  using D = hn::ScalableTag<T>;
  const D d;
  const T* row = reinterpret_cast<const T*>(values);
  const T* end = row + rows * columns;
  const int64_t vectors = columns / kLanes<D>, rest = columns % kLanes<D>;
  const auto in_rest = hn::FirstN(d, rest);
  for (int64_t r = 0; r < rows; ++r, row += columns) {
    auto total = FoldVectors<kOpcode>(d, row, kLanes<D>, vectors);
    if (rest > 0) {
      const auto tail = LoadWideBefore(d, row + columns - rest, end);
      total = Apply<kOpcode>(d, total, hn::IfThenElse(in_rest, tail, Neutral<kOpcode>(d)));
    }
    reinterpret_cast<T*>(result)[r] = FoldLanes<kOpcode>(d, total);
  }
}

// Lanes past the last column read into the next row, and land in the unused tail of `result`.
template <typename T, Opcode kOpcode>
void FoldEachColumn(const std::byte* values, int64_t rows, int64_t columns, std::byte* result) {
  using D = hn::ScalableTag<T>;
  const D d;
  const T* first = reinterpret_cast<const T*>(values);
  const T* end = first + rows * columns;
  constexpr int kVectors = 8;
  int64_t i = 0;
  // A few long rows are read in runs, with a chain for each vector of the run.
  for (; rows <= 32 && i + kVectors * kLanes<D> <= columns; i += kVectors * kLanes<D>) {
    hn::Vec<D> totals[kVectors];
    OPSERVE_UNROLL
    for (auto& total : totals) total = Neutral<kOpcode>(d);
    for (const T* run = first + i; run < end; run += columns) {
      OPSERVE_UNROLL
      for (int v = 0; v < kVectors; ++v)
        totals[v] = Apply<kOpcode>(d, totals[v], hn::LoadU(d, run + v * kLanes<D>));
    }
    OPSERVE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      hn::StoreU(totals[v], d, reinterpret_cast<T*>(result) + i + v * kLanes<D>);
  }
  for (; i < columns; i += kLanes<D>) {
    int64_t whole = rows;  // The rows in which a whole vector ends inside the matrix.
    while (whole > 0 && (whole - 1) * columns + i + kLanes<D> > rows * columns) --whole;
    auto total = FoldVectors<kOpcode>(d, first + i, columns, whole);
    for (int64_t r = whole; r < rows; ++r) {
      total = Apply<kOpcode>(d, total, LoadWideBefore(d, first + r * columns + i, end));
    }
    hn::StoreU(total, d, reinterpret_cast<T*>(result) + i);
  }
}

template <typename T>
Folds FloatFolds(Opcode opcode) {
  switch (opcode) {
    case kAdd: return {FoldEachRow<T, kAdd>, FoldEachColumn<T, kAdd>};
    case kMul: return {FoldEachRow<T, kMul>, FoldEachColumn<T, kMul>};
    case kMaximum: return {FoldEachRow<T, kMaximum>, FoldEachColumn<T, kMaximum>};
    case kMinimum: return {FoldEachRow<T, kMinimum>, FoldEachColumn<T, kMinimum>};
    default: return {};
  }
}

Folds SelectFolds(Opcode opcode, DType dtype) {
  switch (dtype) {
    case DType::kInt32:
      return opcode == kAdd ? Folds{FoldEachRow<int32_t, kAdd>, FoldEachColumn<int32_t, kAdd>}
                            : Folds{};
    case DType::kInt64:
      return opcode == kAdd ? Folds{FoldEachRow<int64_t, kAdd>, FoldEachColumn<int64_t, kAdd>}
                            : Folds{};
    case DType::kFloat32: return FloatFolds<float>(opcode);
    case DType::kFloat64: return FloatFolds<double>(opcode);
    default: return {};
  }
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(SelectLoop);
HWY_EXPORT(SelectCastLoop);
HWY_EXPORT(SelectFolds);

FunctionLoop VectorLoopFor(Opcode opcode, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(SelectLoop)(opcode, dtype);
}

Loop VectorCastLoopFor(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(SelectCastLoop)(from, to);
}

Folds VectorFoldsFor(Opcode opcode, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(SelectFolds)(opcode, dtype);
}

}  // namespace opserve::cpu
#endif
