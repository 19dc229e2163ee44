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
           ConvOps,
           CopyOps,
           DiagonalOps,
           DistanceOps,
           ElementwiseOps,
           GeneratorOps,
           IndexOps,
           LogicOps,
           MatMulOps,
           NormOps,
           OptimizerOps,
           PadOps,
           PoolOps,
           QuantizeOps,
           ReduceOps,
           ResizeOps,
           ScatterOps,
           SearchOps,
           SegmentOps,
           ShapeOps,
           SliceOps,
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
