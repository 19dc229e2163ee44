#include "kernels/cpu/rows/weighted_rows.h"

#include "kernels/cpu/copy/gather.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows/weighted_rows.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;

// What one point reads.
struct Terms {
  const float* table;
  int64_t rows, columns;
  std::span<const int64_t> indices;
  const float* weights;
};

// For kVectors vectors from `column` on, which `load` reads and `store` writes.
template <int kVectors>
HWY_INLINE void SumColumns(const Terms& terms, int64_t column, float* result, auto load,
                           auto store) {
  hn::Vec<D> sums[kVectors];
  OPSERVE_UNROLL
  for (auto& sum : sums) sum = hn::Zero(D());
  for (size_t tap = 0; tap < terms.indices.size(); ++tap) {
    if (terms.weights[tap] == 0) continue;
    const int64_t index = terms.indices[tap], row = index < 0 ? index + terms.rows : index;
    const float* const from = terms.table + row * terms.columns + column;
    const hn::Vec<D> weight = hn::Set(D(), terms.weights[tap]);
    OPSERVE_UNROLL
    for (int i = 0; i < kVectors; ++i)
      sums[i] = hn::MulAdd(weight, load(from + i * kLanes<D>), sums[i]);
  }
  OPSERVE_UNROLL
  for (int i = 0; i < kVectors; ++i) store(sums[i], result + column + i * kLanes<D>);
}

HWY_FLATTEN void SumRows(const Terms terms, float* result) {
  constexpr int kVectors = 8;
  const auto load = [](const float* from) HWY_ATTR { return hn::LoadU(D(), from); };
  const auto store = [](hn::Vec<D> sum, float* to) HWY_ATTR { hn::StoreU(sum, D(), to); };
  int64_t column = 0;
  for (; column + kVectors * kLanes<D> <= terms.columns; column += kVectors * kLanes<D>)
    SumColumns<kVectors>(terms, column, result, load, store);
  for (; column + kLanes<D> <= terms.columns; column += kLanes<D>)
    SumColumns<1>(terms, column, result, load, store);
  const int64_t rest = terms.columns - column;
  if (rest == 0) return;
  SumColumns<1>(
      terms, column, result, [=](const float* from) HWY_ATTR { return hn::LoadN(D(), from, rest); },
      [=](hn::Vec<D> sum, float* to) HWY_ATTR { hn::StoreN(sum, D(), to, rest); });
}

std::unique_ptr<Kernel> MakeWeightedRows(const KernelRequest& request, ThreadPool& pool) {
  const int64_t rows = request.inputs[0].dim(0), columns = request.inputs[0].dim(1);
  const int64_t points = request.inputs[1].dim(0), taps = request.inputs[1].dim(1);
  const double cost = static_cast<double>(taps) * (2 + 0.1 * static_cast<double>(columns));
  return MakeKernel(KernelSpec::RowMajor("weighted rows", request),
                    [=, &pool](const KernelArgs& args, Stream&) -> absl::Status {
                      const std::span indices(args.input<int64_t>(1), points * taps);
                      RETURN_IF_ERROR(CheckIndices(indices, rows));
                      pool.ParallelFor(points, cost, [&](int64_t begin, int64_t end, int) {
                        for (int64_t i = begin; i < end; ++i) {
                          SumRows(
                              {args.input<float>(0), rows, columns, indices.subspan(i * taps, taps),
                               args.input<float>(2) + i * taps},
                              args.output_as<float>() + i * columns);
                        }
                      });
                      return absl::OkStatus();
                    });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeWeightedRows);

KernelOr PrepareWeightedRows(const KernelRequest& request, ThreadPool& pool) {
  // The body adds a longer sum pairwise, which rounds less.
  constexpr int64_t kMaxTaps = 1024;
  if (request.inputs[0].dtype != DType::kFloat32 || request.output.dtype != DType::kFloat32 ||
      request.inputs[1].dim(1) > kMaxTaps) {
    return Decline("it is no short sum of float32 rows");
  }
  return HWY_DYNAMIC_DISPATCH(MakeWeightedRows)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
