#include "kernels/ops/onnx/families.h"

#include <algorithm>
#include <iterator>

namespace opserve::ops::onnx {

std::vector<OpDef> AllFamilies() {
  std::vector<OpDef> all;
  for (const auto family :
       {ActivationOps, ArithmeticOps, BitwiseOps,   BlockOps,      BoxOps,      ControlFlowOps,
        ConvOps,       CopyOps,       GeneratorOps, GridSampleOps, IndexOps,    LogicOps,
        MatMulOps,     NgramOps,      NormOps,      PoolOps,       QuantizeOps, RandomOps,
        RecurrentOps,  ReduceOps,     ResizeOps,    RoiPoolOps,    RotaryOps,   SearchOps,
        SequenceOps,   ShapeOps,      SignalOps,    UnpoolOps}) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  return all;
}

}  // namespace opserve::ops::onnx
