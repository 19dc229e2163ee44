#include "kernels/cpu/conv/conv.h"

#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/conv/depthwise_channels_last.h"
#include "kernels/cpu/conv/direct.h"
#include "kernels/cpu/conv/gemm_conv.h"
#include "kernels/cpu/conv/onednn_conv.h"
#include "kernels/cpu/conv/pointwise.h"
#include "kernels/cpu/conv/skipped_padding.h"
#include "kernels/cpu/conv/winograd.h"

namespace opserve::cpu {
namespace {

constexpr int64_t kFewChannels = 8;

// oneDNN puts vectors along the channels, and our kernels along the width. With few channels,
// changing the layout would cost more than the convolution.
bool PrefersChannelsLast(const Layout& x, const ConvGeometry& g) {
  const bool is_channels_last = x.dim(1) > 1 && x.strides[1] == 1;
  // Rows this short would leave our own vectors mostly idle.
  const bool is_tiny = g.width.out < 8 && g.out_pixels() < 64 && x.dim(1) >= 2 * kFewChannels;
  if (is_channels_last || (is_tiny && !SuitsDepthwiseKernel(g, x.dtype))) {
    if (g.is_depthwise()) return true;
    // oneDNN's vectors do not span groups, so small ones would leave most lanes idle.
    return g.out_channels >= kFewChannels || (g.groups == 1 && g.in_channels >= kFewChannels);
  }
  // A patch embedding has few input channels, but the pixels of a patch serve as more.
  const bool embeds_patches = g.width.stride > 4 && g.out_channels >= 4 * kFewChannels;
  return embeds_patches || std::min(g.in_channels, g.out_channels) > kFewChannels;
}

}  // namespace

KernelOr PrepareConv(const KernelRequest& request, ThreadPool& pool) {
  const auto& conv = std::get<prim::Conv>(request.primitive);
  const ConvGeometry geometry(request, conv.window, conv.groups);
  if (PrefersChannelsLast(request.inputs[0], geometry)) {
    if (SuitsPointwiseConv(request, geometry)) return PreparePointwiseConv(request, geometry, pool);
    if (auto depthwise = PrepareChannelsLastDepthwiseConv(request, geometry, pool))
      return WithSkippedPadding(std::move(depthwise), geometry);
    if (auto winograd = PrepareWinogradConv(request, geometry, pool)) return winograd;
    if (SuitsGemmConv(geometry, request.output.dtype))
      return PrepareGemmConv(request, geometry, pool);
    KernelOr kernel = PrepareOneDnnConv(request, pool);
    if (kernel.ok()) return WithSkippedPadding(*std::move(kernel), geometry);
    if (!HasReason(kernel.status(), Reason::kUnsupported)) return kernel;
  }
  if (SuitsDepthwiseKernel(geometry, request.output.dtype)) {
    return WithSkippedPadding(PrepareDepthwiseConv(request, geometry, pool), geometry);
  }
  return WithSkippedPadding(PrepareDirectConv(request, geometry, pool), geometry);
}

}  // namespace opserve::cpu
