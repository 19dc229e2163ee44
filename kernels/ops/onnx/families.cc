#include "kernels/ops/onnx/families.h"

#include <algorithm>
#include <iterator>

namespace opserve::onnx_ops {

std::vector<OpDef> AllFamilies() {
  std::vector<OpDef> ops;
  for (const auto family : {ActivationOps, ArithmeticOps, BlockOps, BoxOps, ConvOps, CopyOps,
                            GeneratorOps, GridSampleOps, IndexOps, LogicOps, NormOps, PoolOps,
                            ProductOps, ReduceOps, ResizeOps, SearchOps, ShapeOps}) {
    std::ranges::move(family(), std::back_inserter(ops));
  }
  return ops;
}

}  // namespace opserve::onnx_ops
