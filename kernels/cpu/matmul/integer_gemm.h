// The GEMM of 8-bit integers, for MatMul and for convolutions. It is cut into tasks as gemm.h says.
//
// Both operands are widened to 16 bits, the right one in registers, and multiplied in pairs. Unlike
// the instruction for pairs of bytes, that never saturates.
#pragma once

#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/tiling.h"

namespace opserve::cpu {

struct ByteRows {
  const uint8_t* first;
  int64_t pitch;
};

// Finds a chunk of the left matrix. It may copy it to `spare`, whose pitch is kSparePitch.
using LeftBytes =
    std::function<ByteRows(const KernelArgs& args, Range rows, Range depth, uint8_t* spare)>;

// Whether a Conv or a MatMul has 8-bit operands and no epilogue.
bool IsPlainIntegerProduct(const KernelRequest& request);

// As PanelPacking, but as [panel][pair of rows][column of the panel][2].
Packing BytePanelPacking(int64_t taps, int64_t tap_stride, int64_t run, int64_t columns,
                         TileStrides strides);

// For one matrix, whose int32 sums wrap. The second input of `spec` has a BytePanelPacking.
std::unique_ptr<Kernel> MakeIntegerGemmKernel(KernelSpec spec, const GemmShape& shape,
                                              LeftBytes left, ThreadPool& pool);

}  // namespace opserve::cpu
