#include "kernels/cpu/matmul/sparse.h"

#include <algorithm>

#include "kernels/backend/yield_point.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/sparse.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
HWY_INLINE void AddMultiple(T factor, const T* from, int64_t count, T* to) {
  using D = hn::ScalableTag<T>;
  using One = hn::CappedTag<T, 1>;
  const auto add = [&](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::MulAdd(hn::Set(d, factor), hn::LoadU(d, from + i), hn::LoadU(d, to + i)), d,
               to + i);
  };
  int64_t i = 0;
  for (; i + kLanes<D> <= count; i += kLanes<D>) add(D(), i);
  for (; i < count; ++i) add(One(), i);
}

template <typename T>
HWY_INLINE T Dot(const T* a, const T* b, int64_t count) {
  using D = hn::ScalableTag<T>;
  const D d;
  auto sum = hn::Zero(d);
  int64_t i = 0;
  for (; i + kLanes<D> <= count; i += kLanes<D>)
    sum = hn::MulAdd(hn::LoadU(d, a + i), hn::LoadU(d, b + i), sum);
  return hn::ReduceSum(
      d, hn::MulAdd(hn::LoadN(d, a + i, count - i), hn::LoadN(d, b + i, count - i), sum));
}

// A thread takes some rows of the result, and looks through all entries for theirs, so their order
// is kept.
template <typename T>
std::unique_ptr<Kernel> SparseProductOf(const KernelRequest& request, ThreadPool& pool) {
  const int64_t rows = request.output.dim(0), width = request.output.dim(1),
                entries = request.inputs[1].dim(0);
  const int64_t height = CeilDiv(rows, pool.thread_count()), bands = CeilDiv(rows, height);
  const int64_t entries_per_yield = CeilDiv(1 << 20, width + 8);
  const double cost = static_cast<double>(entries + rows) * (2 + 0.1 * static_cast<double>(width)) /
                      static_cast<double>(bands);
  return MakeKernel(
      KernelSpec::RowMajor("sparse product", request), [=, &pool](const KernelArgs& args, Stream&) {
        pool.ParallelFor(bands, cost, [&](int64_t begin, int64_t end, int) HWY_ATTR {
          const int64_t *sources = args.input<int64_t>(1), *targets = args.input<int64_t>(2);
          const int64_t first = begin * height, last = std::min(end * height, rows);
          T* const y = args.output_as<T>();
          std::fill(y + first * width, y + last * width, 0);
          for (int64_t i = 0; i < entries && Yield();) {
            for (const int64_t stop = std::min(entries, i + entries_per_yield); i < stop; ++i) {
              if (targets[i] < first || targets[i] >= last) continue;
              AddMultiple(args.input<T>(3)[i], args.input<T>(0) + sources[i] * width, width,
                          y + targets[i] * width);
            }
          }
        });
        return absl::OkStatus();
      });
}

template <typename T>
std::unique_ptr<Kernel> SampledProductOf(const KernelRequest& request, ThreadPool& pool) {
  const int64_t width = request.inputs[0].dim(1), entries = request.output.dim(0);
  return MakeKernel(KernelSpec::RowMajor("sampled product", request),
                    [=, &pool](const KernelArgs& args, Stream&) {
                      pool.ParallelFor(
                          entries, 5 + 0.15 * static_cast<double>(width),
                          [&](int64_t begin, int64_t end, int) HWY_ATTR {
                            for (int64_t i = begin; i < end; ++i) {
                              args.output_as<T>()[i] =
                                  Dot(args.input<T>(0) + args.input<int64_t>(1)[i] * width,
                                      args.input<T>(2) + args.input<int64_t>(3)[i] * width, width);
                            }
                          });
                      return absl::OkStatus();
                    });
}

KernelOr MakeProduct(bool is_sampled, const KernelRequest& request, ThreadPool& pool) {
  const auto make = [&]<typename T>(T) -> KernelOr {
    return is_sampled ? SampledProductOf<T>(request, pool) : SparseProductOf<T>(request, pool);
  };
  switch (request.output.dtype) {
    case DType::kFloat32: return make(float{});
    case DType::kFloat64: return make(double{});
    case DType::kInt32: return make(int32_t{});
    case DType::kInt64: return make(int64_t{});
    default: return Decline("its dtype is narrow or unsigned");
  }
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeProduct);

KernelOr PrepareSparseProduct(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeProduct)(/*is_sampled=*/false, request, pool);
}

KernelOr PrepareSampledProduct(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeProduct)(/*is_sampled=*/true, request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
