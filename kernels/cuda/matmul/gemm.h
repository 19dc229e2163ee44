// A batched matmul in the form that one call of BLAS takes.
#pragma once

#include <optional>

#include "kernels/backend/layout.h"

namespace opserve::cuda {

// y[rows,columns] = a[rows,terms] b[terms,columns], for each of evenly spaced batches.
// A residual has the layout of y.
struct Gemm {
  struct Operand {
    bool transposed = false;   // Whether a column's elements are neighbours, rather than a row's.
    int64_t pitch = 0;         // From one such row or column to the next, and at least its length.
    int64_t batch_stride = 0;  // May be 0.
    int64_t alignment = 0;     // Of every matrix, in bytes.
  };

  // `operand` is a, b or y itself.
  int64_t BatchBytesOf(const Operand& operand) const {
    return operand.batch_stride * ByteSize(&operand == &y ? dtype : operand_dtype);
  }

  DType dtype = DType::kFloat32;
  DType operand_dtype =
      dtype;  // Of a and b. It may be a 16-bit float for float32, or int8 for int32.
  int64_t batches = 1, rows = 0, columns = 0, terms = 0;
  Operand a, b, y;  // y is never transposed.
  bool bias = false, residual = false, gelu = false;
  bool allow_tf32 = false;
};

// The loops over the leading axes, with the strides of a, b and y.
LoopNest BatchLoops(const Layout& a, const Layout& b, const Layout& y);

// The sizes, strides and bias, or nothing unless one stride steps through each tensor's matrices.
std::optional<Gemm> AsGemm(const Layout& a, const Layout& b, const Layout& y, bool bias);

}  // namespace opserve::cuda
