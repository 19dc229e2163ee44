#include "kernels/cpu/program/chain.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/program/chain.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/program/apply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int64_t kPrefetchLead = 512;  // In elements. A tile's successor usually lies next to it.

using Integers = hn::RebindToSigned<D>;

template <typename Byte>
HWY_INLINE V Saturated(V x) {
  using Limits = std::numeric_limits<Byte>;
  const V bounded = hn::Clamp(hn::IfThenElseZero(hn::Eq(x, x), x), hn::Set(D(), Limits::min()),
                              hn::Set(D(), Limits::max()));
  return hn::BitCast(D(), hn::ConvertInRangeTo(Integers(), bounded));
}

template <Link::Operation kOperation>
HWY_INLINE V ApplyOperation(V a, V b) {
  const auto x = hn::BitCast(Integers(), a), y = hn::BitCast(Integers(), b);
  if constexpr (kOperation < Link::kToInt8) return Apply<Link::kOfFloats[kOperation]>(D(), a, b);
  if constexpr (kOperation == Link::kToInt8) return Saturated<int8_t>(a);
  if constexpr (kOperation == Link::kToUint8) return Saturated<uint8_t>(a);
  if constexpr (kOperation == Link::kToBool)
    return hn::IfThenZeroElse(hn::Eq(a, hn::Zero(D())), hn::BitCast(D(), hn::Set(Integers(), 1)));
  if constexpr (kOperation == Link::kAddIntegers) return hn::BitCast(D(), hn::Add(x, y));
  if constexpr (kOperation == Link::kSubIntegers) return hn::BitCast(D(), hn::Sub(x, y));
  if constexpr (kOperation == Link::kMulIntegers) return hn::BitCast(D(), hn::Mul(x, y));
  if constexpr (kOperation == Link::kToFloat) return hn::ConvertTo(D(), x);
  if constexpr (kOperation == Link::kToInt32) return a;
}

template <Link::Operation kOperation, Link::Form kForm, size_t kVectors>
HWY_INLINE void ApplyToAll(V (&values)[kVectors], const float* others, int64_t start) {
  constexpr bool kIsUniform = kForm == Link::kUniform || kForm == Link::kUniformFirst;
  constexpr bool kIsFirst = kForm == Link::kArrayFirst || kForm == Link::kUniformFirst;
#pragma GCC unroll 8
  for (size_t i = 0; i < kVectors; ++i) {
    const V value = values[i];
    const V other = kForm == Link::kNone
                        ? value
                        : hn::LoadU(D(), kIsUniform ? others : others + start + i * kLanes<D>);
    values[i] = kIsFirst ? ApplyOperation<kOperation>(other, value)
                         : ApplyOperation<kOperation>(value, other);
  }
}

template <size_t kVectors>
HWY_INLINE void SelectAll(V (&masks)[kVectors], const std::array<Operand, 2> choices,
                          int64_t start) {
#pragma GCC unroll 8
  for (size_t i = 0; i < kVectors; ++i) {
    const auto load = [&](Operand choice) HWY_ATTR {
      return hn::LoadU(
          D(), reinterpret_cast<const float*>(choice.data) + (start + i * kLanes<D>)*choice.stride);
    };
    masks[i] = Apply<Opcode::kSelect>(D(), masks[i], load(choices[0]), load(choices[1]));
  }
}

#define OPSERVE_LINK(operation, form)           \
  case Link::Code(Link::operation, Link::form): \
    return ApplyToAll<Link::operation, Link::form>(values, link.other(), start)
#define OPSERVE_BINARY_LINK(operation) \
  OPSERVE_LINK(operation, kArray);     \
  OPSERVE_LINK(operation, kUniform)
#define OPSERVE_ORDERED_LINK(operation) \
  OPSERVE_BINARY_LINK(operation);       \
  OPSERVE_LINK(operation, kArrayFirst); \
  OPSERVE_LINK(operation, kUniformFirst)

// One flat switch, so that a link costs one jump.
template <size_t kVectors>
HWY_INLINE void ApplyLink(const Link& link, V (&values)[kVectors], int64_t start) {
  switch (link.code()) {
    OPSERVE_LINK(kNeg, kNone);
    OPSERVE_LINK(kAbs, kNone);
    OPSERVE_LINK(kSign, kNone);
    OPSERVE_LINK(kRelu, kNone);
    OPSERVE_LINK(kRelu6, kNone);
    OPSERVE_LINK(kHardSwish, kNone);
    OPSERVE_LINK(kRound, kNone);
    OPSERVE_LINK(kFloor, kNone);
    OPSERVE_LINK(kMul, kNone);
    OPSERVE_LINK(kToInt8, kNone);
    OPSERVE_LINK(kToUint8, kNone);
    OPSERVE_LINK(kToFloat, kNone);
    OPSERVE_LINK(kToInt32, kNone);
    OPSERVE_BINARY_LINK(kAdd);
    OPSERVE_ORDERED_LINK(kSub);
    OPSERVE_BINARY_LINK(kMul);
    OPSERVE_ORDERED_LINK(kDiv);
    OPSERVE_BINARY_LINK(kMaximum);
    OPSERVE_BINARY_LINK(kMinimum);
    OPSERVE_ORDERED_LINK(kLeakyRelu);
    OPSERVE_BINARY_LINK(kAddIntegers);
    OPSERVE_ORDERED_LINK(kSubIntegers);
    OPSERVE_BINARY_LINK(kMulIntegers);
    OPSERVE_LINK(kToBool, kNone);
    OPSERVE_LINK(kEqual, kNone);
    OPSERVE_BINARY_LINK(kEqual);
    OPSERVE_ORDERED_LINK(kLess);
    OPSERVE_ORDERED_LINK(kLessEqual);
    case Link::Code(Link::kSelect, Link::kNone): return SelectAll(values, link.choices(), start);
    default: HWY_UNREACHABLE;
  }
}

#undef OPSERVE_ORDERED_LINK
#undef OPSERVE_BINARY_LINK
#undef OPSERVE_LINK

// T is a byte, or float for any lanes of 32 bits.
template <typename T, size_t kVectors>
HWY_INLINE void LoadGroup(const std::byte* array, int64_t start, V (&values)[kVectors]) {
  const T* const from = reinterpret_cast<const T*>(array) + start;
#pragma GCC unroll 8
  for (size_t i = 0; i < kVectors; ++i) {
    const auto loaded = hn::LoadU(hn::Rebind<T, D>(), from + i * kLanes<D>);
    if constexpr (sizeof(T) == 1) {
      values[i] = hn::BitCast(D(), hn::PromoteTo(Integers(), loaded));
    } else {
      values[i] = loaded;
    }
  }
  // The work on one group is too long for the next one's loads to start by themselves.
  Prefetch<kVectors * kLanes<D> * sizeof(T)>(from + kPrefetchLead);
}

template <typename T, size_t kVectors>
HWY_INLINE void StoreGroup(const V (&values)[kVectors], std::byte* array, int64_t start) {
  T* const to = reinterpret_cast<T*>(array) + start;
  const auto integers = [&](size_t i) HWY_ATTR { return hn::BitCast(Integers(), values[i]); };
#pragma GCC unroll 8
  for (size_t i = 0; i < kVectors; ++i) {
    if constexpr (sizeof(T) > 1) {
      hn::StoreU(values[i], D(), to + i * kLanes<D>);
    } else if constexpr (kVectors < 4) {
      const hn::Rebind<T, D> bytes;
      hn::StoreU(hn::DemoteTo(bytes, integers(i)), bytes, to + i * kLanes<D>);
    } else if (i % 4 == 0) {
      hn::StoreU(JoinedBytes<T>(integers(i), integers(i + 1), integers(i + 2), integers(i + 3)),
                 hn::Repartition<T, D>(), to + i * kLanes<D>);
    }
  }
}

template <size_t kVectors>
void RunInGroups(const Chain chain, std::byte* result, int64_t count) {
  constexpr int64_t kGroup = kVectors * kLanes<D>;
  for (int64_t next = 0; next < count; next += kGroup) {
    const int64_t start = std::min(next, count - kGroup);
    V values[kVectors];
    switch (chain.first_dtype) {
      case DType::kInt8: LoadGroup<int8_t>(chain.first, start, values); break;
      case DType::kBool:
      case DType::kUint8: LoadGroup<uint8_t>(chain.first, start, values); break;
      default: LoadGroup<float>(chain.first, start, values);
    }
    for (const Link& link : chain.links) ApplyLink(link, values, start);
    switch (chain.result_dtype) {
      case DType::kInt8: StoreGroup<int8_t>(values, result, start); break;
      case DType::kBool:
      case DType::kUint8: StoreGroup<uint8_t>(values, result, start); break;
      default: StoreGroup<float>(values, result, start);
    }
  }
}

void RunChain(const Chain& chain, std::byte* result, int64_t count) {
  static_assert(2 * kLanes<D> <= kBlock && kInPlaceMultiple % (8 * kLanes<D>) == 0);
  (count >= 8 * kLanes<D> ? RunInGroups<8> : RunInGroups<2>)(chain, result, count);
}

ChainLoop SelectChainLoop() { return RunChain; }

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

std::optional<Link::Operation> Link::OperationOf(const Instruction& instruction, DType operand) {
  using enum DType;
  const auto& [opcode, dtype, a, b, c, constant] = instruction;
  if (opcode == Opcode::kCast) {
    const bool is_byte = operand == kInt8 || operand == kUint8 || operand == kBool;
    if (dtype == kFloat32 && (is_byte || operand == kInt32)) return kToFloat;
    if (dtype == kInt32 && is_byte) return kToInt32;
    if (operand == kFloat32 && dtype == kInt8) return kToInt8;
    if (operand == kFloat32 && dtype == kUint8) return kToUint8;
    if (operand == kFloat32 && dtype == kBool) return kToBool;
    return std::nullopt;
  }
  const bool may_repeat = dtype == kFloat32 && (opcode == Opcode::kMul || opcode == Opcode::kEqual);
  if (OperandCount(opcode) >= 2 && a == b && !may_repeat) return std::nullopt;
  if (opcode == Opcode::kSelect && a == c) return std::nullopt;
  if (dtype == kInt32) {
    if (opcode == Opcode::kAdd) return kAddIntegers;
    if (opcode == Opcode::kSub) return kSubIntegers;
    if (opcode == Opcode::kMul) return kMulIntegers;
  }
  const auto* found = std::ranges::find(kOfFloats, opcode);
  if (dtype != kFloat32 || found == std::end(kOfFloats)) return std::nullopt;
  return static_cast<Operation>(found - kOfFloats);
}

HWY_EXPORT(SelectChainLoop);

ChainLoop BestChainLoop() { return HWY_DYNAMIC_DISPATCH(SelectChainLoop)(); }

}  // namespace opserve::cpu
#endif
