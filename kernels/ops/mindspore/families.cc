#include "kernels/ops/mindspore/families.h"

#include <utility>

namespace opserve::ops::mindspore {

std::vector<OpDef> AllFamilies() {
  const std::pair<std::string_view, std::vector<std::vector<OpDef> (*)()>> groups[] = {
      {"Arithmetic", {ElementwiseOps, BitwiseOps, LogicOps, TranscendentalOps, ComplexOps}},
      {"Special functions", {SpecialOps}},
      {"Activations", {ActivationOps}},
      {"Reductions and scans", {ReduceOps}},
      {"Products and linear algebra", {MatMulOps, LinearAlgebraOps, DistanceOps}},
      {"Convolutions", {ConvOps, TapOps}},
      {"Pools", {PoolOps, PoolAdaptiveOps, PoolArgmaxOps, PoolFractionalOps}},
      {"Normalisation", {NormOps, NormGradOps, NormFoldOps}},
      {"Losses and decoding", {LossOps, ClassLossOps, CtcOps}},
      {"Optimisers", {OptimizerOps}},
      {"Shapes and copies", {ShapeOps, SliceOps, CopyOps, PadOps, BlockOps, DiagonalOps}},
      {"Indexing, scatters and segments", {IndexOps, ScatterOps, SegmentOps}},
      {"Sorting and searching", {SearchOps, UniqueOps}},
      {"Images and boxes", {ResizeOps, SamplingOps, ColorOps, RegionOps, BoxOps, SuppressionOps}},
      {"Ranges and windows", {GeneratorOps, TaperOps}},
      {"Random numbers", {RandomOps, DistributionOps}},
      {"Fake quantisation", {QuantizeOps}},
      {"Sparse tensors", {SparseOps, SparseCsrOps, SparseDenseOps, SparseSegmentOps}},
  };
  std::vector<OpDef> all;
  for (const auto& [group, families] : groups) {
    for (const auto family : families) {
      for (OpDef& op : family()) {
        op.schema.group = group;
        all.push_back(std::move(op));
      }
    }
  }
  return all;
}

}  // namespace opserve::ops::mindspore
