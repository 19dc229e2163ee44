// Our own GEMM: for integers, and for floats where cuBLASLt has no algorithm.
#pragma once

#include "kernels/cuda/divisor.h"
#include "kernels/cuda/matmul/epilogue_args.h"

namespace opserve::cuda {

// The operands may have any strides, and so may the output's rows.
struct TiledMatMul {
  // Each loop has at least two iterations, and all iterations together are at most kMaxElements.
  static constexpr int kMaxBatchLoops = 31;

  struct BatchLoop {
    Divisor size;
    int a_stride, b_stride, y_stride;
  };

  DType dtype, operand_dtype;  // As a Gemm has them.
  bool gelu;                   // Of the sum and its bias, in place of a simple activation.
  int batches, rows, columns, terms;
  int a_row_stride, a_term_stride, b_term_stride, b_column_stride, y_row_stride;
  int loop_count = 0;
  BatchLoop loops[kMaxBatchLoops];  // The innermost first.
};

cudaError_t LaunchTiledMatMul(const TiledMatMul& product, const void* a, const void* b,
                              const EpilogueArgs& epilogue, void* y, cudaStream_t stream);

}  // namespace opserve::cuda
