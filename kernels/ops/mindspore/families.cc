#include "kernels/ops/mindspore/families.h"

#include <algorithm>
#include <iterator>

namespace opserve::ops::mindspore {

std::vector<OpDef> AllFamilies() {
  std::vector<OpDef> all;
  for (const auto family : {
           // clang-format off
           ActivationOps,
           BitwiseOps,
           BlockOps,
           BoxOps,
           ClassLossOps,
           ColorOps,
           ConvOps,
           CopyOps,
           DiagonalOps,
           DistanceOps,
           ElementwiseOps,
           GeneratorOps,
           IndexOps,
           LogicOps,
           LossOps,
           MatMulOps,
           NormFoldOps,
           NormGradOps,
           NormOps,
           OptimizerOps,
           PadOps,
           PoolAdaptiveOps,
           PoolArgmaxOps,
           PoolOps,
           QuantizeOps,
           RandomOps,
           ReduceOps,
           RegionOps,
           ResizeOps,
           SamplingOps,
           ScatterOps,
           SearchOps,
           SegmentOps,
           ShapeOps,
           SliceOps,
           TapOps,
           TaperOps,
           TranscendentalOps,
           UniqueOps,
           // clang-format on
       }) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  return all;
}

}  // namespace opserve::ops::mindspore
