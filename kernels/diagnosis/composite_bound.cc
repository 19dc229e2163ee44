#include "kernels/diagnosis/composite_bound.h"

#include <algorithm>
#include <cmath>

#include "kernels/diagnosis/attention_bound.h"
#include "kernels/diagnosis/error_bound.h"
#include "kernels/diagnosis/recurrent_bound.h"
#include "kernels/ir/composites.h"
#include "kernels/ir/fused_product.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve::diagnosis {
namespace {

// As much of a step as rounding depends on.
Step StepOf(const Graph& graph, const Node& node) {
  Step step{.output = {.layout = Layout::RowMajor(node.type)},
            .primitive = std::make_shared<const Primitive>(node.primitive)};
  for (const Value input : node.inputs) {
    step.inputs.push_back({.layout = Layout::RowMajor(graph[input].type)});
  }
  return step;
}

// Whether correct kernels may differ on it.
bool IsInexact(const Step& step, const NumericsFlags& flags) {
  const Program* program = ProgramOf(*step.primitive);
  return SumErrorOf(step, step.output.layout.dtype, flags).spread > 0 ||
         (program != nullptr && std::ranges::any_of(program->instructions, IsApproximate));
}

// Whether a kernel may mix the terms of a product's outputs, as Winograd's method does.
enum class Terms : uint8_t { kMayMix, kApart };

// The largest result that a correct kernel may give for `value`. Where a sum may overflow it is
// NaN, since its parts may do so in both directions.
absl::StatusOr<Tensor> WorstResultOf(const Graph& body, Value value, const Step& step, Terms terms,
                                     const NumericsFlags& flags, const Oracle& oracle) {
  Values operands = body[value].inputs;
  operands.push_back(value);
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, oracle.Evaluate(body, operands));
  const Tensor exact = std::move(inputs.back());
  inputs.pop_back();

  const bool is_apart = terms == Terms::kApart && Is<prim::MatMul>(*step.primitive);
  ASSIGN_OR_RETURN(const Tensor bound,
                   (is_apart ? WindowErrorBoundOf : ErrorBoundOf)(step, inputs, flags, oracle));
  const Allowance allowance = AllowanceOf(step, flags);
  const double floor = allowance.atol + (is_apart ? 0 : allowance.normwise * PeakOf(exact));
  std::vector<double> values = exact.ToValues();
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    values[i] += floor + allowance.rtol * std::abs(values[i]) + bound.elements<double>()[i];
  }
  ASSIGN_OR_RETURN(const std::vector<bool> may_overflow, MayOverflow(step, inputs, oracle));
  for (size_t i = 0; i < may_overflow.size(); ++i) {
    if (may_overflow[i]) values[i] = NAN;
  }
  return Tensor::FromValues(exact.type(), values, oracle.host());
}

// Adds up how far each output moves when one step at a time gives its worst result.
absl::StatusOr<std::vector<Tensor>> ErrorBoundsOfBody(const Graph& body,
                                                      std::span<const Tensor> wanted, Terms terms,
                                                      const NumericsFlags& flags,
                                                      const Oracle& oracle) {
  std::vector<Tensor> bounds;
  for (const Tensor& want : wanted) {
    ASSIGN_OR_RETURN(Tensor zeros, ZeroBound(want.shape(), oracle));
    bounds.push_back(std::move(zeros));
  }
  for (Value value = 0; value < body.size(); ++value) {
    const Step step = StepOf(body, body[value]);
    if (!IsFloat(body[value].type.dtype) || !IsInexact(step, flags)) continue;
    ASSIGN_OR_RETURN(Tensor worst, WorstResultOf(body, value, step, terms, flags, oracle));
    Graph nudged = body;
    nudged.nodes[value] = {prim::Constant{std::move(worst)}, {}, body[value].type};
    ASSIGN_OR_RETURN(const std::vector<Tensor> moved, oracle.Evaluate(nudged, nudged.outputs));
    for (size_t i = 0; i < wanted.size(); ++i) {
      const std::vector<double> from = wanted[i].ToValues(), to = moved[i].ToValues();
      const std::span<double> bound = bounds[i].elements<double>();
      for (size_t j = 0; j < bound.size(); ++j) bound[j] += Gap(from[j], to[j]);
    }
  }
  return bounds;
}

absl::StatusOr<Tensor> BoundThroughScores(const composites::Attention& attention,
                                          std::span<const Tensor> inputs, const Tensor& want,
                                          const NumericsFlags& flags, const Oracle& oracle) {
  Builder builder;
  Values values;
  for (const Tensor& input : inputs) values.push_back(builder.Constant(input));
  const Value last = attention.Scores(builder, values);
  const Graph body = std::move(builder).Finish({last});
  ASSIGN_OR_RETURN(const std::vector<Tensor> scores, oracle.Evaluate(body, body.outputs));
  ASSIGN_OR_RETURN(const std::vector<Tensor> bounds,
                   ErrorBoundsOfBody(body, scores, Terms::kApart, flags, oracle));
  return AttentionErrorBound(attention, inputs, want, scores[0], bounds[0], flags, oracle);
}

// Integer sums are exact, so only the tail's own functions round.
absl::StatusOr<Tensor> BoundOfTail(const Graph& body, const NumericsFlags& flags,
                                   const Oracle& oracle) {
  const Node& tail = body[body.outputs[0]];
  ASSIGN_OR_RETURN(const std::vector<Tensor> operands, oracle.Evaluate(body, tail.inputs));
  return ErrorBoundOf(StepOf(body, tail), operands, flags, oracle);
}

// The gradients of a convolution leave some elements open. They share a plane with one that is not
// finite.
void ExcuseOpenPlanes(const prim::Composite& composite, std::span<const Tensor> inputs,
                      const Tensor& want, const Tensor& bound) {
  if (composite.name != composites::kConvBackwardFilter &&
      (composite.name != composites::kConvBackwardData || IsFinite(inputs[1]))) {
    return;
  }
  const std::vector<double> values = want.ToValues();
  const size_t size = values.size() / want.shape()[0] / want.shape()[1];
  for (size_t first = 0; first < values.size(); first += size) {
    const auto is_finite = [](double value) { return std::isfinite(value); };
    if (std::ranges::all_of(std::span(values).subspan(first, size), is_finite)) continue;
    std::ranges::fill(bound.elements<double>().subspan(first, size), INFINITY);
  }
}

}  // namespace

Allowance CompositeAllowance(DType dtype) {
  // The body's exact steps round otherwise once their operands differ.
  return {.rtol = 2 * UnitRoundoff(dtype) + ApproximationError(AccumulatorOf(dtype)),
          .atol = Underflow(dtype)};
}

absl::StatusOr<std::vector<Tensor>> CompositeErrorBounds(const prim::Composite& composite,
                                                         std::span<const Tensor> inputs,
                                                         std::span<const Tensor> wanted,
                                                         const NumericsFlags& flags,
                                                         const Oracle& oracle) {
  if (composites::IsRecurrent(composite)) {
    return RecurrentErrorBounds(composite, inputs, wanted, oracle);
  }
  if (const auto attention = composites::Attention::Of(composite)) {
    ASSIGN_OR_RETURN(Tensor bound,
                     BoundThroughScores(*attention, inputs, wanted[0], flags, oracle));
    return std::vector{std::move(bound)};
  }
  const Terms terms = composites::Backward::Of(composite) ? Terms::kMayMix : Terms::kApart;
  Types types;
  for (const Tensor& want : wanted) types.push_back(want.type());
  const Graph body = oracle.GraphOf(composite, inputs, types);
  if (composites::IsFusedProduct(composite) && IsInteger(inputs[0].dtype())) {
    ASSIGN_OR_RETURN(Tensor bound, BoundOfTail(body, flags, oracle));
    return std::vector{std::move(bound)};
  }
  NumericsFlags own = flags;
  if (composite.name == composites::kBlockQuantizedMatMul && composite.attributes[2] != 0) {
    own.operand_roundoff = 0x1p-16;
  }
  ASSIGN_OR_RETURN(std::vector<Tensor> bounds, ErrorBoundsOfBody(body, wanted, terms, own, oracle));
  ExcuseOpenPlanes(composite, inputs, wanted[0], bounds[0]);
  return bounds;
}

}  // namespace opserve::diagnosis
