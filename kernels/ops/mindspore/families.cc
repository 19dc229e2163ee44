#include "kernels/ops/mindspore/families.h"

#include <algorithm>
#include <iterator>

namespace opserve::ops::mindspore {

std::vector<OpDef> AllFamilies() {
  std::vector<OpDef> all;
  for (const auto family : {
           // clang-format off
           BlockOps,
           ConvOps,
           CopyOps,
           DiagonalOps,
           ElementwiseOps,
           GeneratorOps,
           IndexOps,
           MatMulOps,
           NormOps,
           PadOps,
           PoolOps,
           ReduceOps,
           ResizeOps,
           ScatterOps,
           SearchOps,
           SegmentOps,
           ShapeOps,
           SliceOps,
           UniqueOps,
           // clang-format on
       }) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  return all;
}

}  // namespace opserve::ops::mindspore
