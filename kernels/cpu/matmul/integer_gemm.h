// The exact GEMM of 8-bit integers, for MatMul and for convolutions.
//
// The instructions multiply uint8 by int8, so other operands are shifted by 128, and the sums
// corrected. A task is a band of rows by a block of columns, over the whole depth.
#pragma once

#include "kernels/cpu/matmul/narrow_panels.h"

namespace opserve::cpu {

// Past this, a thread's copy of its rows would be large.
inline constexpr int64_t kMaxIntegerDepth = 1 << 18;

// Copies some rows of the left matrix, `pitch` apart. If unset, that is the first input, row-major.
using LeftBytes =
    std::function<void(const KernelArgs& args, Range rows, uint8_t* to, int64_t pitch)>;

// Whether a Conv or a MatMul has 8-bit operands and no epilogue.
bool IsPlainIntegerProduct(const KernelRequest& request);

// For one matrix of `rows`, whose int32 sums wrap, and go through a copy of `tail` if there is one.
// It adds the packing of `right` and the scratch to `spec`.
std::unique_ptr<Kernel> MakeIntegerGemmKernel(KernelSpec spec, int64_t rows, LeftBytes left,
                                              const RightMatrix& right, const Tail* tail,
                                              ThreadPool& pool);

}  // namespace opserve::cpu
