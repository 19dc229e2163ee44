#include "kernels/cpu/attention/block.h"

#include <absl/base/no_destructor.h>

#include <algorithm>
#include <cmath>

#include "kernels/cpu/matmul/gemm_matmul.h"
#include "kernels/cpu/program/map.h"
#include "kernels/cpu/rows/rows.h"
#include "kernels/ir/composites.h"
#include "kernels/ir/nan_guard.h"

namespace opserve::cpu {
namespace {

using composites::Attention;

ThreadPool& CallingThread() {
  static absl::NoDestructor<ThreadPool> pool(1);
  return *pool;
}

KernelOr PrepareProduct(const Layout& left, const Layout& right) {
  return PrepareGemmMatMul({.primitive = Primitive(std::in_place_type<prim::MatMul>),
                            .inputs = {left, right},
                            .output = Layout::RowMajor(left.WithDim(1, right.dim(1))),
                            .is_constant = {false, true}},
                           CallingThread());
}

KernelOr PreparePass(Primitive primitive, const Layout& scores, std::span<const Layout> operands) {
  KernelRequest request{.primitive = std::move(primitive), .inputs = {scores}, .output = scores};
  request.inputs.insert(request.inputs.end(), operands.begin(), operands.end());
  request.is_constant.resize(request.inputs.size());
  return Is<prim::Map>(request.primitive) ? PrepareMap(request, CallingThread())
                                          : PrepareRows(request, CallingThread());
}

}  // namespace

absl::StatusOr<AttentionBlock> AttentionBlock::Create(const Attention& attention,
                                                      std::span<const Layout> inputs,
                                                      const Layout& output) {
  AttentionBlock block;
  ASSIGN_OR_RETURN(block.scores_,
                   PrepareProduct(inputs[Attention::kQuery], inputs[Attention::kKey]));
  const Layout& scores = block.scores_->spec().output;
  ASSIGN_OR_RETURN(block.sums_, PrepareProduct(scores, inputs[Attention::kValue]));

  std::span<const Layout> operands = inputs.subspan(Attention::kFirstOperand);
  const auto add = [&](Primitive primitive, int count, bool changes_only_nan) -> absl::Status {
    ASSIGN_OR_RETURN(auto kernel, PreparePass(std::move(primitive), scores, operands.first(count)));
    block.passes_.push_back({std::move(kernel), count, changes_only_nan});
    operands = operands.subspan(count);
    return absl::OkStatus();
  };
  for (const Attention::Adjustment& each : attention.of_scores) {
    RETURN_IF_ERROR(add(prim::Map{each.program}, each.operand_count(), false));
  }
  RETURN_IF_ERROR(add(prim::Composite{std::string(composites::kSoftmax), {-1}}, 0, false));
  for (const Attention::Adjustment& each : attention.of_weights) {
    const bool follows_softmax = &each == attention.of_weights.data();
    RETURN_IF_ERROR(add(prim::Map{each.program}, each.operand_count(),
                        follows_softmax && IsNanGuard(each.program)));
  }

  int64_t most = std::max(block.scores_->spec().scratch_bytes, block.sums_->spec().scratch_bytes);
  for (const Pass& pass : block.passes_) most = std::max(most, pass.kernel->spec().scratch_bytes);
  block.kernels_scratch_bytes_ = RoundUp(most, Device::kAlignment);
  block.buffer_bytes_ =
      RoundUp(std::max(scores.byte_size(), output.byte_size()), Device::kAlignment);
  block.output_strides_ = TileStrides::OfMatrices(output);
  return block;
}

// A softmax makes all of a row NaN, or none of it.
bool AttentionBlock::HasRowOfNan(const std::byte* probabilities) const {
  const Layout& layout = scores_->spec().output;
  const auto* values = reinterpret_cast<const float*>(probabilities);
  for (int64_t row = 0; row < layout.dim(0); ++row) {
    if (std::isnan(values[row * layout.dim(1)])) return true;
  }
  return false;
}

absl::Status AttentionBlock::Run(std::span<const std::byte* const> inputs, std::byte* output,
                                 std::byte* scratch, Stream& stream) const {
  std::byte *latest = scratch, *spare = scratch + buffer_bytes_;
  const auto run = [&](const Kernel& kernel, const std::byte* first,
                       std::span<const std::byte* const> others) {
    std::array<const std::byte*, Program::kMaxInputs> all{first};
    std::ranges::copy(others, all.begin() + 1);
    std::swap(latest, spare);
    return kernel.Run(
        {std::span(all).first(1 + others.size()), latest, scratch + 2 * buffer_bytes_}, stream);
  };
  RETURN_IF_ERROR(run(*scores_, inputs[Attention::kQuery], inputs.subspan(Attention::kKey, 1)));
  std::span<const std::byte* const> operands = inputs.subspan(Attention::kFirstOperand);
  for (const Pass& pass : passes_) {
    if (!pass.changes_only_nan || HasRowOfNan(latest)) {
      RETURN_IF_ERROR(run(*pass.kernel, latest, operands.first(pass.operand_count)));
    }
    operands = operands.subspan(pass.operand_count);
  }
  RETURN_IF_ERROR(run(*sums_, latest, inputs.subspan(Attention::kValue, 1)));
  const TileSize size{sums_->spec().output.dim(0), sums_->spec().output.dim(1)};
  copy_(latest, TileStrides::Dense(size), output, output_strides_, size);
  return absl::OkStatus();
}

}  // namespace opserve::cpu
