// Gradients of composites. One with no rule here is differentiated through its body.

#include <algorithm>
#include <utility>

#include "kernels/ir/composites.h"
#include "kernels/ir/indexing_composites.h"
#include "kernels/ir/recurrent_composite.h"
#include "kernels/ops/lib/backward.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/distance.h"
#include "kernels/ops/lib/gradient_rules.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/norm.h"
#include "kernels/ops/lib/reduce.h"

namespace opserve::ops {
namespace {

int AxisOf(const prim::Composite& composite, Expr x) {
  return x.rank() + static_cast<int>(composite.attributes[0]);
}

Gradients OfSoftmax(const prim::Composite& composite, const Pullback& pullback, Expr y) {
  const Expr g = pullback.cotangent().Widen(), share = y.Widen();
  return {share * (g - Sum(g * share, {AxisOf(composite, y)}))};
}

Gradients OfLogSoftmax(const prim::Composite& composite, const Pullback& pullback, Expr y) {
  const Expr g = pullback.cotangent().Widen();
  return {g - y.Widen().Apply(Opcode::kExp) * Sum(g, {AxisOf(composite, y)})};
}

Gradients OfLayerNorm(const prim::Composite& composite, const Pullback& pullback, Expr) {
  const Expr x = pullback.inputs[0].Widen(), scale = pullback.inputs[1].Widen();
  const int first_axis = AxisOf(composite, x);
  Dims axes = Iota(x.rank());
  axes.erase(axes.begin(), axes.begin() + first_axis);
  const Exprs plain = LayerNorm(x, Full(x.builder(), scale.type(), 1), std::nullopt,
                                {first_axis, composite.attributes[1], false, true});
  const Expr normal = plain[0], inverse_deviation = plain[2];

  Gradients cotangents = pullback.cotangents;
  cotangents.resize(3);
  const Expr g = cotangents[0].value_or(ZerosLike(x)).Widen();
  const Expr scaled = g * scale;
  Expr offset = Mean(scaled, axes), slope = Mean(scaled * normal, axes);
  const auto count = static_cast<double>(scale.count());
  if (const std::optional<Expr>& of_mean = cotangents[1]) {
    offset = offset - *of_mean / inverse_deviation / count;
  }
  if (const std::optional<Expr>& of_inverse = cotangents[2]) {
    slope = slope + *of_inverse * inverse_deviation / count;
  }
  return {(scaled - offset - normal * slope) * inverse_deviation, SumTo(g * normal, scale.shape()),
          SumTo(g, scale.shape())};
}

// Only the sum of the pivot and the offset is ever used, so the offset can stand for both.
Gradients OfRowStatistics(const prim::Composite&, const Pullback& pullback, Expr pivot) {
  const Expr x = pullback.inputs[0].Widen();
  const Expr offset = Emit(prim::Result{1}, {pivot}, pivot.type());
  const Expr inverse = Emit(prim::Result{2}, {pivot}, pivot.type());
  const int64_t count = x.count() / pivot.count();
  const Expr of_mean = pullback.cotangents[1].value_or(ZerosLike(pivot)) / count;
  const std::optional<Expr>& of_inverse = pullback.cotangents[2];
  if (!of_inverse) return {of_mean.Broadcast(x.shape())};
  return {of_mean - (x - pivot - offset) * inverse * (*of_inverse / count * inverse * inverse)};
}

Gradients OfBatchNorm(const prim::Composite& composite, const Pullback& pullback, Expr y) {
  const Expr x = pullback.inputs[0], scale = pullback.inputs[1];
  const auto axis = static_cast<int>(composite.attributes[0]);
  const Expr mean = Emit(prim::Result{1}, {y}, scale.type());
  const Expr variance = Emit(prim::Result{2}, {y}, scale.type());
  const BatchNormGradients of =
      BatchNormBackward(pullback.cotangents[0].value_or(ZerosLike(x)), x, axis, scale, mean,
                        variance, composite.attributes[1]);
  const auto spread = [&](Expr vector) { return vector.AlongAxis(axis, x.rank()); };
  const int64_t count = x.count() / scale.count();
  Expr of_x = of.x;
  if (const std::optional<Expr>& of_mean = pullback.cotangents[1]) {
    of_x = of_x.Widen() + spread(*of_mean / count);
  }
  if (const std::optional<Expr>& of_variance = pullback.cotangents[2]) {
    of_x = of_x.Widen() + (x.Widen() - spread(mean)) * spread(*of_variance * 2 / count);
  }
  return {of_x, of.scale, of.bias};
}

Gradients OfSparseProduct(const prim::Composite&, const Pullback& pullback, Expr) {
  const Expr g = pullback.cotangent(), dense = pullback.inputs[0], columns = pullback.inputs[1],
             rows = pullback.inputs[2];
  return {SparseProduct(g, rows, columns, pullback.inputs[3], dense.dim(0)), std::nullopt,
          std::nullopt, SampledProduct(g, rows, dense, columns)};
}

Gradients OfSquaredDistances(const prim::Composite&, const Pullback& pullback, Expr) {
  const Expr x = pullback.inputs[0], y = pullback.inputs[1], weights = 2 * pullback.cotangent();
  return {WeightedGaps(x, y, weights), WeightedGaps(y, x, weights.Transpose({0, 2, 1}))};
}

// A convolution and its two gradients are the three derivatives of one trilinear form, so each has
// the other two as its own.
absl::StatusOr<Gradients> OfConvBackward(const prim::Composite& composite,
                                         const Pullback& pullback) {
  const composites::Backward conv =
      composites::Backward::Of(composite).value();  // NOLINT(*-optional-access)
  const bool gives_data = composite.name == composites::kConvBackwardData;
  const Expr dy = pullback.inputs[0], other = pullback.inputs[1], g = pullback.cotangent();
  const Expr x = gives_data ? g : other, weight = gives_data ? other : g;
  if (!gives_data && pullback.is_wanted[1]) {
    RETURN_IF_ERROR(TransposedConv::CheckWeight(dy, weight, conv.groups));
  }
  const auto of_dy = [&] { return Conv(x, weight, std::nullopt, conv.window, conv.groups); };
  const auto of_other = [&] {
    return gives_data ? ConvBackwardFilter(dy, x, conv.window, conv.groups)
                      : ConvBackwardData(dy, weight, conv.input_sizes, conv.window, conv.groups);
  };
  return Gradients{pullback.IfWanted(0, of_dy), pullback.IfWanted(1, of_other)};
}

// The body has some tens of nodes for each step of each direction.
absl::Status CheckUnrollable(const prim::Composite& recurrent, Expr y) {
  constexpr int64_t kMaxSteps = 4096;
  if (y.dim(0) * y.dim(2) <= kMaxSteps) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               "the gradient of {} is unrolled, and {} steps in {} directions pass the fixed limit "
               "of {} in all",
               recurrent.name, y.dim(0), y.dim(2), kMaxSteps);
}

// The rest give the gradient of the first input, whose bodies would keep a term for each tap.

absl::StatusOr<Expr> OfResampled(const prim::Composite& composite, const Pullback& pullback) {
  const auto axis = static_cast<int>(composite.attributes[0]);
  return WeightedSumAt(pullback.cotangent(), axis, pullback.inputs[1], pullback.inputs[2],
                       pullback.inputs[0].dim(axis));
}

absl::StatusOr<Expr> OfWeightedTable(const prim::Composite&, const Pullback& pullback) {
  const int64_t size = pullback.inputs[0].dim(0);
  ASSIGN_OR_RETURN(const Expr rows, CheckedIndices(pullback.inputs[1], size));
  return WeightedSumAt(pullback.cotangent(), 0, rows.Transpose({1, 0}),
                       pullback.inputs[2].Transpose({1, 0}), size);
}

absl::StatusOr<Expr> OfWindowMaxima(const prim::Composite& composite, const Pullback& pullback) {
  const Expr x = pullback.inputs[0];
  if (!pullback.cotangents[0]) return ZerosLike(x);
  const Expr g = pullback.cotangent();
  const Expr winners = x.Wrap(x.builder().AddMany(composite, {x.value()},
                                                  {g.type(), g.type().WithDType(DType::kInt64)})[1])
                           .Flat();
  return SumAt(Masked(AtMost(0, winners), g.Flat()), 0, Max(winners, 0), x.count())
      .Reshape(x.shape());
}

using FirstRule = absl::StatusOr<Expr> (*)(const prim::Composite&, const Pullback&);

constexpr std::pair<std::string_view, FirstRule> kRulesOfFirstInput[] = {
    {composites::kResample, OfResampled},
    {composites::kWeightedRows, OfWeightedTable},
    {composites::kWindowMaxima, OfWindowMaxima},
};

using Rule = Gradients (*)(const prim::Composite&, const Pullback&, Expr y);

constexpr std::pair<std::string_view, Rule> kRules[] = {
    {composites::kSoftmax, OfSoftmax},
    {composites::kLogSoftmax, OfLogSoftmax},
    {composites::kLayerNorm, OfLayerNorm},
    {composites::kRowStatistics, OfRowStatistics},
    {composites::kBatchNormTraining, OfBatchNorm},
    {composites::kSparseProduct, OfSparseProduct},
    {composites::kSquaredDistances, OfSquaredDistances},
    {composites::kRoundedSpecial, GradientOfRoundedSpecial},
};

}  // namespace

absl::StatusOr<Gradients> GradientOfComposite(const prim::Composite& composite,
                                              const Pullback& pullback, Expr y) {
  if (composite.name == composites::kConvBackwardData ||
      composite.name == composites::kConvBackwardFilter) {
    return OfConvBackward(composite, pullback);
  }
  for (const auto& [name, rule] : kRules) {
    if (name == composite.name) return rule(composite, pullback, y);
  }
  if (composites::IsRecurrent(composite)) RETURN_IF_ERROR(CheckUnrollable(composite, y));
  const auto body = [&](std::span<const Expr> inputs) {
    Exprs results;
    for (const Value value : composite.body(y.builder(), ValuesOf(inputs))) {
      if (results.size() < pullback.cotangents.size()) results.push_back(y.Wrap(value));
    }
    return results;
  };
  for (const auto& [name, rule] : kRulesOfFirstInput) {
    if (name != composite.name || !pullback.is_wanted[0]) continue;
    Pullback others = pullback;
    others.is_wanted[0] = false;
    ASSIGN_OR_RETURN(Gradients gradients, std::ranges::count(others.is_wanted, true) > 0
                                              ? ThroughBody(body, others)
                                              : Gradients(1));
    ASSIGN_OR_RETURN(gradients[0], rule(composite, pullback));
    return gradients;
  }
  return ThroughBody(body, pullback);
}

}  // namespace opserve::ops
