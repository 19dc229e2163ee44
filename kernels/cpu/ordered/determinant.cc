#include "kernels/cpu/ordered/determinant.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/ordered/rows_with_scratch.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordered/determinant.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = hn::CappedTag<float, 8>;

// The copy's rows are whole vectors, so a step also changes some columns that are done with. It
// rounds each product, as the body does, so that the same matrices come out exactly singular.
double Eliminate(const float* matrix, int64_t size, float* copy) {
  const int64_t pitch = RoundUp(size, kLanes<D>);
  for (int64_t row = 0; row < size; ++row) {
    hn::Store(hn::Zero(D()), D(), copy + (row + 1) * pitch - kLanes<D>);
    std::copy_n(matrix + row * size, size, copy + row * pitch);
  }
  float* const end = copy + size * pitch;
  double product = 1;
  for (int64_t column = 0; column < size; ++column) {
    float *top = copy + column * pitch, *best = top;
    for (float* row = top + pitch; row < end && !std::isnan(best[column]); row += pitch) {
      if (!(std::abs(row[column]) <= std::abs(best[column]))) best = row;
    }
    const int64_t first = column / kLanes<D> * kLanes<D>;
    const float pivot = best[column];
    product *= best == top ? pivot : -pivot;
    if (best != top) std::swap_ranges(top + first, top + pitch, best + first);
    for (float* row = top + pitch; row < end; row += pitch) {
      const auto factor = hn::Set(D(), row[column] / (pivot != 0 ? pivot : 1));
      for (int64_t i = first; i < pitch; i += kLanes<D>) {
        // The compiler would fuse a plain product with the sum.
        const auto change = hn::NegMulAdd(factor, hn::Load(D(), top + i), hn::Zero(D()));
        hn::Store(hn::Add(hn::Load(D(), row + i), change), D(), row + i);
      }
    }
  }
  return product;
}

std::unique_ptr<Kernel> MakeDeterminant(const KernelRequest& request, ThreadPool& pool) {
  const int64_t size = request.inputs[0].dim(1);
  const RowsWithScratch matrices(pool, request.output.dim(0),
                                 static_cast<double>(size * size * (size + 32)) / 16,
                                 size * RoundUp(size, kLanes<D>) * int64_t{sizeof(float)});
  KernelSpec spec = KernelSpec::RowMajor("elimination", request);
  spec.scratch_bytes = matrices.scratch_bytes();
  return MakeKernel(std::move(spec), [=](const KernelArgs& args, Stream&) {
    matrices.Run(args.scratch, [&](int64_t i, std::byte* scratch) {
      args.output_as<float>()[i] = static_cast<float>(Eliminate(
          args.input<float>(0) + i * size * size, size, reinterpret_cast<float*>(scratch)));
    });
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeDeterminant);

KernelOr PrepareDeterminant(const KernelRequest& request, ThreadPool& pool) {
  if (request.output.dtype != DType::kFloat32) return Decline("it is not float32");
  return HWY_DYNAMIC_DISPATCH(MakeDeterminant)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
