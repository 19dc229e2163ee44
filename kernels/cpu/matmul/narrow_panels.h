// Prepacks a right matrix as panels of bytes or of 16-bit floats.
#pragma once

#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/tiling.h"

namespace opserve::cpu {

// Its rows are `taps` runs, each of `run` rows, and `tap_stride` apart: a filter's are its taps by
// its channels.
struct RightMatrix {
  int64_t depth() const { return taps * run; }

  DType dtype;
  int64_t taps, tap_stride, run, columns;
  TileStrides strides;
};

// As [panel][depth / group][column of the panel][group], in `dtype`. Zeros fill the last panel, and
// the rows up to `depth`, which is a multiple of `group`.
Packing GroupedPanelPacking(const RightMatrix& right, DType dtype, int64_t group, int64_t depth);

// The best for a Conv or a MatMul with float32 sums, whose right matrix is packed once. A run of
// it has `run` rows.
PanelFormat ChoosePanelFormat(const KernelRequest& request, int64_t run);

// Packs the second input of `spec`, whose layout has the strides of `right`, and gives the first
// two the dtypes that the format reads.
void UsePanels(PanelFormat format, const RightMatrix& right, KernelSpec& spec);

}  // namespace opserve::cpu
