#include "kernels/cuda/matmul/gemm.h"

#include <utility>

namespace opserve::cuda {
namespace {

// A loop over the rows or the matrices of a matmul, with each tensor's stride.
struct Loop {
  int64_t size = 1, a = 0, b = 0, y = 0;
};

// Empty unless it is a matrix as BLAS knows them.
std::optional<Gemm::Operand> AsOperand(int64_t rows, int64_t columns, int64_t row_stride,
                                       int64_t column_stride) {
  if ((columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns)) {
    return Gemm::Operand{.pitch = rows == 1 ? columns : row_stride};
  }
  if ((rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows)) {
    return Gemm::Operand{.transposed = true, .pitch = columns == 1 ? rows : column_stride};
  }
  return std::nullopt;
}

}  // namespace

LoopNest BatchLoops(const Layout& a, const Layout& b, const Layout& y) {
  const auto leading = [](const Dims& all) { return Dims(all.begin(), all.end() - 2); };
  return LoopNest{
      leading(y.shape),
      {leading(a.BroadcastStrides()), leading(b.BroadcastStrides()), leading(y.strides)}}
      .Collapsed();
}

std::optional<Gemm> AsGemm(const Layout& a, const Layout& b, const Layout& y, bool bias) {
  const int64_t terms = a.dim(-1);
  int64_t columns = y.dim(-1);
  const auto left = [&](const Loop& loop) {
    return AsOperand(loop.size, terms, loop.a, a.strides.back());
  };
  const auto result = [&](const Loop& loop) {
    return AsOperand(loop.size, columns, loop.y, y.strides.back());
  };
  const auto can_be_rows = [&](const Loop& loop) {
    return loop.b == 0 && left(loop) && result(loop) && !result(loop)->transposed;
  };

  // Matrices that share b are more rows, and tall GEMMs are faster.
  Loop rows{y.dim(-2), a.strides.end()[-2], 0, y.strides.end()[-2]}, batch;
  const LoopNest nest = BatchLoops(a, b, y);
  for (size_t i = nest.sizes.size(); i-- > 0;) {
    Loop loop{nest.sizes[i], nest.strides[0][i], nest.strides[1][i], nest.strides[2][i]};
    const Loop taller{rows.size * loop.size, rows.a, loop.b, rows.y};
    if (loop.a == rows.size * rows.a && loop.y == rows.size * rows.y && can_be_rows(taller)) {
      rows = taller;
      continue;
    }
    // Likewise those that share a are more columns, unless a bias has one value for each.
    if (!bias && loop.a == 0 && loop.b == columns * b.strides.back() &&
        loop.y == columns * y.strides.back()) {
      columns *= loop.size;
      continue;
    }
    if (loop.size > rows.size && can_be_rows(loop)) std::swap(loop, rows);
    if (loop.size == 1) continue;
    if (batch.size == 1) {
      batch = loop;
    } else if (loop.a == batch.size * batch.a && loop.b == batch.size * batch.b &&
               loop.y == batch.size * batch.y) {
      batch.size *= loop.size;
    } else {
      return std::nullopt;
    }
  }
  const auto right = AsOperand(terms, columns, b.strides.end()[-2], b.strides.back());
  if (!right || !can_be_rows(rows)) return std::nullopt;

  Gemm gemm{y.dtype, a.dtype,     batch.size, rows.size,    columns,
            terms,   *left(rows), *right,     *result(rows)};
  gemm.a.batch_stride = batch.a;
  gemm.b.batch_stride = batch.b;
  gemm.y.batch_stride = batch.y;
  gemm.bias = bias;
  return gemm;
}

}  // namespace opserve::cuda
