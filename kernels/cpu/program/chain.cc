#include "kernels/cpu/program/chain.h"

#include <hwy/cache_control.h>

#include <algorithm>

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

template <Opcode kOpcode, Link::Form kForm, size_t kVectors>
HWY_INLINE void ApplyToAll(V (&values)[kVectors], const float* others, int64_t start) {
  constexpr bool kIsUniform = kForm == Link::kUniform || kForm == Link::kUniformFirst;
  constexpr bool kIsFirst = kForm == Link::kArrayFirst || kForm == Link::kUniformFirst;
#pragma GCC unroll 8
  for (size_t i = 0; i < kVectors; ++i) {
    const V value = values[i];
    const V other = kForm == Link::kNone
                        ? value
                        : hn::LoadU(D(), kIsUniform ? others : others + start + i * kLanes<D>);
    values[i] = kIsFirst ? Apply<kOpcode>(D(), other, value) : Apply<kOpcode>(D(), value, other);
  }
}

#define OPSERVE_LINK(opcode, form)             \
  case Link::Code(Opcode::opcode, Link::form): \
    return ApplyToAll<Opcode::opcode, Link::form>(values, link.other(), start)
#define OPSERVE_BINARY_LINK(opcode) \
  OPSERVE_LINK(opcode, kArray);     \
  OPSERVE_LINK(opcode, kUniform)

// One flat switch, so that a link costs one jump.
template <size_t kVectors>
HWY_INLINE void ApplyLink(const Link& link, V (&values)[kVectors], int64_t start) {
  switch (link.code()) {
    OPSERVE_LINK(kNeg, kNone);
    OPSERVE_LINK(kAbs, kNone);
    OPSERVE_LINK(kRelu, kNone);
    OPSERVE_LINK(kRelu6, kNone);
    OPSERVE_LINK(kHardSwish, kNone);
    OPSERVE_LINK(kMul, kNone);
    OPSERVE_BINARY_LINK(kAdd);
    OPSERVE_BINARY_LINK(kSub);
    OPSERVE_BINARY_LINK(kMul);
    OPSERVE_BINARY_LINK(kDiv);
    OPSERVE_BINARY_LINK(kMaximum);
    OPSERVE_BINARY_LINK(kMinimum);
    OPSERVE_LINK(kSub, kArrayFirst);
    OPSERVE_LINK(kSub, kUniformFirst);
    OPSERVE_LINK(kDiv, kArrayFirst);
    OPSERVE_LINK(kDiv, kUniformFirst);
    default: HWY_UNREACHABLE;
  }
}

#undef OPSERVE_BINARY_LINK
#undef OPSERVE_LINK

template <size_t kVectors>
void RunInGroups(const float* from, std::span<const Link> links, float* result, int64_t count) {
  constexpr int64_t kGroup = kVectors * kLanes<D>;
  for (int64_t next = 0; next < count; next += kGroup) {
    const int64_t start = std::min(next, count - kGroup);
    V values[kVectors];
#pragma GCC unroll 8
    for (size_t i = 0; i < kVectors; ++i) values[i] = hn::LoadU(D(), from + start + i * kLanes<D>);
    // The work on one group is too long for the next one's loads to start by themselves.
#pragma GCC unroll 8
    for (int64_t i = 0; i < kGroup; i += 16) hwy::Prefetch(from + start + i + kPrefetchLead);
    for (const Link& link : links) ApplyLink(link, values, start);
#pragma GCC unroll 8
    for (size_t i = 0; i < kVectors; ++i)
      hn::StoreU(values[i], D(), result + start + i * kLanes<D>);
  }
}

void RunChain(const std::byte* first, std::span<const Link> links, std::byte* result,
              int64_t count) {
  static_assert(2 * kLanes<D> <= kBlock && kInPlaceMultiple % (8 * kLanes<D>) == 0);
  const auto run = count >= 8 * kLanes<D> ? RunInGroups<8> : RunInGroups<2>;
  run(reinterpret_cast<const float*>(first), links, reinterpret_cast<float*>(result), count);
}

ChainLoop SelectChainLoop() { return RunChain; }

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

bool Link::Suits(const Instruction& instruction) {
  using enum Opcode;
  if (instruction.dtype != DType::kFloat32) return false;
  switch (instruction.opcode) {
    case kNeg:
    case kAbs:
    case kRelu:
    case kRelu6:
    case kHardSwish:
    case kMul: return true;
    case kAdd:
    case kSub:
    case kDiv:
    case kMaximum:
    case kMinimum: return instruction.a != instruction.b;
    default: return false;
  }
}

HWY_EXPORT(SelectChainLoop);

ChainLoop BestChainLoop() { return HWY_DYNAMIC_DISPATCH(SelectChainLoop)(); }

}  // namespace opserve::cpu
#endif
