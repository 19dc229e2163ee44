#include "kernels/ir/attention.h"

#include <algorithm>
#include <string_view>

namespace opserve::composites {
namespace {

constexpr std::string_view kName = "Attention";

// The numbers that are the composite's attributes, in their order. `visit` may change them.
void ForEachAttribute(Attention& attention, const auto& visit) {
  const auto visit_list = [&](auto& list, const auto& visit_item) {
    size_t size = list.size();
    visit(size);
    list.resize(size);
    for (auto& item : list) visit_item(item);
  };
  const auto visit_instruction = [&](Instruction& instruction) {
    auto& [opcode, dtype, a, b, c, constant] = instruction;
    std::apply([&](auto&... fields) { (visit(fields), ...); },
               std::tie(opcode, dtype, a, b, c, constant));
  };
  const auto visit_adjustment = [&](Attention::Adjustment& adjustment) {
    visit_list(adjustment.shape, visit);
    visit_list(adjustment.program.instructions, visit_instruction);
  };
  visit_list(attention.of_scores, visit_adjustment);
  visit_list(attention.of_weights, visit_adjustment);
  visit_list(attention.weights_shape, visit);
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

bool IsAttention(const Primitive& primitive) {
  const auto* composite = std::get_if<prim::Composite>(&primitive);
  return composite != nullptr && composite->name == kName;
}

int Attention::Adjustment::operand_count() const {
  const auto inputs =
      std::ranges::count(program.instructions, Opcode::kInput, &Instruction::opcode);
  return static_cast<int>(inputs) - 1;
}

std::optional<Attention> Attention::Of(const Primitive& primitive) {
  if (!IsAttention(primitive)) return std::nullopt;
  Attention attention;
  const double* next = std::get<prim::Composite>(primitive).attributes.data();
  ForEachAttribute(attention, [&]<typename T>(T& field) {
    using Number = std::conditional_t<std::is_enum_v<T>, int, T>;
    field = static_cast<T>(static_cast<Number>(*next++));
  });
  return attention;
}

prim::Composite Attention::ToComposite(prim::Composite softmax) const {
  prim::Composite composite{.name = std::string(kName)};
  Attention attention = *this;
  ForEachAttribute(attention,
                   [&](auto field) { composite.attributes.push_back(static_cast<double>(field)); });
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
  return Adjust(builder, builder.MatMul(inputs[kQuery], inputs[kKey]), of_scores,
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
