// ONNX's ops, by the rules of its newest opset, one file to a family.
#pragma once

#include <vector>

#include "kernels/ops/op.h"

namespace opserve::ops::onnx {

std::vector<OpDef> AllFamilies();

std::vector<OpDef> ActivationOps();
std::vector<OpDef> ArithmeticOps();
std::vector<OpDef> BitwiseOps();
std::vector<OpDef> BlockOps();
std::vector<OpDef> BoxOps();
std::vector<OpDef> ControlFlowOps();
std::vector<OpDef> ConvOps();
std::vector<OpDef> CopyOps();
std::vector<OpDef> GeneratorOps();
std::vector<OpDef> GridSampleOps();
std::vector<OpDef> IndexOps();
std::vector<OpDef> LogicOps();
std::vector<OpDef> MatMulOps();
std::vector<OpDef> NgramOps();
std::vector<OpDef> NormOps();
std::vector<OpDef> PoolOps();
std::vector<OpDef> QuantizeOps();
std::vector<OpDef> RandomOps();
std::vector<OpDef> RecurrentOps();
std::vector<OpDef> ReduceOps();
std::vector<OpDef> ResizeOps();
std::vector<OpDef> RoiPoolOps();
std::vector<OpDef> RotaryOps();
std::vector<OpDef> SearchOps();
std::vector<OpDef> SequenceOps();
std::vector<OpDef> ShapeOps();
std::vector<OpDef> SignalOps();
std::vector<OpDef> UnpoolOps();

}  // namespace opserve::ops::onnx
