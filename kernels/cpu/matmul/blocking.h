// How a GEMM is cut into tasks.
#pragma once

#include "kernels/cpu/matmul/gemm.h"

namespace opserve::cpu {

// The last band, block and chunk may be smaller.
struct GemmBlocking {
  GemmBlocking(const GemmShape& shape, bool is_right_packed, int64_t panel_width, int thread_count);

  GemmShape shape;
  int64_t band_rows, block_columns, chunk_depth;

  int64_t bands() const { return CeilDiv(shape.rows, band_rows); }
  int64_t blocks() const { return CeilDiv(shape.columns, block_columns); }
  int64_t tasks() const { return shape.matrices * bands() * blocks(); }
};

}  // namespace opserve::cpu
