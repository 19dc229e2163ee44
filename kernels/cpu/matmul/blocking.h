// How a GEMM is cut into tasks.
#pragma once

#include "kernels/cpu/matmul/gemm.h"

namespace opserve::cpu {

// The last band, block and chunk may be smaller.
struct GemmBlocking {
  GemmBlocking(const GemmShape& shape, bool is_right_packed, int64_t panel_width, int thread_count);
  // For the integer GEMM, whose tasks take the whole depth at once, and keep their sums in L2.
  static GemmBlocking OfBytes(const GemmShape& shape, int64_t panel_width, int thread_count);

  static constexpr int64_t kLongDepth = 4096;  // From there on, a task yields between its chunks.

  GemmShape shape;
  int64_t band_rows, block_columns, chunk_depth;
  // With few rows, the time goes on streaming prepacked weights from memory. A core then reads
  // several panels side by side, which keeps more loads in flight: up to 1.7 times the bandwidth.
  int64_t panels_at_once = 1;

  int64_t bands() const { return CeilDiv(shape.rows, band_rows); }
  int64_t blocks() const { return CeilDiv(shape.columns, block_columns); }
  int64_t tasks() const { return shape.matrices * bands() * blocks(); }

  Range BandOf(int64_t task) const {
    return Range::Within(task / blocks() % bands() * band_rows, band_rows, shape.rows);
  }
  Range BlockOf(int64_t task) const {
    return Range::Within(task % blocks() * block_columns, block_columns, shape.columns);
  }

 private:
  explicit GemmBlocking(const GemmShape& shape)
      : shape(shape),
        band_rows(shape.rows),
        block_columns(shape.columns),
        chunk_depth(shape.depth) {}

  void ShareAmong(int thread_count, int64_t panel_width);
};

}  // namespace opserve::cpu
