#include "kernels/cpu/matmul/gemv.h"

#include <algorithm>

#include "kernels/cpu/epilogue_args.h"
#include "kernels/cpu/ranking.h"
#include "kernels/cpu/tiling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/gemv.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kN = kLanes<D>;

// For a matrix whose rows are contiguous: kVectors vectors of the result.
template <int kVectors>
HWY_INLINE void AddRows(const float* x, const float* matrix, int64_t pitch, int64_t depth,
                        float* y) {
  V sums[kVectors];
  OPSERVE_UNROLL
  for (V& sum : sums) sum = hn::Zero(D());
  for (int64_t k = 0; k < depth; ++k) {
    const V factor = hn::Set(D(), x[k]);
    OPSERVE_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      sums[i] = hn::MulAdd(factor, hn::LoadU(D(), matrix + k * pitch + i * kN), sums[i]);
    }
  }
  OPSERVE_UNROLL
  for (int i = 0; i < kVectors; ++i) hn::StoreU(sums[i], D(), y + i * kN);
}

// For a matrix whose columns are contiguous: kColumns elements of the result.
template <int kColumns>
HWY_INLINE void DotColumns(const float* x, const float* matrix, int64_t pitch, int64_t depth,
                           float* y) {
  V sums[kColumns];
  OPSERVE_UNROLL
  for (V& sum : sums) sum = hn::Zero(D());
  int64_t k = 0;
  for (; k + kN <= depth; k += kN) {
    const V factors = hn::LoadU(D(), x + k);
    OPSERVE_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      sums[i] = hn::MulAdd(factors, hn::LoadU(D(), matrix + i * pitch + k), sums[i]);
    }
  }
  if (k < depth) {
    const V factors = hn::LoadN(D(), x + k, depth - k);
    OPSERVE_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      sums[i] = hn::MulAdd(factors, hn::LoadN(D(), matrix + i * pitch + k, depth - k), sums[i]);
    }
  }
  OPSERVE_UNROLL
  for (int i = 0; i < kColumns; ++i) y[i] = hn::ReduceSum(D(), sums[i]);
}

// One of the strides is 1.
void Multiply(const float* x, const float* matrix, TileStrides strides, TileSize size, float* y) {
  const auto [depth, columns] = size;
  int64_t j = 0;
  if (strides.column != 1) {
    const int64_t pitch = strides.column;
    for (; j + 4 <= columns; j += 4) DotColumns<4>(x, matrix + j * pitch, pitch, depth, y + j);
    for (; j < columns; ++j) DotColumns<1>(x, matrix + j * pitch, pitch, depth, y + j);
    return;
  }
  for (; j + 8 * kN <= columns; j += 8 * kN) AddRows<8>(x, matrix + j, strides.row, depth, y + j);
  for (; j + 4 * kN <= columns; j += 4 * kN) AddRows<4>(x, matrix + j, strides.row, depth, y + j);
  for (; j < columns; j += kN) {
    const int64_t lanes = std::min(kN, columns - j);
    V sum = hn::Zero(D());
    for (int64_t k = 0; k < depth; ++k) {
      sum =
          hn::MulAdd(hn::Set(D(), x[k]), hn::LoadN(D(), matrix + k * strides.row + j, lanes), sum);
    }
    hn::StoreN(sum, D(), y + j, lanes);
  }
}

auto SelectMultiply() { return Multiply; }

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(SelectMultiply);

namespace {

constexpr int64_t kTaskColumns = 256;
constexpr int64_t kMaxDepth = 16384;  // A longer sum must be added in blocks.
// Vectors that share a matrix, as grouped heads do, each read it again. Tiny ones do not repay
// that.
constexpr int64_t kMaxSharers = 8, kMinSharedSide = 32;

void AddTo(float* y, const std::byte* addends, int64_t first, int64_t count) {
  if (addends == nullptr) return;
  std::transform(y, y + count, reinterpret_cast<const float*>(addends) + first, y, std::plus());
}

}  // namespace

KernelOr PrepareGemv(const KernelRequest& request, ThreadPool& pool) {
  const Layout& b = request.inputs[1];
  const TileSize size{b.dim(-2), b.dim(-1)};
  const int64_t sharers = request.output.dim(-2);
  const bool may_share = std::max(size.rows, size.columns) >= kMinSharedSide;
  if (b.dtype != DType::kFloat32 || sharers > (may_share ? kMaxSharers : 1) ||
      b.element_count() == size.count()) {
    return Decline("it is no batch of float32 vectors by matrices");
  }
  const TileStrides strides = TileStrides::OfMatrices(b);
  if ((strides.row != 1 && strides.column != 1) || size.rows > kMaxDepth) {
    return Decline("the matrices are too deep, or contiguous along neither axis");
  }
  KernelSpec spec = KernelSpec::RowMajor("GEMV", request);
  spec.inputs[1].layout = b;
  if (request.inputs[0].strides.back() == 1) spec.inputs[0].layout = request.inputs[0];
  const int64_t pitch = TileStrides::OfMatrices(spec.inputs[0].layout).row;
  LoopNest batch =
      LoopsOver(spec.output.shape, Iota(b.rank() - 2), {&spec.inputs[0].layout, 1}, b).Collapsed();

  return MakeKernel(
      std::move(spec),
      [=, batch = std::move(batch), epilogue = *EpilogueOf(request.primitive),
       multiply = HWY_DYNAMIC_DISPATCH(SelectMultiply)(), &pool](const KernelArgs& args, Stream&) {
        const EpilogueArgs addends(epilogue, args);
        const int64_t blocks = CeilDiv(size.columns, kTaskColumns);
        const double cost =
            30 + 0.1 * static_cast<double>(sharers * size.count()) / static_cast<double>(blocks);
        pool.ParallelFor(Product(batch.sizes) * blocks, cost, [&](int64_t begin, int64_t end, int) {
          for (int64_t task = begin; task < end; ++task) {
            const Walker matrix(batch, task / blocks);
            const int64_t column = task % blocks * kTaskColumns;
            const int64_t count = std::min(kTaskColumns, size.columns - column);
            for (int64_t row = 0; row < sharers; ++row) {
              const int64_t place = (task / blocks * sharers + row) * size.columns + column;
              float* const y = args.output_as<float>() + place;
              multiply(args.input<float>(0) + matrix.offset(0) + row * pitch,
                       args.input<float>(1) + matrix.offset(1) + column * strides.column, strides,
                       {size.rows, count}, y);
              AddTo(y, addends.bias, column, count);
              AddTo(y, addends.residual, place, count);
            }
          }
        });
        return absl::OkStatus();
      });
}

}  // namespace opserve::cpu
#endif
