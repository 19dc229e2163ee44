// The CUDA back end's families of kernels: what its self-check tests, and what can be switched off.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace opserve::cuda {

enum class Family : uint8_t {
  kCopy,
  kTranspose,
  kPad,
  kGather,
  kFloatMap,
  kGeneralMap,
  kFloatReduce,
  kGeneralReduce,
  kHalvingPool,
  kPool,
  kSort,
  kScatter,
  kSuppress,
  kCumSum,
  kRows,
  kAttention,
  kRecurrent,
  kRandom,
  kSpecial,
  kFewChannelConv,
  kTensorCoreConv,
  kDepthwiseConv,
  kCudnn,
  kDirectConv,
  kDeformConv,
  kCublas,
  kCublasNarrow,
  kCublasGelu,
  kTiledMatMul,
  kGenerated,  // The faster twins of the maps, reductions, rows and attention.
  kGraphs,     // Not kernels, but their replay.
};

// As --disable-kernel spells them, in the order of Family.
inline constexpr auto kFamilyNames = std::to_array<std::string_view>({
    "copy",
    "transpose",
    "pad",
    "gather",
    "float-map",
    "general-map",
    "float-reduce",
    "general-reduce",
    "halving-pool",
    "pool",
    "sort",
    "scatter",
    "suppress",
    "cumsum",
    "rows",
    "attention",
    "recurrent",
    "random",
    "special",
    "few-channel-conv",
    "tensor-core-conv",
    "depthwise-conv",
    "cudnn",
    "direct-conv",
    "deformable-conv",
    "cublaslt",
    "cublaslt-narrow",
    "cublaslt-gelu",
    "tiled-matmul",
    "generated",
    "graphs",
});
static_assert(kFamilyNames.size() == static_cast<size_t>(Family::kGraphs) + 1);

constexpr std::string_view NameOf(Family family) {
  return kFamilyNames[static_cast<size_t>(family)];
}

}  // namespace opserve::cuda
