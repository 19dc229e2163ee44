#include "kernels/ops/onnx/families.h"

#include <algorithm>
#include <iterator>

namespace opserve::ops::onnx {

std::vector<OpDef> AllFamilies() {
  std::vector<OpDef> all;
  for (const auto family : {ActivationOps, ArithmeticOps, BlockOps, BoxOps, ControlFlowOps, ConvOps,
                            CopyOps, GeneratorOps, GridSampleOps, IndexOps, LogicOps, MatMulOps,
                            NormOps, PoolOps, ReduceOps, ResizeOps, SearchOps, ShapeOps}) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  return all;
}

}  // namespace opserve::ops::onnx
