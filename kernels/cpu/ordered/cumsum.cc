#include "kernels/cpu/ordered/cumsum.h"

#include <algorithm>
#include <array>

#include "kernels/backend/scan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordered/cumsum.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// A task sums this many neighbouring columns.
constexpr int64_t kStrip = 4096;
// It takes this many rows at once, between a load and a store of their sums.
constexpr int64_t kRows = 4;

template <int64_t kCount, typename T, typename Sum>
void SumRows(const T* from, T* to, int64_t stride, std::span<Sum> sums) {
  int64_t i = 0;
  if constexpr (std::is_same_v<T, float>) {
    using D = hn::ScalableTag<double>;
    const hn::Rebind<float, D> narrow;
    // Highway's scalar target would not overflow to infinity.
    for (; kLanes<D> > 1 && i + kLanes<D> <= std::ssize(sums); i += kLanes<D>) {
      auto sum = hn::LoadU(D(), &sums[i]);
      OPSERVE_UNROLL
      for (int64_t row = 0; row < kCount; ++row) {
        sum = hn::Add(sum, hn::PromoteTo(D(), hn::LoadU(narrow, from + row * stride + i)));
        hn::StoreU(hn::DemoteTo(narrow, sum), narrow, to + row * stride + i);
      }
      hn::StoreU(sum, D(), &sums[i]);
    }
  }
  for (; i < std::ssize(sums); ++i) {
    Sum sum = sums[i];
    for (int64_t at = i; at < kCount * stride; at += stride)
      to[at] = static_cast<T>(sum += static_cast<Sum>(from[at]));
    sums[i] = sum;
  }
}

template <typename T>
void SumStrips(const ScanShape& scan, const KernelArgs& args, int64_t begin, int64_t end) {
  const int64_t size = scan.size, inner = scan.inner, strips = CeilDiv(inner, kStrip);
  // Integers wrap, and in float64 a long sum does not drift.
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  constexpr Sum kNothing = -Sum{0};  // Adding to -0 keeps the sign of a zero.
  for (int64_t task = begin; task < end; ++task) {
    const int64_t column = task % strips * kStrip;
    const int64_t offset = task / strips * size * inner + column;
    const T* from = args.input<T>(0) + offset;
    T* to = args.output_as<T>() + offset;
    if (inner == 1) {
      Sum sum = kNothing;
      for (int64_t i = 0; i < size; ++i) to[i] = static_cast<T>(sum += static_cast<Sum>(from[i]));
      continue;
    }
    std::array<Sum, kStrip> storage;
    const std::span<Sum> sums(storage.data(), std::min(kStrip, inner - column));
    std::ranges::fill(sums, kNothing);
    int64_t row = 0;
    for (; row + kRows <= size; row += kRows)
      SumRows<kRows>(from + row * inner, to + row * inner, inner, sums);
    for (; row < size; ++row) SumRows<1>(from + row * inner, to + row * inner, inner, sums);
  }
}

KernelOr MakeCumSum(const KernelRequest& request, ThreadPool& pool) {
  const ScanShape scan = ScanAlong(std::get<prim::CumSum>(request.primitive).axis, request);
  const Layout& layout = scan.layout;
  const auto sum =
      VisitDType(layout.dtype, []<typename T>(std::type_identity<T>) { return SumStrips<T>; });
  return MakeKernel({"cumsum", {{layout}}, layout}, [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(scan.outer * CeilDiv(scan.inner, kStrip),
                     static_cast<double>(scan.size * std::min(scan.inner, kStrip)),
                     [&](int64_t begin, int64_t end, int) { sum(scan, args, begin, end); });
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeCumSum);

KernelOr PrepareCumSum(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeCumSum)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
