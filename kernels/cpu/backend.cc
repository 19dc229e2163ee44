#include "kernels/cpu/backend.h"

#include "kernels/backend/backward.h"
#include "kernels/backend/custom_call.h"
#include "kernels/backend/widening.h"
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/conv/backward.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/conv/gemm_conv.h"
#include "kernels/cpu/copy/concat.h"
#include "kernels/cpu/copy/gather.h"
#include "kernels/cpu/copy/indices.h"
#include "kernels/cpu/copy/pad.h"
#include "kernels/cpu/libraries.h"
#include "kernels/cpu/matmul/block_quantized.h"
#include "kernels/cpu/matmul/distances.h"
#include "kernels/cpu/matmul/gemm_matmul.h"
#include "kernels/cpu/matmul/integer_gemm.h"
#include "kernels/cpu/matmul/matmul.h"
#include "kernels/cpu/matmul/sparse.h"
#include "kernels/cpu/matmul/tail.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/ordered/arg_extreme.h"
#include "kernels/cpu/ordered/determinant.h"
#include "kernels/cpu/ordered/positions.h"
#include "kernels/cpu/ordered/running_extreme.h"
#include "kernels/cpu/ordered/scan.h"
#include "kernels/cpu/ordered/scatter.h"
#include "kernels/cpu/ordered/search.h"
#include "kernels/cpu/ordered/suppress.h"
#include "kernels/cpu/ordered/top_k.h"
#include "kernels/cpu/pool/backward.h"
#include "kernels/cpu/pool/maxima.h"
#include "kernels/cpu/pool/pool.h"
#include "kernels/cpu/program/map.h"
#include "kernels/cpu/program/reduce.h"
#include "kernels/cpu/random/random_bits.h"
#include "kernels/cpu/recurrent/recurrent.h"
#include "kernels/cpu/rows/quantize_rows.h"
#include "kernels/cpu/rows/rows.h"
#include "kernels/cpu/rows/weighted_rows.h"
#include "kernels/cpu/special_table.h"
#include "kernels/cpu/targets.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/ir/attention.h"
#include "kernels/ir/composites.h"
#include "kernels/ir/indexing_composites.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve::cpu {
namespace {

constexpr std::pair<std::string_view, KernelOr (*)(const KernelRequest&, ThreadPool&)>
    kCompositeKernels[] = {
        {composites::kArgExtreme, PrepareArgExtreme},
        {composites::kBlockQuantizedMatMul, PrepareBlockQuantizedMatMul},
        {composites::kCheckedIndices, PrepareCheckedIndices},
        {composites::kDeterminant, PrepareDeterminant},
        {composites::kGatherAxes, PrepareGather},
        {composites::kGatherElements, PrepareGatherElements},
        {composites::kOrderOfRows, PrepareOrderOfRows},
        {composites::kPositionAtRank, PreparePositionAtRank},
        {composites::kPositionsOfOnes, PreparePositionsOfOnes},
        {composites::kQuantizeRows, PrepareQuantizeRows},
        {composites::kResample, PrepareResample},
        {composites::kRoundedSpecial, PrepareRoundedSpecial},
        {composites::kRunningArgExtreme, PrepareRunningArgExtreme},
        {composites::kSampledProduct, PrepareSampledProduct},
        {composites::kScan, PrepareScan},
        {composites::kSearchSorted, PrepareSearchSorted},
        {composites::kSparseProduct, PrepareSparseProduct},
        {composites::kSpread, PrepareSpread},
        {composites::kSquaredDistances, PrepareSquaredDistances},
        {composites::kWeightedGaps, PrepareWeightedGaps},
        {composites::kWeightedRows, PrepareWeightedRows},
        {composites::kWindowMaxima, PrepareWindowMaxima},
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(Device& host, int thread_count) : host_(host), pool_(thread_count) {}

  std::string_view name() const override { return "cpu"; }

  std::string description() const override {
    const int threads = pool_.thread_count();
    return fmt::format("{} thread{}, Highway {}, {}", threads, threads == 1 ? "" : "s",
                       CurrentTarget(), onednn::Version());
  }

  Device& device() const override { return host_; }

  // A second slot keeps small requests from waiting behind a large one.
  int slot_count() const override { return pool_.thread_count() == 1 ? 1 : 2; }

  KernelOr Prepare(const KernelRequest& request) const override {
    if (IsPlainIntegerProduct(request)) {
      if (KernelOr kernel = PrepareIntegerProduct(request, nullptr); kernel.ok()) return kernel;
    }
    if (!IsFloat(request.output.dtype)) {
      if (const auto widened = WithWidenedOperands(request)) return Prepare(*widened);
    }
    return std::visit(
        Overloaded{
            [&](const prim::Map&) { return PrepareMap(request, pool_); },
            [&](const prim::Reduce&) { return PrepareReduce(request, pool_); },
            [&](const prim::Conv&) { return PrepareConv(request, pool_); },
            [&](const prim::DeformConv&) { return PrepareDeformConv(request, pool_); },
            [&](const prim::MatMul&) { return PrepareMatMul(request, pool_); },
            [&](const prim::Pool&) { return PreparePool(request, pool_); },
            [&](const prim::Pad&) { return PreparePad(request, pool_); },
            [&](const prim::Concat&) { return PrepareConcat(request, pool_); },
            [&](const prim::Gather&) { return PrepareGather(request, pool_); },
            [&](const prim::Scatter&) { return PrepareScatter(request, pool_); },
            [&](const prim::CumSum&) { return PrepareScan(request, pool_); },
            [&](const prim::TopK&) { return PrepareTopK(request, pool_); },
            [&](const prim::Suppress&) { return PrepareSuppress(request, pool_); },
            [&](const prim::RandomBits&) { return PrepareRandomBits(request, pool_); },
            [&](const prim::Special&) { return PrepareSpecial(request, pool_); },
            [&](const prim::LinearAlgebra&) { return PrepareLinearAlgebra(request, pool_); },
            [&](const prim::Composite&) { return PrepareComposite(request); },
            [&](const prim::Custom& custom) { return custom.call->Prepare(request, {name()}); },
            [&](const auto&) -> KernelOr {
              return Error(Reason::kUnsupported, "no kernel for {}", NameOf(request.primitive));
            },
        },
        request.primitive);
  }

 private:
  KernelOr PrepareIntegerProduct(const KernelRequest& request, const Tail* tail) const {
    return Is<prim::Conv>(request.primitive) ? PrepareIntegerConv(request, pool_, tail)
                                             : PrepareIntegerMatMul(request, pool_, tail);
  }

  KernelOr PrepareComposite(const KernelRequest& request) const {
    if (composites::IsFusedProduct(request.primitive)) {
      const Tail tail(request);
      return IsPlainIntegerProduct(tail.product())
                 ? PrepareIntegerProduct(tail.product(), &tail)
                 : PrepareGemmMatMul(tail.product(), pool_, &tail);
    }
    if (composites::IsRecurrent(request.primitive)) return PrepareRecurrent(request, pool_);
    if (composites::IsAttention(request.primitive)) return PrepareAttention(request, pool_);
    for (const auto& [name, prepare] : kCompositeKernels) {
      if (composites::IsNamed(request.primitive, name)) return prepare(request, pool_);
    }
    const auto backward = composites::Backward::Of(request.primitive);
    if (!backward) return PrepareRows(request, pool_);
    return backward->name == composites::kPoolBackward
               ? PreparePoolBackward(*backward, request, pool_)
               : PrepareConvBackward(*backward, request, pool_);
  }

  Device& host_;
  mutable ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Backend> CreateBackend(Device& host, int thread_count) {
  return std::make_unique<CpuBackend>(host, thread_count);
}

}  // namespace opserve::cpu
