#include "kernels/cpu/ordered/scan.h"

#include <algorithm>
#include <array>

#include "kernels/backend/along_axis.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordered/scan.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// A task takes this many neighbouring columns.
constexpr int64_t kStrip = 4096;
// It takes this many rows at once, between a load and a store of their totals.
constexpr int64_t kRows = 4;

template <bool kMultiplies, typename Total, typename T>
HWY_INLINE Total Join(Total total, T next) {
  return kMultiplies ? total * static_cast<Total>(next) : total + static_cast<Total>(next);
}

template <bool kMultiplies, int64_t kCount, typename T, typename Total>
void ScanRows(const T* from, T* to, int64_t stride, std::span<Total> totals) {
  int64_t i = 0;
  if constexpr (std::is_same_v<T, float>) {
    using D = hn::ScalableTag<double>;
    const hn::Rebind<float, D> narrow;
    // Highway's scalar target would not overflow to infinity.
    for (; kLanes<D> > 1 && i + kLanes<D> <= std::ssize(totals); i += kLanes<D>) {
      auto total = hn::LoadU(D(), &totals[i]);
      OPSERVE_UNROLL
      for (int64_t row = 0; row < kCount; ++row) {
        const auto next = hn::PromoteTo(D(), hn::LoadU(narrow, from + row * stride + i));
        total = kMultiplies ? hn::Mul(total, next) : hn::Add(total, next);
        hn::StoreU(hn::DemoteTo(narrow, total), narrow, to + row * stride + i);
      }
      hn::StoreU(total, D(), &totals[i]);
    }
  }
  for (; i < std::ssize(totals); ++i) {
    Total total = totals[i];
    for (int64_t at = i; at != i + kCount * stride; at += stride) {
      total = Join<kMultiplies>(total, from[at]);
      to[at] = static_cast<T>(total);
    }
    totals[i] = total;
  }
}

struct Scan : AlongAxis {
  bool is_exclusive = false, is_reversed = false;
};

template <bool kMultiplies, typename T>
void ScanStrips(const Scan& scan, const KernelArgs& args, int64_t begin, int64_t end) {
  const int64_t inner = scan.inner, strips = CeilDiv(inner, kStrip);
  const int64_t size = scan.size - scan.is_exclusive, step = scan.is_reversed ? -inner : inner;
  // Integers wrap, and in float64 a long sum does not drift.
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  constexpr Total kNothing = kMultiplies ? 1 : -Total{0};  // Adding to -0 keeps the sign of a zero.
  for (int64_t task = begin; task < end; ++task) {
    const int64_t column = task % strips * kStrip, width = std::min(kStrip, inner - column);
    const int64_t offset =
        (task / strips * scan.size + (scan.is_reversed ? scan.size - 1 : 0)) * inner + column;
    const T* from = args.input<T>(0) + offset;
    T* to = args.output_as<T>() + offset;
    if (scan.is_exclusive) {
      std::fill_n(to, width, static_cast<T>(kMultiplies ? 1 : 0));
      if (size > 0) to += step;
    }
    if (inner == 1) {
      Total total = kNothing;
      for (int64_t at = 0; at != size * step; at += step) {
        total = Join<kMultiplies>(total, from[at]);
        to[at] = static_cast<T>(total);
      }
      continue;
    }
    std::array<Total, kStrip> storage;
    const std::span<Total> totals(storage.data(), width);
    std::ranges::fill(totals, kNothing);
    int64_t row = 0;
    for (; row + kRows <= size; row += kRows)
      ScanRows<kMultiplies, kRows>(from + row * step, to + row * step, step, totals);
    for (; row < size; ++row)
      ScanRows<kMultiplies, 1>(from + row * step, to + row * step, step, totals);
  }
}

KernelOr MakeScan(const KernelRequest& request, ThreadPool& pool) {
  const auto* composite = std::get_if<prim::Composite>(&request.primitive);
  const auto option = [&](int index) {
    return composite != nullptr && composite->attributes[index] != 0;
  };
  const bool multiplies = option(1);
  KernelSpec spec = KernelSpec::RowMajor(multiplies ? "cumprod" : "cumsum", request);
  const Scan scan{AlongAxis(request, spec), option(2), option(3)};
  const auto run = VisitDType(spec.output.dtype, [&]<typename T>(std::type_identity<T>) {
    return multiplies ? ScanStrips<true, T> : ScanStrips<false, T>;
  });
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(scan.outer * CeilDiv(scan.inner, kStrip),
                     static_cast<double>(scan.size * std::min(scan.inner, kStrip)),
                     [&](int64_t begin, int64_t end, int) { run(scan, args, begin, end); });
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeScan);

KernelOr PrepareScan(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeScan)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
