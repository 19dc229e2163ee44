#include "kernels/ops/mindspore/families.h"

#include <algorithm>
#include <iterator>

namespace opserve::ops::mindspore {

std::vector<OpDef> AllFamilies() {
  std::vector<OpDef> all;
  for (const auto family : {
           // clang-format off
           ConvOps,
           ElementwiseOps,
           IndexOps,
           MatMulOps,
           NormOps,
           PoolOps,
           ReduceOps,
           ResizeOps,
           ShapeOps,
           // clang-format on
       }) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  return all;
}

}  // namespace opserve::ops::mindspore
