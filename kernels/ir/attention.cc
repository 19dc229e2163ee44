#include "kernels/ir/attention.h"

#include <algorithm>
#include <string_view>

#include "kernels/ir/attributes.h"

namespace opserve::composites {
namespace {

constexpr std::string_view kName = "Attention";

void ForEachAttribute(Attention& attention, const auto& visit) {
  const auto visit_adjustment = [&](Attention::Adjustment& adjustment) {
    VisitDims(adjustment.shape, visit);
    VisitProgram(adjustment.program, visit);
  };
  VisitList(attention.of_scores, visit, visit_adjustment);
  VisitList(attention.of_weights, visit, visit_adjustment);
  VisitDims(attention.weights_shape, visit);
  visit(attention.query_scale);
  visit(attention.key_scale);
}

Value Adjust(Builder& builder, Value rows, std::span<const Attention::Adjustment> adjustments,
             std::span<const Value> operands) {
  for (const Attention::Adjustment& adjustment : adjustments) {
    const std::span<const Value> own = operands.first(adjustment.operand_count());
    Values inputs = {builder.Reshape(rows, adjustment.shape)};
    inputs.insert(inputs.end(), own.begin(), own.end());
    rows = builder.Map(adjustment.program, std::move(inputs));
    operands = operands.subspan(own.size());
  }
  return rows;
}

}  // namespace

bool IsAttention(const Primitive& primitive) { return IsNamed(primitive, kName); }

int Attention::Adjustment::operand_count() const {
  const auto inputs =
      std::ranges::count(program.instructions, Opcode::kInput, &Instruction::opcode);
  return static_cast<int>(inputs) - 1;
}

std::optional<Attention> Attention::Of(const Primitive& primitive) {
  if (!IsAttention(primitive)) return std::nullopt;
  Attention attention;
  const double* next = std::get<prim::Composite>(primitive).attributes.data();
  ForEachAttribute(attention, ReaderFrom(next));
  return attention;
}

prim::Composite Attention::ToComposite(prim::Composite softmax) const {
  prim::Composite composite{.name = std::string(kName)};
  Attention attention = *this;
  ForEachAttribute(attention, WriterTo(composite));
  composite.body = [attention = std::move(attention), softmax = std::move(softmax)](
                       Builder& builder, std::span<const Value> inputs) {
    const Value scores = attention.Scores(builder, inputs);
    const Value probabilities = builder.Add(softmax, {scores}, builder.type(scores));
    return Values{
        builder.MatMul(attention.Weights(builder, probabilities, inputs), inputs[kValue])};
  };
  return composite;
}

Value Attention::Scores(Builder& builder, std::span<const Value> inputs) const {
  const auto scaled = [&](Value x, double scale) {
    return scale == 1
               ? x
               : builder.Binary(Opcode::kMul, x, builder.Scalar(builder.type(x).dtype, scale));
  };
  const Value query = scaled(inputs[kQuery], query_scale);
  return Adjust(builder, builder.MatMul(query, scaled(inputs[kKey], key_scale)), of_scores,
                inputs.subspan(kFirstOperand));
}

Value Attention::Weights(Builder& builder, Value probabilities,
                         std::span<const Value> inputs) const {
  size_t count = 0;
  for (const Adjustment& adjustment : of_weights) count += adjustment.operand_count();
  return builder.Reshape(Adjust(builder, probabilities, of_weights, inputs.last(count)),
                         weights_shape);
}

}  // namespace opserve::composites
