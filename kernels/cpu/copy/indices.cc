#include "kernels/cpu/copy/indices.h"

#include <algorithm>
#include <atomic>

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
  return CheckEach(indices.subspan(next), -size, size);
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

// False if an index is out of range. `wrap` is what a negative one gains.
template <typename Index>
bool CountFromFront(std::span<const Index> indices, int64_t size, int64_t wrap, int64_t* to) {
  int64_t signs = 0;
  for (const Index index : indices) {
    const int64_t position = *to++ = FromFront(index, wrap);
    signs |= position | static_cast<int64_t>(static_cast<uint64_t>(size - 1) - position);
  }
  return signs >= 0;
}

template <typename Index>
std::unique_ptr<Kernel> CheckerOf(const KernelRequest& request, ThreadPool& pool) {
  const auto& attributes = std::get<prim::Composite>(request.primitive).attributes;
  const auto size = static_cast<int64_t>(attributes[0]);
  const int64_t wrap = attributes[1] != 0 ? size : 0, count = request.output.element_count();
  return MakeKernel(KernelSpec::RowMajor("check", request),
                    [=, &pool](const KernelArgs& args, Stream&) {
                      const std::span indices(args.input<Index>(0), count);
                      std::atomic<bool> is_in_range = true;
                      pool.ParallelFor(count, 0.5, [&](int64_t begin, int64_t end, int) {
                        if (!CountFromFront(indices.subspan(begin, end - begin), size, wrap,
                                            args.output_as<int64_t>() + begin))
                          is_in_range = false;
                      });
                      return is_in_range ? absl::OkStatus() : CheckEach(indices, -wrap, size);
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
