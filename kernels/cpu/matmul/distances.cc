#include "kernels/cpu/matmul/distances.h"

#include <algorithm>

#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/distances.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

// A task takes this many rows of x, whose sums stay in registers. The last repeats a row if it
// must.
constexpr int64_t kRows = 6;

// Both composites, as a [B,P,K] and b [B,K,N]: the result [B,P,N] sums a term over K.
struct Sizes {
  int64_t batch, rows, depth, columns;
};

// `start(load, offset)` gives what the terms of a vector of results share, and `add(sum, a, b,
// start)` adds one.
HWY_INLINE void SumTerms(const Sizes s, int64_t task, const float* a, const float* b, float* y,
                         auto start, auto add) {
  const int64_t bands = CeilDiv(s.rows, kRows), matrix = task / bands;
  int64_t rows[kRows];
  for (int64_t i = 0; i < kRows; ++i)
    rows[i] = matrix * s.rows + std::min(task % bands * kRows + i, s.rows - 1);
  for (int64_t next = 0; next < s.columns; next += kLanes<D>) {
    const int64_t count = std::min(s.columns, kLanes<D>),
                  column = std::min(next, s.columns - count);
    const auto load = [count](const float* from) HWY_ATTR {
      return count == kLanes<D> ? hn::LoadU(D(), from) : hn::LoadN(D(), from, count);
    };
    V sums[kRows], shared[kRows];
    OPSERVE_UNROLL
    for (int64_t i = 0; i < kRows; ++i) {
      sums[i] = hn::Zero(D());
      shared[i] = start(load, rows[i] * s.columns + column);
    }
    for (int64_t k = 0; k < s.depth; ++k) {
      const V lanes = load(b + (matrix * s.depth + k) * s.columns + column);
      OPSERVE_UNROLL
      for (int64_t i = 0; i < kRows; ++i)
        sums[i] = add(sums[i], hn::Set(D(), a[rows[i] * s.depth + k]), lanes, shared[i]);
    }
    OPSERVE_UNROLL
    for (int64_t i = 0; i < kRows; ++i)
      hn::StoreN(sums[i], D(), y + rows[i] * s.columns + column, count);
  }
}

// The gaps are taken before any product, which through a matmul would cancel for points close
// together.
HWY_FLATTEN void SumSquares(const Sizes& sizes, const KernelArgs& args, int64_t task) {
  SumTerms(
      sizes, task, args.input<float>(0), args.input<float>(1), args.output_as<float>(),
      [](auto, int64_t) HWY_ATTR { return hn::Zero(D()); },
      [](V sum, V x, V y, V) HWY_ATTR { return hn::MulAdd(hn::Sub(x, y), hn::Sub(x, y), sum); });
}

HWY_FLATTEN void SumGaps(const Sizes& sizes, const KernelArgs& args, int64_t task) {
  SumTerms(
      sizes, task, args.input<float>(2), args.input<float>(1), args.output_as<float>(),
      [x = args.input<float>(0)](auto load, int64_t offset) HWY_ATTR { return load(x + offset); },
      [](V sum, V weight, V y, V x) HWY_ATTR { return hn::MulAdd(weight, hn::Sub(x, y), sum); });
}

KernelOr MakeSums(bool of_gaps, const KernelRequest& request, ThreadPool& pool) {
  // The body adds a longer sum pairwise, which rounds less.
  constexpr int64_t kMaxDepth = 1 << 14;
  const Layout& y = request.output;
  const Sizes sizes{y.dim(0), y.dim(1), request.inputs[1].dim(of_gaps ? 1 : 2), y.dim(2)};
  if (y.dtype != DType::kFloat32 || sizes.depth > kMaxDepth)
    return Decline("it is no short sum of float32");
  KernelSpec spec = KernelSpec::RowMajor("tiled gaps", request);
  if (!of_gaps) spec.inputs[1].layout = Layout::InOrder(request.inputs[1], {0, 2, 1});
  const double cost = 0.3 * static_cast<double>(sizes.depth * RoundUp(sizes.columns, kLanes<D>));
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(sizes.batch * CeilDiv(sizes.rows, kRows), cost,
                     [&](int64_t begin, int64_t end, int) {
                       for (int64_t task = begin; task < end; ++task)
                         (of_gaps ? SumGaps : SumSquares)(sizes, args, task);
                     });
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeSums);

KernelOr PrepareSquaredDistances(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeSums)(/*of_gaps=*/false, request, pool);
}

KernelOr PrepareWeightedGaps(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeSums)(/*of_gaps=*/true, request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
