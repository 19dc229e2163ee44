// Depthwise convolutions of channels-last images, with vectors along the channels.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Declines unless the window is 3 or 5 wide, with a stride of 1 or 2, and the image fills a tile.
KernelOr PrepareChannelsLastDepthwiseConv(const KernelRequest& request,
                                          const ConvGeometry& geometry, ThreadPool& pool);

}  // namespace opserve::cpu
