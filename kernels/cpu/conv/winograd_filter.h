// The gradient of 3x3 weights by Winograd's method.
//
// A tile of 4x4 pixels of dy, and the patch of x under it, are transformed into values at 36
// points. At each point, the sum over the tiles is one GEMM. Its results are transformed back into
// 9 taps.
//
// Those transforms mix the pixels of a tile, so a tap rounds in proportion to its tiles' largest
// terms and not its own. A 37th GEMM measures those terms. A tap that is far smaller than they are,
// or not finite, is summed again directly. If many are, or if a caller may expect exact sums, the
// direct kernel does the whole layer.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// `direct` takes float32 dy and x channels-last, and writes row-major. It is returned as it is
// where the method does not apply, or would not be faster.
std::unique_ptr<Kernel> WithWinogradFilterGradient(std::unique_ptr<Kernel> direct,
                                                   const ConvGeometry& geometry, ThreadPool& pool);

}  // namespace opserve::cpu
