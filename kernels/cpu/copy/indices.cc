#include "kernels/cpu/copy/indices.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/copy/indices.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

template <typename Index>
absl::Status Check(std::span<const Index> indices, int64_t size) {
  using D = hn::ScalableTag<Index>;
  const auto last =
      hn::Set(D(), static_cast<Index>(std::min<int64_t>(size - 1, hwy::LimitsMax<Index>())));
  int64_t next = 0;
  for (; next + kLanes<D> <= std::ssize(indices); next += kLanes<D>) {
    const auto lanes = hn::LoadU(D(), &indices[next]);
    // The complement of a negative index is its distance from the last element.
    if (!hn::AllFalse(D(), hn::Gt(hn::Xor(lanes, hn::BroadcastSignBit(lanes)), last))) break;
  }
  for (const Index index : indices.subspan(next)) {
    if (index >= -size && index < size) continue;
    return Error(Reason::kIndexOutOfRange, "indices must be in [{}, {}), got {}", -size, size,
                 index);
  }
  return absl::OkStatus();
}

absl::Status CheckInt32(std::span<const int32_t> indices, int64_t size) {
  return Check(indices, size);
}
absl::Status CheckInt64(std::span<const int64_t> indices, int64_t size) {
  return Check(indices, size);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {
namespace {

template <typename Index>
std::unique_ptr<Kernel> CheckerOf(const KernelRequest& request, ThreadPool& pool) {
  const auto size =
      static_cast<int64_t>(std::get<prim::Composite>(request.primitive).attributes[0]);
  const int64_t count = request.output.element_count();
  return MakeKernel(KernelSpec::RowMajor("check", request), [=, &pool](const KernelArgs& args,
                                                                       Stream&) {
    const std::span indices(args.input<Index>(0), count);
    pool.ParallelFor(count, 0.5, [&](int64_t begin, int64_t end, int) {
      std::ranges::transform(indices.subspan(begin, end - begin), args.output_as<int64_t>() + begin,
                             [size](int64_t index) { return FromFront(index, size); });
    });
    return CheckIndices(indices, size);
  });
}

}  // namespace

HWY_EXPORT(CheckInt32);
HWY_EXPORT(CheckInt64);

absl::Status CheckIndices(std::span<const int32_t> indices, int64_t size) {
  return HWY_DYNAMIC_DISPATCH(CheckInt32)(indices, size);
}

absl::Status CheckIndices(std::span<const int64_t> indices, int64_t size) {
  return HWY_DYNAMIC_DISPATCH(CheckInt64)(indices, size);
}

KernelOr PrepareCheckedIndices(const KernelRequest& request, ThreadPool& pool) {
  return request.inputs[0].dtype == DType::kInt32 ? CheckerOf<int32_t>(request, pool)
                                                  : CheckerOf<int64_t>(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
