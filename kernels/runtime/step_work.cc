#include "kernels/runtime/step_work.h"

#include <algorithm>
#include <cmath>

#include "kernels/ir/attention.h"
#include "kernels/ir/composites.h"
#include "kernels/ir/fused_product.h"
#include "kernels/ir/indexing_composites.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve {
namespace {

using Seconds = std::chrono::duration<double>;

// Roughly how much slower a plain loop is than a tuned product, and a processor than a GPU.
constexpr double kSlowdown = 64;

// In doubles, since these products may overflow.
double Count(std::span<const int64_t> sizes) {
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(size);
  return count;
}

const Dims& ShapeOf(const Layout& layout) { return layout.shape; }
const Dims& ShapeOf(const Operand& operand) { return operand.layout.shape; }

// Kernels clip a window to the input, so its padding costs nothing.
double CellsOfPool(const Window& window, std::span<const int64_t> input_sizes) {
  double cells = 1;
  for (int axis = 0; axis < window.rank(); ++axis) {
    cells *= static_cast<double>(std::min(window.size[axis], input_sizes[axis]));
  }
  return cells;
}

// Steps follow each other, so one of few sequences or units takes as long as one of more.
double RoundsOfRecurrence(const Dims& products, const Dims& weights) {
  constexpr int64_t kLeastSequences = 4, kLeastUnits = 64;
  return Count(Dims{products[0], std::max(products[1], kLeastSequences), weights[0],
                    std::max(weights[1], kLeastUnits), std::max(weights[2], kLeastUnits)});
}

// Rounds of the innermost loop, at most.
template <typename Input>
double Rounds(const Primitive& primitive, const std::vector<Input>& inputs, const Dims& output) {
  const double outputs = Count(output);
  const auto length = [](const Program& program) {
    return static_cast<double>(program.instructions.size());
  };
  if (const auto* map = std::get_if<prim::Map>(&primitive)) return outputs * length(map->program);
  if (const auto* reduce = std::get_if<prim::Reduce>(&primitive)) {
    return Count(reduce->domain) * length(reduce->producer);
  }
  if (const auto* pool = std::get_if<prim::Pool>(&primitive)) {
    return outputs * CellsOfPool(pool->window, std::span(ShapeOf(inputs[0])).subspan(2));
  }
  // As many as the forward primitive takes, whose result has the shape of the first input.
  if (const auto backward = composites::Backward::Of(primitive)) {
    const auto filter = [](const Dims& weight) { return Count(std::span(weight).subspan(1)); };
    const double each = backward->name == composites::kPoolBackward
                            ? CellsOfPool(backward->window, backward->input_sizes)
                        : backward->name == composites::kConvBackwardData
                            ? filter(ShapeOf(inputs[1]))
                            : filter(output);
    return std::max(outputs, Count(ShapeOf(inputs[0])) * each);
  }
  if (composites::IsRecurrent(primitive)) {
    return RoundsOfRecurrence(ShapeOf(inputs[0]), ShapeOf(inputs[1]));
  }
  if (composites::IsAttention(primitive)) {
    const std::span key = std::span(ShapeOf(inputs[composites::Attention::kKey])).last(2);
    // A score's exponential and sums take as long as kSlowdown of the multiplies.
    return Count(std::span(output).first(output.size() - 1)) * static_cast<double>(key[1]) *
           (static_cast<double>(key[0] + output.back()) + kSlowdown);
  }
  if (Is<prim::Conv, prim::DeformConv>(primitive) || composites::IsFusedConv(primitive)) {
    return outputs * Count(std::span(ShapeOf(inputs[1])).subspan(1));
  }
  if (Is<prim::MatMul>(primitive) || composites::IsFusedProduct(primitive) ||
      composites::IsNamed(primitive, composites::kBlockQuantizedMatMul)) {
    return outputs * static_cast<double>(ShapeOf(inputs[0]).back());
  }
  if (Is<prim::Suppress>(primitive)) return outputs * static_cast<double>(ShapeOf(inputs[0])[1]);
  if (Is<prim::Special>(primitive)) return outputs * kSlowdown;
  if (const auto* algebra = std::get_if<prim::LinearAlgebra>(&primitive)) {
    // Each element of the last input meets a row or a column of the first, in vector code.
    const Dims& first = ShapeOf(inputs[0]);
    const auto last = first.end() - 1 - algebra->has_parts;
    const bool is_svd = algebra->routine == prim::LinearAlgebra::Routine::kSvd;
    return Count(ShapeOf(inputs.back())) * static_cast<double>(std::min(*last, *(last - 1))) /
           (is_svd ? 1 : 8);
  }
  if (Is<prim::Gather>(primitive) || composites::IsNamed(primitive, composites::kGatherAxes) ||
      composites::IsNamed(primitive, composites::kGatherElements)) {
    return outputs;
  }
  if (composites::IsNamed(primitive, composites::kSpread)) {
    return outputs + Count(ShapeOf(inputs[0])) * static_cast<double>(ShapeOf(inputs[1])[0]);
  }
  if (composites::IsNamed(primitive, composites::kSparseProduct)) {
    return outputs + Count(ShapeOf(inputs[1])) * static_cast<double>(output[1]);
  }
  if (composites::IsNamed(primitive, composites::kSampledProduct) ||
      composites::IsNamed(primitive, composites::kSquaredDistances)) {
    return outputs * static_cast<double>(ShapeOf(inputs[0]).back());
  }
  if (composites::IsNamed(primitive, composites::kWeightedGaps)) {
    return outputs * static_cast<double>(ShapeOf(inputs[1])[1]);
  }
  if (composites::IsNamed(primitive, composites::kSearchSorted)) {
    return outputs * std::log2(2 * static_cast<double>(ShapeOf(inputs[0]).back()));
  }
  if (composites::IsNamed(primitive, composites::kWeightedRows)) {
    return outputs * static_cast<double>(ShapeOf(inputs[1])[1]);
  }
  if (composites::IsNamed(primitive, composites::kResample)) {
    return outputs * static_cast<double>(ShapeOf(inputs[1])[0]);
  }
  double largest = outputs;
  for (const Input& input : inputs) largest = std::max(largest, Count(ShapeOf(input)));
  return largest;
}

bool IsTuned(const Primitive& primitive, DType dtype, const Backend& backend) {
  // A recurrence fills little of a GPU.
  if (composites::IsRecurrent(primitive) && !backend.device().is_host()) return false;
  return composites::WorkOf(primitive) == Traits::Work::kContraction &&
         (IsFloat(dtype) || composites::IsFusedProduct(primitive)) && backend.name() != "reference";
}

}  // namespace

absl::Status CheckStepWork(const KernelRequest& request, const Backend& backend, int64_t limit) {
  const bool is_on_host = backend.device().is_host();
  // Suppression seldom comes near its worst case, and on the host it can be stopped when it does.
  double work = is_on_host && Is<prim::Suppress>(request.primitive)
                    ? Count(request.inputs[1].shape)
                    : Rounds(request.primitive, request.inputs, request.output.shape);
  if (!IsTuned(request.primitive, request.output.dtype, backend)) work *= kSlowdown;
  if (!is_on_host) work /= kSlowdown;
  // What cannot be allocated is refused for that, which says more.
  const bool fits = request.output.byte_size() <= backend.device().limit_bytes();
  if (limit == INT64_MAX || work <= static_cast<double>(limit) || !fits) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               "one {} step would take {:.3g} operations on the {} back end, and the limit is "
               "{:.3g} (--max-step-work)",
               NameOf(request.primitive), work, backend.name(), static_cast<double>(limit));
}

Seconds EstimatedTime(const Step& step) {
  // Of a tuned multiply-add, of a round of a vectorized loop, and of a round of the reference.
  constexpr Seconds kMultiplyAdd{2e-11}, kRound{3e-10}, kPlainRound{4e-9};
  constexpr double kGpuSpeedup = 500;

  const Layout& output = step.output.layout;
  if (!step.primitive) return Count(output.shape) * kRound;
  const double rounds = Is<prim::Suppress>(*step.primitive)
                            ? Count(ShapeOf(step.inputs[1]))
                            : Rounds(*step.primitive, step.inputs, output.shape);
  Seconds time = rounds * (step.backend->name() == "reference" ? kPlainRound : kRound);
  if (IsTuned(*step.primitive, output.dtype, *step.backend)) {
    // With few rows, a product mostly waits for its weights.
    time = rounds * kMultiplyAdd + Count(ShapeOf(step.inputs[1])) * kRound;
  }
  return step.backend->device().is_host() ? time : time / kGpuSpeedup;
}

size_t SegmentLength(std::span<const Step> steps) {
  constexpr Seconds kSegmentTime{0.1};
  size_t length = 0;
  for (Seconds time{}; length < steps.size() && time < kSegmentTime; ++length) {
    if (steps[length].backend->device().is_host()) return std::max<size_t>(length, 1);
    time += EstimatedTime(steps[length]);
  }
  return length;
}

}  // namespace opserve
