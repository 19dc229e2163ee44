#include "kernels/ops/lib/recurrent.h"

#include "kernels/ir/recurrent_composite.h"
#include "kernels/ops/lib/recurrent_body.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

using enum Recurrence::Input;

std::optional<Expr> Widened(const std::optional<Expr>& x) {
  return x ? std::optional(x->Widen()) : std::nullopt;
}

// The steps that no sequence reaches do not count in the range of x.
Expr WithoutUnreachedSteps(Expr x, const std::optional<Expr>& lengths) {
  if (!lengths) return x;
  const Expr longest = lengths->Reduce(prim::Reduction::kMax, {0}).Cast(DType::kInt64);
  return Where(Less(Coordinate(x, 0), longest), x, x.Scalar(0));
}

// [T*B,D*G*H], with no bias.
Expr InputProducts(const RecurrentInputs& inputs) {
  const Expr x = inputs.x, weights = inputs.input_weights;
  const Dims rows = {x.dim(0) * x.dim(1), x.dim(2)};
  const Expr matrix =
      weights.Reshape({weights.dim(0) * weights.dim(1), x.dim(2)}).Transpose({1, 0});
  if (!inputs.scales) {
    // A product of two bfloat16 tensors may flush subnormals.
    const Expr left = (x.dtype() == DType::kBFloat16 ? x.Widen() : x).Reshape(rows);
    return x.Wrap(x.builder().MatMul(left.value(), matrix.value(), AccumulatorOf(x.dtype())));
  }
  return MatMulOfLevels(WithoutUnreachedSteps(x, inputs.lengths).Reshape(rows), matrix,
                        inputs.scales->of_input.Flat());
}

RecurrenceOperands OperandsOf(const Recurrence& recurrence, const RecurrentInputs& inputs) {
  const int64_t columns = inputs.hidden_weights.dim(1), units = inputs.hidden_weights.dim(2);
  RecurrenceOperands operands;
  Expr products = InputProducts(inputs);
  if (inputs.bias) {
    const Expr bias = inputs.bias->Widen();
    Expr of_hidden = bias.Slice(1, columns, columns);
    if (recurrence.linear_before_reset) {
      operands[kResetBias] = of_hidden.Slice(1, 2 * units, units);
      of_hidden = of_hidden.Slice(1, 0, 2 * units).Pad({0, 0}, {0, units});
    }
    products = products + (bias.Slice(1, 0, columns) + of_hidden).Flat();
  }
  operands[kProducts] =
      products.Reshape({inputs.x.dim(0), inputs.x.dim(1), recurrence.directions(), columns});
  operands[kWeights] = inputs.hidden_weights.Widen();
  operands[kHidden] = Widened(inputs.hidden);
  operands[kCell] = Widened(inputs.cell);
  operands[kLengths] = inputs.lengths;
  operands[kPeepholes] = Widened(inputs.peepholes);
  if (inputs.scales) operands[kScales] = inputs.scales->of_hidden;
  return operands;
}

prim::Composite CompositeOf(const Recurrence& recurrence) {
  prim::Composite composite = composites::ToComposite(recurrence);
  composite.body = [recurrence](Builder& builder, std::span<const Value> values) {
    RecurrenceOperands operands;
    for (size_t input = 0, next = 0; input < operands.size(); ++input) {
      if (!recurrence.Has(static_cast<Recurrence::Input>(input))) continue;
      operands[input].emplace(builder, values[next++]);
    }
    return ValuesOf(RecurrenceBody(recurrence, operands));
  };
  return composite;
}

}  // namespace

Exprs Recurrent(Recurrence recurrence, const RecurrentInputs& inputs) {
  const Expr x = inputs.x;
  Builder& builder = x.builder();
  const int64_t directions = recurrence.directions(), units = inputs.hidden_weights.dim(2);
  const TensorType state{AccumulatorOf(x.dtype()), {directions, x.dim(1), units}};
  Types types = {{state.dtype, {x.dim(0), x.dim(1), directions, units}}, state};
  if (recurrence.cell == Recurrence::Cell::kLstm) types.push_back(state);

  Exprs results;
  if (x.dim(0) == 0 || x.dim(1) == 0 || units == 0) {
    const std::optional<Expr> unchanged[] = {std::nullopt, inputs.hidden, inputs.cell};
    for (size_t i = 0; i < types.size(); ++i) {
      results.push_back(unchanged[i].value_or(Full(builder, types[i].WithDType(x.dtype()), 0)));
    }
    return results;
  }

  Values values;
  recurrence.inputs = 0;
  for (unsigned bit = 1; const std::optional<Expr>& operand : OperandsOf(recurrence, inputs)) {
    if (operand) {
      values.push_back(operand->value());
      recurrence.inputs |= bit;
    }
    bit *= 2;
  }
  for (const Value result :
       builder.AddMany(CompositeOf(recurrence), std::move(values), std::move(types))) {
    results.push_back(x.Wrap(result).Cast(x.dtype()));
  }
  return results;
}

}  // namespace opserve::ops
