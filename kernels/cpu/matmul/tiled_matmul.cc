// A task is one block of the output. It packs a panel of the right-hand side at a time, and runs a
// register tile down the block's rows.
#include "kernels/cpu/matmul/tiled_matmul.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/copy/copy_tile.h"
#include "kernels/cpu/tiling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/tiled_matmul.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
class TiledMatMul {
 public:
  TiledMatMul(const Epilogue& epilogue, const KernelSpec& spec)
      : epilogue_(epilogue),
        m_(spec.output.dim(-2)),
        n_(spec.output.dim(-1)),
        k_(spec.inputs[0].layout.dim(-1)),
        a_(TileStrides::OfMatrices(spec.inputs[0].layout)),
        b_(TileStrides::OfMatrices(spec.inputs[1].layout)),
        copy_(TileCopyFor(sizeof(T))) {
    Dims leading = spec.output.AxisOrder();
    leading.resize(leading.size() - 2);
    const std::array tensors{spec.inputs[0].layout, spec.inputs[1].layout, spec.output};
    batch_ = LoopsOver(spec.output.shape, leading, tensors).Collapsed();
  }

  void Run(const KernelArgs& args, ThreadPool& pool) const {
    const int64_t across = CeilDiv(n_, kColumns), down = CeilDiv(m_, kBlockRows);
    const double cost = 50 + 0.1 * kColumns * static_cast<double>(std::min(m_, kBlockRows) * k_);
    pool.ParallelFor(Product(batch_.sizes) * down * across, cost,
                     [&](int64_t begin, int64_t end, int) {
                       for (int64_t task = begin; task < end; ++task) {
                         RunBlock(args, Walker(batch_, task / across / down),
                                  task / across % down * kBlockRows, task % across * kColumns);
                       }
                     });
  }

 private:
  // Integers are multiplied as unsigned, so that they wrap.
  using Lane = std::conditional_t<std::is_integral_v<T>, hwy::MakeUnsigned<T>, T>;
  using D = hn::ScalableTag<Lane>;
  static constexpr int64_t kN = kLanes<D>;
  static constexpr int64_t kRows = 6, kColumns = 2 * kN;  // Of the register tile.
  static constexpr int64_t kBlockRows = 16 * kRows;
  static constexpr int64_t kPanelDepth = 128;

  // Adds `depth` products to each of the sums of a tile. Past `rows`, it repeats the last row.
  void AddProducts(const Lane* a, int64_t rows, const Lane* panel, int64_t depth,
                   Lane* sums) const {
    const D d;
    const Lane* a_rows[kRows];
    hn::Vec<D> left[kRows], right[kRows];
#pragma GCC unroll 6
    for (int64_t r = 0; r < kRows; ++r) {
      a_rows[r] = a + std::min(r, rows - 1) * a_.row;
      left[r] = right[r] = hn::Zero(d);
    }
    for (int64_t k = 0; k < depth; ++k, panel += kColumns) {
      const auto b_left = hn::LoadU(d, panel), b_right = hn::LoadU(d, panel + kN);
#pragma GCC unroll 6
      for (int64_t r = 0; r < kRows; ++r) {
        const auto value = hn::Set(d, a_rows[r][k * a_.column]);
        left[r] = hn::MulAdd(value, b_left, left[r]);
        right[r] = hn::MulAdd(value, b_right, right[r]);
      }
    }
#pragma GCC unroll 6
    for (int64_t r = 0; r < kRows; ++r, sums += kColumns) {
      hn::StoreU(hn::Add(hn::LoadU(d, sums), left[r]), d, sums);
      hn::StoreU(hn::Add(hn::LoadU(d, sums + kN), right[r]), d, sums + kN);
    }
  }

  void RunBlock(const KernelArgs& args, const Walker& matrix, int64_t row, int64_t column) const {
    const int64_t rows = std::min(kBlockRows, m_ - row), columns = std::min(kColumns, n_ - column);
    const Lane* a = args.input<Lane>(0) + matrix.offset(0) + row * a_.row;
    const Lane* b = args.input<Lane>(1) + matrix.offset(1) + column * b_.column;
    alignas(64) std::array<Lane, kPanelDepth * kColumns> panel;
    alignas(64) std::array<Lane, kBlockRows * kColumns> sums;
    std::fill_n(sums.begin(), RoundUp(rows, kRows) * kColumns, 0);
    if (columns < kColumns) std::fill_n(panel.begin(), std::min(k_, kPanelDepth) * kColumns, 0);

    for (int64_t k = 0; k < k_; k += kPanelDepth) {
      const int64_t depth = std::min(kPanelDepth, k_ - k);
      copy_(reinterpret_cast<const std::byte*>(b + k * b_.row), b_,
            reinterpret_cast<std::byte*>(panel.data()), {kColumns, 1}, {depth, columns});
      for (int64_t r = 0; r < rows; r += kRows) {
        AddProducts(a + r * a_.row + k * a_.column, rows - r, panel.data(), depth,
                    &sums[r * kColumns]);
      }
    }
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t offset = matrix.offset(2) + (row + r) * n_ + column;
      for (int64_t c = 0; c < columns; ++c) {
        Lane sum = sums[r * kColumns + c];
        if (epilogue_.bias) sum += args.input<Lane>(2)[column + c];
        if (epilogue_.residual) sum += args.input<Lane>(args.inputs.size() - 1)[offset + c];
        args.output_as<T>()[offset + c] = static_cast<T>(sum);
      }
    }
  }

  Epilogue epilogue_;
  int64_t m_, n_, k_;
  TileStrides a_, b_;
  TileCopy copy_;
  LoopNest batch_;  // Over the matrices of a, b and the output.
};

template <typename T>
std::unique_ptr<Kernel> KernelOf(const Epilogue& epilogue, const KernelSpec& spec,
                                 ThreadPool& pool) {
  return MakeKernel(
      spec, [&pool, product = TiledMatMul<T>(epilogue, spec)](const KernelArgs& args, Stream&) {
        product.Run(args, pool);
        return absl::OkStatus();
      });
}

std::unique_ptr<Kernel> SelectKernel(const Epilogue& epilogue, const KernelSpec& spec,
                                     ThreadPool& pool) {
  switch (spec.output.dtype) {
    case DType::kInt32: return KernelOf<int32_t>(epilogue, spec, pool);
    case DType::kInt64: return KernelOf<int64_t>(epilogue, spec, pool);
    case DType::kFloat32: return KernelOf<float>(epilogue, spec, pool);
    default: return KernelOf<double>(epilogue, spec, pool);
  }
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(SelectKernel);

KernelOr PrepareTiledMatMul(const KernelRequest& request, ThreadPool& pool) {
  KernelSpec spec = KernelSpec::RowMajor("tiled matmul", request);
  for (const int operand : {0, 1}) spec.inputs[operand].layout = request.inputs[operand];
  return HWY_DYNAMIC_DISPATCH(SelectKernel)(std::get<prim::MatMul>(request.primitive).epilogue,
                                            spec, pool);
}

}  // namespace opserve::cpu
#endif
