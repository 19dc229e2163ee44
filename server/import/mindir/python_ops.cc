// The primitives that MindSpore makes of Python's own tuples, numbers and functions. A computed
// number is a scalar, and a tuple of numbers whose length is computed is a vector.

#include <algorithm>

#include "kernels/ops/attributes.h"
#include "server/import/mindir/op_call.h"

namespace opserve::mindir_import {
namespace {

using Kind = Value::Kind;

Value First(OpCall& call) { return call[0]; }
Value State(OpCall& /*call*/) { return Value(Kind::kState); }
Value MakeTuple(OpCall& call) { return Value::Tuple(call.arguments()); }

Value Partial(OpCall& call) {
  const Values& all = call.arguments();
  return Bind(call[0], {all.begin() + (all.empty() ? 0 : 1), all.end()}, call.writer());
}

Value Switch(OpCall& call) { return Value(Kind::kChoice, {call[0], call[1], call[2]}); }

// A call of one of several cells, by a computed index.
Value SwitchLayer(OpCall& call) {
  const Values options = call.Items(call[1]);
  if (options.empty() || options.size() > 1024) return call.Refuse("it needs 1 to 1024 cells");
  Values positions;
  for (int64_t i = 0; i < std::ssize(options); ++i) positions.push_back(Value::Integer(i));
  const Value index = call.Op("onnx.Gather", {Value::Tuple(positions), call[0]});
  const auto choose = [&](const auto& self, size_t begin, size_t end) -> Value {
    if (end - begin == 1) return options[begin];
    const size_t middle = (begin + end) / 2;
    return Value(Kind::kChoice, {call.Op("onnx.Less", {index, positions[middle]}, {}, DType::kBool),
                                 self(self, begin, middle), self(self, middle, end)});
  };
  return choose(choose, 0, options.size());
}

Value GetItem(OpCall& call) {
  if (call[0].Is(Kind::kRefused)) return call[0];
  if (!call[0].Is(Kind::kTuple) || !call[1].is_whole()) {
    return call.Op("onnx.Gather", {call[0], call[1]});
  }
  const int64_t count = std::ssize(call[0].items()), index = call[1].integer();
  if (index < -count || index >= count) return call.Refuse("its index is out of range");
  return call[0].items()[index < 0 ? index + count : index];
}

Value SetItem(OpCall& call) {
  Values items = call.Items(call[0]);
  const int64_t count = std::ssize(items), index = call.Integer(call[1]);
  if (index < -count || index >= count) return call.Refuse("its index is out of range");
  items[index < 0 ? index + count : index] = call[2];
  return Value::Tuple(std::move(items));
}

// As a tuple, if the result's length is declared.
Value AsSequence(OpCall& call, const Value& vector) {
  const file::Attribute& type = call.result_type();
  if (type.sequence().has_dynamic_length() || !vector.Is(Kind::kSymbol)) return vector;
  call.writer().DeclareShape(vector.text(), {type.items_size()});
  return Value::Tuple(call.Items(vector));
}

Value Sizes(OpCall& call) { return call.Op("onnx.Shape", {call[0]}, {}, DType::kInt64); }
Value Shape(OpCall& call) { return AsSequence(call, Sizes(call)); }
Value Size(OpCall& call) { return call.Op("onnx.Size", {call[0]}, {}, DType::kInt64); }
Value Rank(OpCall& call) { return call.Op("onnx.Size", {Sizes(call)}); }

Value Length(OpCall& call) {
  if (call[0].Is(Kind::kTuple)) return Value::Integer(std::ssize(call[0].items()));
  return call.Op("onnx.Gather", {Sizes(call), Value::Integer(0)});
}

Value MakeRange(OpCall& call) {
  const bool has_start = call.arguments().size() > 1;
  const Values bounds = {has_start ? call[0] : Value::Integer(0), call[has_start ? 1 : 0],
                         call.arguments().size() > 2 ? call[2] : Value::Integer(1)};
  return AsSequence(call, call.Op("onnx.Range", bounds));
}

Value JoinSequences(OpCall& call) {
  if (!call[0].Is(Kind::kTuple) || !call[1].Is(Kind::kTuple)) {
    return AsSequence(call, call.Op("onnx.Concat", {call[0], call[1]}, {{"axis", ToAttr(0)}}));
  }
  Values items = call[0].items();
  items.insert(items.end(), call[1].items().begin(), call[1].items().end());
  return Value::Tuple(std::move(items));
}

Value SliceSequence(OpCall& call) {
  const auto one = [](const Value& item) { return Value::Tuple({item}); };
  return AsSequence(call, call.Op("onnx.Slice", {call[0], one(call[1]), one(call[2]),
                                                 one(Value::Integer(0)), one(call[3])}));
}

Value SequencesEqual(OpCall& call) {
  const Values a = call.Items(call[0]), b = call.Items(call[1]);
  Value all = Value::Boolean(a.size() == b.size());
  for (size_t i = 0; a.size() == b.size() && i < a.size(); ++i) {
    all = call.Op("onnx.And", {all, call.Op("onnx.Equal", {a[i], b[i]}, {}, DType::kBool)});
  }
  return all;
}

Value Convert(OpCall& call) { return call.Cast(call[0], call.ResultDType()); }

Value ToScalar(OpCall& call) { return call.Op("onnx.Reshape", {Convert(call), Value::Tuple({})}); }

Value ToSequence(OpCall& call) {
  return AsSequence(call, call.Op("onnx.Reshape", {call[0], Value::Tuple({Value::Integer(-1)})}));
}

// Python computes on integers unless an operand or the result is a float.
Values Numbers(OpCall& call) {
  std::optional<DType> dtype = call.ResultDType();
  for (const Value& each : call.arguments()) {
    dtype = std::max(dtype, call.writer().NaturalDType(each));
  }
  if (!dtype || !IsFloat(*dtype)) dtype = DType::kInt64;
  return {call.Cast(call[0], dtype), call.Cast(call[1], dtype)};
}

template <const std::string_view& kOp>
Value Arithmetic(OpCall& call) {
  return call.Cast(call.Op(kOp, Numbers(call)), call.ResultDType());
}

template <const std::string_view& kOp>
Value Comparison(OpCall& call) {
  return call.Op(kOp, Numbers(call), {}, DType::kBool);
}

template <const std::string_view& kOp>
Value Logic(OpCall& call) {
  Values flags;
  for (const Value& each : call.arguments()) flags.push_back(call.Cast(each, DType::kBool));
  return call.Op(kOp, flags);
}

Value Negate(OpCall& call) { return call.Op("Neg", {Convert(call)}); }

constexpr std::string_view kAdd = "Add", kSub = "Sub", kMul = "Mul", kDiv = "Div", kPow = "Pow",
                           kFloorDiv = "FloorDiv", kMod = "FloorMod", kEqual = "Equal",
                           kNotEqual = "NotEqual", kLess = "Less", kLessEqual = "LessEqual",
                           kGreater = "Greater", kGreaterEqual = "GreaterEqual", kNot = "onnx.Not",
                           kAnd = "onnx.And", kOr = "onnx.Or";

}  // namespace

const Rewrites& PythonRewrites() {
  static const auto& rewrites = *[] {
    auto* all = new Rewrites;
    // Releases differ in their spellings.
    const auto add = [&](Rewrites::mapped_type rewrite,
                         std::initializer_list<std::string_view> ops) {
      for (const std::string_view op : ops) all->emplace(op, rewrite);
    };
    add(First, {"Depend", "Load", "TensorMove", "identity", "mutable", "stop_gradient",
                "ListToTuple", "TupleToList", "ScalarUadd"});
    add(State, {"UpdateState", "Print"});
    add(Partial, {"Partial"});
    add(Switch, {"Switch"});
    add(SwitchLayer, {"switch_layer", "SwitchLayer"});

    add(MakeTuple, {"MakeTuple", "make_list", "MakeList"});
    add(GetItem, {"TupleGetItem", "RealTupleGetItem", "list_getitem", "ListGetItem"});
    add(SetItem, {"tuple_setitem", "list_setitem"});
    add(Length, {"sequence_len", "array_len"});
    add(MakeRange, {"make_range"});
    add(JoinSequences, {"SequenceAdd"});
    add(SliceSequence, {"SequenceSlice"});
    add(SequencesEqual, {"tuple_equal", "list_equal"});

    add(Shape, {"Shape"});
    add(Sizes, {"TensorShape", "DynamicShape"});
    add(Size, {"Size"});
    add(Rank, {"Rank"});
    add(Convert, {"ScalarToTensor", "ScalarCast", "ScalarBool", "TupleToTensor", "ListToTensor"});
    add(ToScalar, {"TensorToScalar"});
    add(ToSequence, {"TensorToTuple", "TensorToList"});

    add(Arithmetic<kAdd>, {"ScalarAdd"});
    add(Arithmetic<kSub>, {"ScalarSub"});
    add(Arithmetic<kMul>, {"ScalarMul"});
    add(Arithmetic<kDiv>, {"ScalarDiv"});
    add(Arithmetic<kPow>, {"ScalarPow"});
    add(Arithmetic<kFloorDiv>, {"ScalarFloorDiv", "ScalarFloordiv"});
    add(Arithmetic<kMod>, {"ScalarMod"});
    add(Negate, {"ScalarUsub"});
    add(Comparison<kEqual>, {"ScalarEq", "scalar_eq"});
    add(Comparison<kNotEqual>, {"scalar_ne"});
    add(Comparison<kLess>, {"ScalarLt", "scalar_lt"});
    add(Comparison<kLessEqual>, {"ScalarLe", "scalar_le"});
    add(Comparison<kGreater>, {"ScalarGt", "scalar_gt"});
    add(Comparison<kGreaterEqual>, {"ScalarGe", "scalar_ge"});
    add(Logic<kNot>, {"BoolNot", "bool_not"});
    add(Logic<kAnd>, {"bool_and"});
    add(Logic<kOr>, {"bool_or"});
    return all;
  }();
  return rewrites;
}

}  // namespace opserve::mindir_import
