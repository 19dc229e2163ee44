#include "server/import/mindir/op_call.h"

#include <algorithm>

#include "kernels/ops/registry.h"

namespace opserve::mindir_import {
namespace {

using Kind = Value::Kind;

// MindSpore has no primitive whose name has a dot, or that wraps another.
bool IsOurs(std::string_view op) {
  const OpDef* def = FindOp(op);
  const auto wraps = [](const AttrSchema& each) { return each.type.kind == AttrType::Kind::kOp; };
  return def != nullptr && !def->schema.is_onnx() &&
         std::ranges::none_of(def->schema.attributes, wraps);
}

Rewrites::mapped_type FindRewrite(std::string_view op) {
  for (const Rewrites* rewrites : {&PythonRewrites(), &LaterRewrites()}) {
    if (const auto found = rewrites->find(op); found != rewrites->end()) return found->second;
  }
  return IsOurs(op) ? ApplyBySchema : nullptr;
}

}  // namespace

bool IsKnownOp(std::string_view op) { return FindRewrite(op) != nullptr; }

Value Bind(const Value& callee, const Values& arguments, NetworkWriter& writer) {
  if (callee.Is(Kind::kRefused)) return callee;
  Values items = callee.items();
  if (callee.Is(Kind::kClosure)) {
    if (!writer.Charge(Value().expanded_bytes() * std::ssize(arguments)))
      return Value(Kind::kRefused);
    items.insert(items.end(), arguments.begin(), arguments.end());
  } else if (callee.Is(Kind::kChoice)) {
    for (Value& option : std::span(items).subspan(1)) option = Bind(option, arguments, writer);
  } else {
    return writer.Refuse(Refusals::Kind::kOperand, fmt::format("a call of {}", Describe(callee)));
  }
  return callee.WithItems(std::move(items));
}

OpCall::OpCall(std::string_view op, Values arguments, const Attributes& attributes,
               const file::Attribute& result_type, NetworkWriter& writer)
    : op_(op),
      arguments_(std::move(arguments)),
      attributes_(attributes),
      result_type_(result_type),
      writer_(writer) {}

Value OpCall::Apply() {
  const Rewrites::mapped_type rewrite = FindRewrite(op_);
  if (rewrite == nullptr) {
    writer_.Refuse(Refusals::Kind::kOp, Printable(op_));
    return writer_.Placeholder(result_type_);
  }
  for (const file::Tensor& tensor : result_type_.tensors()) {
    if (DTypeNumbered(tensor.element_type())) continue;
    writer_.Refuse(Refusals::Kind::kType, ElementTypeName(tensor.element_type()), op_);
  }
  const Value result = rewrite(*this);
  const bool may_stand_in = result.Is(Kind::kRefused) && !PythonRewrites().contains(op_);
  return may_stand_in ? writer_.Placeholder(result_type_) : result;
}

Value OpCall::operator[](size_t index) const {
  return index < arguments_.size() ? arguments_[index] : Value();
}

Value OpCall::Attribute(std::string_view name) const {
  const auto found = attributes_.find(name);
  return found == attributes_.end() ? Value() : found->second;
}

Value OpCall::ArgumentOr(size_t index, std::string_view attribute) const {
  return index < arguments_.size() ? arguments_[index] : Attribute(attribute);
}

std::optional<DType> OpCall::ResultDType() const {
  const file::Attribute& type = result_type_.items().empty() ? result_type_ : result_type_.items(0);
  return type.tensors().empty() ? std::nullopt : DTypeNumbered(type.tensors(0).element_type());
}

std::string OpCall::Input(const Value& value, std::optional<DType> dtype) const {
  return writer_.Materialize(value, op_, dtype);
}

int64_t OpCall::Integer(const Value& value, int64_t otherwise) const {
  const Value literal = writer_.Literal(value);
  if (literal.is_whole()) return std::clamp(literal.integer(), -kMaxAttribute, kMaxAttribute);
  if (!literal.Is(Kind::kNone) && !literal.Is(Kind::kRefused)) {
    Refuse(fmt::format("it needs a constant integer, got {}", Describe(literal)));
  }
  return otherwise;
}

Values OpCall::Items(const Value& value) const {
  constexpr int64_t kLongestVector = 64;
  if (value.Is(Kind::kTuple)) return value.items();
  if (const Value literal = writer_.Literal(value); literal.Is(Kind::kTuple))
    return literal.items();
  const Dims shape =
      value.Is(Kind::kSymbol) ? writer_.DeclaredShape(value.text()).value_or(Dims()) : Dims();
  Values items;
  if (shape.size() == 1 && shape[0] >= 0 && shape[0] <= kLongestVector) {
    for (int64_t i = 0; i < shape[0]; ++i) {
      items.push_back(Op("onnx.Gather", {value, Value::Integer(i)}));
    }
  } else if (!value.Is(Kind::kRefused)) {
    Refuse(fmt::format("it needs a tuple of fixed length, got {}", Describe(value)));
  }
  return items;
}

Value OpCall::Refuse(std::string_view why) const {
  return writer_.Refuse(Refusals::Kind::kOperand, op_, why);
}

Value OpCall::Op(std::string_view op, const Values& inputs, Attrs attrs,
                 std::optional<DType> dtype) const {
  std::vector<std::string> names;
  for (const Value& input : inputs) names.push_back(Input(input));
  return Value::Symbol(writer_.Op(op, std::move(names), std::move(attrs), dtype));
}

Value OpCall::Cast(const Value& value, std::optional<DType> dtype) const {
  return Value::Symbol(Input(value, dtype));
}

Value OpCall::As(std::string_view op, Values arguments, const Attributes& attributes) const {
  return OpCall(op, std::move(arguments), attributes, result_type_, writer_).Apply();
}

}  // namespace opserve::mindir_import
