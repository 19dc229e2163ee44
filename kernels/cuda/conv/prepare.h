// Convolutions on the GPU. Each function takes every case of its primitive.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cuda/conv/cudnn.h"

namespace opserve::cuda {

KernelOr PrepareConv(const prim::Conv& conv, const KernelRequest& request, const Cudnn& cudnn);
KernelOr PrepareDeformConv(const prim::DeformConv& conv, const KernelRequest& request);

}  // namespace opserve::cuda
