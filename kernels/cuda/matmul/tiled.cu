#include "kernels/cuda/launch.h"
#include "kernels/cuda/matmul/finish.h"
#include "kernels/cuda/matmul/gemm_tile.h"
#include "kernels/cuda/matmul/tiled.h"
#include "kernels/ir/opcode.h"

namespace opserve::cuda {
namespace {

constexpr int kRun = 2;
constexpr int kMinBlocks = 2;  // Without this bound, ptxas spills to fit more blocks.

template <typename T>
using Tile = GemmTile<SumOf<T>, kRun>;

// Terms from `first` on of a line of `terms`, which may be 0.
template <typename Operand, typename Sum>
__device__ void LoadRun(const Operand* line, int stride, uint32_t first, uint32_t terms,
                        Sum (&run)[kRun]) {
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    run[i] = first + i < terms ? static_cast<Sum>(Widen(line[(first + i) * stride])) : 0;
  }
}

template <typename T, typename Operand>
__global__ void __launch_bounds__(Tile<T>::kThreads, kMinBlocks)
    TiledMatMulKernel(const TiledMatMul p, Divisor row_tiles, Divisor column_tiles,
                      const Operand* a, const Operand* b, const EpilogueArgs epilogue, T* y) {
  const auto [tile_row, column_tile] = column_tiles.Divide(blockIdx.x);
  const auto [batch, row_tile] = row_tiles.Divide(tile_row);
  uint32_t rest = batch, first_output = 0;
  for (int i = 0; i < p.loop_count; ++i) {
    const auto [outer, turn] = p.loops[i].size.Divide(rest);
    a += turn * p.loops[i].a_stride;
    b += turn * p.loops[i].b_stride;
    first_output += turn * p.loops[i].y_stride;
    rest = outer;
  }

  Tile<T> tile;
  const int top = row_tile * tile.kSide, left = column_tile * tile.kSide;
  const bool has_row = top + tile.line() < p.rows, has_column = left + tile.line() < p.columns;
  if (has_row) a += (top + tile.line()) * p.a_row_stride;
  if (has_column) b += (left + tile.line()) * p.b_column_stride;
  const uint32_t terms = p.terms;
  for (uint32_t done = 0; done < terms; done += tile.kTermsPerRound) {
    SumOf<T> of_row[kRun], of_column[kRun];
    LoadRun(a, p.a_term_stride, done + tile.first_term(), has_row ? terms : 0, of_row);
    LoadRun(b, p.b_term_stride, done + tile.first_term(), has_column ? terms : 0, of_column);
    tile.Supply(of_row, of_column);
    tile.Accumulate();
  }

#pragma unroll
  for (int i = 0; i < tile.kPatch; ++i) {
#pragma unroll
    for (int j = 0; j < tile.kPatch; ++j) {
      const int row = top + tile.first_row() + i, column = left + tile.first_column() + j;
      if (row >= p.rows || column >= p.columns) continue;
      const int index = first_output + row * p.y_row_stride + column;
      SumOf<T> sum = tile.sums[i][j] + BiasOf<T>(epilogue, column);
      if constexpr (kIsFloat16Bit<T>) {
        if (p.gelu) sum = scalar::Function<Opcode::kGelu>::Apply(sum);
      }
      Finish(sum, epilogue, index, y);
    }
  }
}

}  // namespace

cudaError_t LaunchTiledMatMul(const TiledMatMul& product, const void* a, const void* b,
                              const EpilogueArgs& epilogue, void* y, cudaStream_t stream) {
  const auto launch = [&]<typename T, typename Operand = T>(std::type_identity<T>,
                                                            std::type_identity<Operand> = {}) {
    const int64_t row_tiles = BlocksFor(product.rows, Tile<T>::kSide);
    const int64_t column_tiles = BlocksFor(product.columns, Tile<T>::kSide);
    const LaunchConfig config{{product.batches * row_tiles * column_tiles},
                              {Tile<T>::kThreads},
                              Tile<T>::kSharedBytes,
                              stream};
    return Launch(TiledMatMulKernel<T, Operand>, config, product, Divisor(row_tiles),
                  Divisor(column_tiles), static_cast<const Operand*>(a),
                  static_cast<const Operand*>(b), epilogue, static_cast<T*>(y));
  };
  if (product.operand_dtype != product.dtype) {
    using std::type_identity;
    switch (product.operand_dtype) {
      case DType::kInt8: return launch(type_identity<int32_t>{}, type_identity<int8_t>{});
      case DType::kFloat16: return launch(type_identity<float>{}, type_identity<__half>{});
      default: return launch(type_identity<float>{}, type_identity<__nv_bfloat16>{});
    }
  }
  switch (product.dtype) {
    case DType::kInt32: return launch(std::type_identity<int32_t>{});
    case DType::kInt64: return launch(std::type_identity<int64_t>{});
    default: return VisitFloat(product.dtype, launch);
  }
}

}  // namespace opserve::cuda
