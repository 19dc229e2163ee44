// Convolutions on the GPU.
#pragma once

#include "kernels/backend/backward.h"
#include "kernels/cuda/conv/cudnn.h"

namespace opserve::cuda {

// These decline what does not suit them.
KernelOr PrepareFewChannelConv(const prim::Conv& conv, const KernelRequest& request);
KernelOr PrepareTensorCoreConv(const prim::Conv& conv, const KernelRequest& request);
KernelOr PrepareDepthwiseConv(const prim::Conv& conv, const KernelRequest& request);
// `cudnn` outlives the kernel. With `ends_with_direct`, that kernel is its last candidate.
KernelOr PrepareCudnnConv(const prim::Conv& conv, const KernelRequest& request, const Cudnn& cudnn,
                          bool ends_with_direct);
// For kConvBackwardData and kConvBackwardFilter.
KernelOr PrepareCudnnConvBackward(const composites::Backward& backward,
                                  const KernelRequest& request, const Cudnn& cudnn);

// These take every case of their primitive.
KernelOr PrepareDirectConv(const prim::Conv& conv, const KernelRequest& request);
KernelOr PrepareDeformConv(const prim::DeformConv& conv, const KernelRequest& request);

}  // namespace opserve::cuda
