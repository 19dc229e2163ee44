// The operands of a GEMM, from strided matrices.
#pragma once

#include "kernels/cpu/copy/copy_tile.h"
#include "kernels/cpu/matmul/gemm.h"

namespace opserve::cpu {

// Of floats.
class MatrixReader {
 public:
  explicit MatrixReader(TileStrides strides) : strides_(strides) {}

  // In place if their strides suit a GEMM with so many `columns`, or else copied to `spare`.
  Rows Left(const float* matrix, Range rows, Range depth, int64_t columns, float* spare) const;
  void Right(const float* matrix, Range depth, Range columns, float* panel) const;

  int64_t panel_width() const { return panel_width_; }

 private:
  void Copy(const float* matrix, Range rows, Range columns, float* to, int64_t pitch) const;

  TileStrides strides_;
  TileCopy copy_ = TileCopyFor(sizeof(float));
  int64_t panel_width_ = PanelWidth();
};

// Packs a right matrix as [panel][depth][column of the panel]. Its rows are `taps` runs, each of
// `run` rows, and `tap_stride` apart: a filter's are its taps by its channels.
Packing PanelPacking(int64_t taps, int64_t tap_stride, int64_t run, int64_t columns,
                     TileStrides strides);

}  // namespace opserve::cpu
