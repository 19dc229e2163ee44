#include "kernels/ops/define_op.h"

namespace opserve::ops {
namespace {

InputSchema WithArity(InputSchema input, Arity arity) {
  input.arity = arity;
  return input;
}

struct Unary {
  std::function<Expr(Expr)> function;

  Expr Lower(Expr x) const { return function(x); }
};

}  // namespace

InputSchema Optional(InputSchema input) { return WithArity(std::move(input), Arity::kOptional); }

InputSchema OneOrMore(InputSchema input) { return WithArity(std::move(input), Arity::kOneOrMore); }

InputSchema ZeroOrMore(InputSchema input) {
  return WithArity(std::move(input), Arity::kZeroOrMore);
}

InputSchema Shaped(InputSchema input, std::string_view axes) {
  input.axes = axes;
  return input;
}

InputSchema Indexing(InputSchema input, char axis) {
  input.indexes = axis;
  return input;
}

InputSchema Within(InputSchema input, Domain domain) {
  input.domain = domain;
  return input;
}

namespace internal {

absl::Status Arguments::CheckBroadcast() const {
  const Graph& graph = lowering_.graph();
  Dims shape;
  for (size_t i = 0; inputs_.size() > 1 && i < inputs_.size(); ++i) {
    const TensorType& type = graph[inputs_[i]].type;
    if (schema_.IsLeftOut(i, type)) continue;
    std::optional<Dims> next = BroadcastShapes(shape, type.shape);
    if (next) {
      shape = *std::move(next);
    } else if (schema_.inputs.size() == 2 && inputs_.size() == 2) {
      return Error(Reason::kShapeMismatch, "the shapes of {} and {} do not broadcast: {} and {}",
                   schema_.inputs[0].name, schema_.inputs[1].name, graph[inputs_[0]].type, type);
    } else {
      return Error(Reason::kShapeMismatch,
                   "the shapes of the inputs do not broadcast: [{}] and [{}]",
                   fmt::join(shape, ","), fmt::join(type.shape, ","));
    }
  }
  return absl::OkStatus();
}

std::optional<Expr> Arguments::Next(std::type_identity<std::optional<Expr>>) {
  const size_t index = next_++;
  if (index >= inputs_.size() || schema_.IsLeftOut(index, lowering_.graph()[inputs_[index]].type)) {
    return std::nullopt;
  }
  return Expr(lowering_, inputs_[index]);
}

std::span<const Expr> Arguments::Next(std::type_identity<std::span<const Expr>>) {
  while (next_ < inputs_.size()) rest_.emplace_back(lowering_, inputs_[next_++]);
  return rest_;
}

absl::StatusOr<Values> Arguments::Outputs(std::span<const Expr> results) const {
  const Sizes sizes = lowering_.types_only() ? Sizes::kMayBeDynamic : Sizes::kStatic;
  Values outputs;
  for (const Expr result : results) {
    const size_t index = outputs.size();
    const bool is_optional =
        index < schema_.outputs.size() && schema_.outputs[index].arity == Arity::kOptional;
    if (is_optional && index >= lowering_.output_count()) break;
    RETURN_IF_ERROR(ValidateType(lowering_.graph()[result.value()].type, sizes));
    outputs.push_back(result.value());
  }
  return outputs;
}

}  // namespace internal

OpDef DefineUnary(std::string_view name, std::vector<DType> dtypes, std::string_view doc,
                  std::function<Expr(Expr)> function, Domain domain) {
  OpSchema schema{name, {}, std::move(dtypes), doc, Family::kElementwise, domain};
  schema.inputs = {schema.is_onnx() ? "X" : "x"};
  return DefineOp(std::move(schema), Unary{std::move(function)});
}

OpDef DefineUnary(std::string_view name, std::vector<DType> dtypes, std::string_view doc,
                  Opcode opcode, Domain domain) {
  const auto apply = [opcode](Expr x) { return x.Apply(opcode); };
  return DefineUnary(name, std::move(dtypes), doc, apply, domain);
}

}  // namespace opserve::ops
