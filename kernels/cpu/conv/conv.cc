#include "kernels/cpu/conv/conv.h"

#include "kernels/backend/widening.h"
#include "kernels/cpu/activation_pass.h"
#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/conv/depthwise_channels_last.h"
#include "kernels/cpu/conv/direct.h"
#include "kernels/cpu/conv/gemm_conv.h"
#include "kernels/cpu/conv/onednn_conv.h"
#include "kernels/cpu/conv/pointwise.h"
#include "kernels/cpu/conv/skipped_padding.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/conv/winograd_1d.h"
#include "kernels/cpu/ranking.h"

namespace opserve::cpu {
namespace {

constexpr int64_t kFewChannels = 8;

// oneDNN puts vectors along the channels, and our kernels along the width. With few channels,
// changing the layout would cost more than the convolution.
bool PrefersChannelsLast(const KernelRequest& request, const ConvGeometry& g) {
  const Layout& x = request.inputs[0];
  const bool is_channels_last = x.dim(1) > 1 && x.strides[1] == 1;
  // Rows this short would leave our own vectors mostly idle.
  const bool is_tiny = g.width.out < 8 && g.out_pixels() < 64 && x.dim(1) >= 2 * kFewChannels;
  if (is_channels_last || (is_tiny && !SuitsDepthwiseKernel(g, x.dtype))) {
    if (g.is_depthwise() && g.out_channels == 1) return true;
    // oneDNN's vectors do not span groups, so small ones would leave most lanes idle.
    return g.out_channels >= kFewChannels || (g.groups == 1 && g.in_channels >= kFewChannels);
  }
  // A patch embedding has few input channels, but the pixels of a patch serve as more.
  const bool embeds_patches = g.width.stride > 4 && g.out_channels >= 4 * kFewChannels;
  // Weights that change are being trained, and the gradients' kernels read this result again.
  const bool is_trained_stem = !request.is_constant[1] && !request.is_last && g.groups == 1 &&
                               g.out_channels >= 4 * kFewChannels;
  return embeds_patches || is_trained_stem ||
         std::min(g.in_channels, g.out_channels) > kFewChannels;
}

struct Choice {
  KernelOr (*prepare)(const KernelRequest&, const ConvGeometry&, ThreadPool&);
  Fuses fuses;
  bool needs_channels = false;  // Whether it is tried only where PrefersChannelsLast.
  bool skips_padding = false;
  bool takes_narrow_operands = false;
};

// The fastest first. The last takes every convolution.
constexpr Choice kRanked[] = {
    {.prepare = PreparePointwiseConv, .fuses = Fuses::kAnything, .needs_channels = true},
    {.prepare = PrepareChannelsLastDepthwiseConv,
     .fuses = Fuses::kSimple,
     .needs_channels = true,
     .skips_padding = true},
    {.prepare = PrepareWinogradConv, .fuses = Fuses::kSimple, .needs_channels = true},
    {.prepare = PrepareWinograd1dConv, .fuses = Fuses::kSimple, .needs_channels = true},
    {.prepare = PrepareGemmConv,
     .fuses = Fuses::kAnything,
     .needs_channels = true,
     .takes_narrow_operands = true},
    {.prepare = PrepareOneDnnConv,
     .fuses = Fuses::kHardSwish,
     .needs_channels = true,
     .skips_padding = true},
    {.prepare = PrepareDepthwiseConv, .fuses = Fuses::kSimple, .skips_padding = true},
    {.prepare = PrepareDirectConv, .fuses = Fuses::kSimple, .skips_padding = true},
};

}  // namespace

KernelOr PrepareConv(const KernelRequest& offered, ThreadPool& pool) {
  const KernelRequest request = WithWidenedOperands(offered).value_or(offered);
  const auto& conv = std::get<prim::Conv>(request.primitive);
  const ConvGeometry geometry(request, conv.window, conv.groups);
  const bool has_channels = PrefersChannelsLast(request, geometry);
  return FirstOf(kRanked, [&](const Choice& choice) -> KernelOr {
    if (choice.needs_channels && !has_channels) return Decline("there are too few channels");
    ASSIGN_OR_RETURN(
        std::unique_ptr<Kernel> kernel,
        choice.prepare(choice.takes_narrow_operands ? offered : request, geometry, pool));
    if (choice.skips_padding) kernel = WithSkippedPadding(std::move(kernel), geometry);
    return WithActivationPass(std::move(kernel), conv.epilogue, choice.fuses, pool);
  });
}

}  // namespace opserve::cpu
