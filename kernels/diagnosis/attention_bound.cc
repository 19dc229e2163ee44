#include "kernels/diagnosis/attention_bound.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/diagnosis/error_bound.h"

namespace opserve::diagnosis {
namespace {

constexpr DType kFloat = DType::kFloat32;

// Replaces a row of scores with its softmax. Gives the share of the weight that may move if each
// score is off by its `bounds`, which is infinite if one may overflow.
double Softmax(std::span<double> row, std::span<const double> bounds, DType dtype) {
  const double largest = std::ranges::max(row);
  double total = 0, moved = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    // Exact steps round otherwise once their operands differ.
    const double rounding = std::isfinite(row[i]) ? 2 * UnitRoundoff(dtype) * std::abs(row[i]) : 0;
    const double raised = std::exp(row[i] - largest + bounds[i] + rounding);
    total += row[i] = std::exp(row[i] - largest);
    moved += raised - row[i];
  }
  for (double& each : row) each /= total;
  if (std::ranges::count(bounds, INFINITY) > 0) return INFINITY;
  return std::isnan(total) ? 0 : std::min(moved / total, 1.0);
}

// Reduces the finite magnitudes along `axis`, and repeats the result to `shape`.
Value ReducedSizes(Builder& b, prim::Reduction reduction, Value x, int axis, const Dims& shape) {
  const Value size = b.Unary(Opcode::kAbs, b.Cast(x, DType::kFloat64));
  const Value is_finite = b.Binary(Opcode::kLess, size, b.Scalar(DType::kFloat64, INFINITY));
  const Value finite = b.Select(is_finite, size, b.Scalar(DType::kFloat64, 0));
  return b.Broadcast(b.Reduce(reduction, finite, {b.type(x).rank() + axis}), shape);
}

}  // namespace

absl::StatusOr<Tensor> AttentionErrorBound(const composites::Attention& attention,
                                           std::span<const Tensor> inputs, const Tensor& want,
                                           const Tensor& scores, const Tensor& scores_bound,
                                           const NumericsFlags& flags, const Oracle& oracle) {
  const DType dtype = want.dtype();
  const size_t keys = scores.type().dim(-1), columns = want.type().dim(-1);
  std::vector<double> rows = scores.ToValues(), shifts;
  for (size_t first = 0; first < rows.size(); first += keys) {
    shifts.push_back(Softmax(std::span(rows).subspan(first, keys),
                             scores_bound.elements<double>().subspan(first, keys), dtype));
  }
  ASSIGN_OR_RETURN(const Tensor probabilities,
                   Tensor::FromValues(scores.type(), rows, oracle.host()));

  Builder b;
  Values values;
  for (const Tensor& input : inputs) values.push_back(b.Constant(input));
  const Value weights = attention.Weights(b, b.Constant(probabilities), values);
  const Value total = ReducedSizes(b, prim::Reduction::kSum, weights, -1, want.shape());
  const Value peak = ReducedSizes(b, prim::Reduction::kMax, values[composites::Attention::kValue],
                                  -2, want.shape());
  // The largest sum that each output's weights and values could make.
  ASSIGN_OR_RETURN(Tensor bound, oracle.Evaluate(b, b.Binary(Opcode::kMul, total, peak)));

  // The softmax and the product each add up a row.
  const Step product{.inputs = {{.layout = Layout::RowMajor(scores.type())}},
                     .primitive = std::make_shared<const Primitive>(prim::MatMul{})};
  const auto [spread, drift] = SumErrorOf(product, dtype, flags);
  // Each kernel rounds the weights, at its own scale.
  const double of_weights = 2 * UnitRoundoff(dtype) + static_cast<double>(keys) * Underflow(dtype);
  const std::vector<double> results = want.ToValues();
  const std::span<double> bounds = bound.elements<double>();
  for (size_t i = 0; i < bounds.size(); ++i) {
    const double shift = shifts[i / columns];
    if (std::isinf(shift) || bounds[i] * (1 + spread) > std::numeric_limits<float>::max()) {
      bounds[i] = INFINITY;
      continue;
    }
    bounds[i] *= 2 * shift + spread + of_weights + ApproximationError(kFloat);
    if (std::isfinite(results[i])) bounds[i] += 2 * drift * std::abs(results[i]);
  }
  return bound;
}

}  // namespace opserve::diagnosis
