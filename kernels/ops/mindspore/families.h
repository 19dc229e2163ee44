// MindSpore's ops, one file to a family.
#pragma once

#include <vector>

#include "kernels/ops/op.h"

namespace opserve::ops::mindspore {

std::vector<OpDef> AllFamilies();

std::vector<OpDef> ActivationOps();
std::vector<OpDef> BitwiseOps();
std::vector<OpDef> BlockOps();
std::vector<OpDef> BoxOps();
std::vector<OpDef> ClassLossOps();
std::vector<OpDef> ColorOps();
std::vector<OpDef> ComplexOps();
std::vector<OpDef> ConvOps();
std::vector<OpDef> CopyOps();
std::vector<OpDef> CtcOps();
std::vector<OpDef> DiagonalOps();
std::vector<OpDef> DistanceOps();
std::vector<OpDef> DistributionOps();
std::vector<OpDef> ElementwiseOps();
std::vector<OpDef> GeneratorOps();
std::vector<OpDef> IndexOps();
std::vector<OpDef> LinearAlgebraOps();
std::vector<OpDef> LogicOps();
std::vector<OpDef> LossOps();
std::vector<OpDef> MatMulOps();
std::vector<OpDef> NormFoldOps();
std::vector<OpDef> NormGradOps();
std::vector<OpDef> NormOps();
std::vector<OpDef> OptimizerOps();
std::vector<OpDef> PadOps();
std::vector<OpDef> PoolAdaptiveOps();
std::vector<OpDef> PoolArgmaxOps();
std::vector<OpDef> PoolFractionalOps();
std::vector<OpDef> PoolOps();
std::vector<OpDef> QuantizeOps();
std::vector<OpDef> RandomOps();
std::vector<OpDef> ReduceOps();
std::vector<OpDef> RegionOps();
std::vector<OpDef> ResizeOps();
std::vector<OpDef> SamplingOps();
std::vector<OpDef> ScatterOps();
std::vector<OpDef> SearchOps();
std::vector<OpDef> SegmentOps();
std::vector<OpDef> ShapeOps();
std::vector<OpDef> SliceOps();
std::vector<OpDef> SparseCsrOps();
std::vector<OpDef> SparseDenseOps();
std::vector<OpDef> SparseOps();
std::vector<OpDef> SparseSegmentOps();
std::vector<OpDef> SpecialOps();
std::vector<OpDef> SuppressionOps();
std::vector<OpDef> TapOps();
std::vector<OpDef> TaperOps();
std::vector<OpDef> TranscendentalOps();
std::vector<OpDef> UniqueOps();

}  // namespace opserve::ops::mindspore
