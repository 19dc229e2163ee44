#include "kernels/ir/builder.h"

#include <absl/log/check.h>

#include <algorithm>
#include <cmath>

namespace opserve {
namespace {

bool IsEmpty(const TensorType& type) { return std::ranges::count(type.shape, 0) > 0; }

}  // namespace

Builder::Builder(std::vector<TensorType> input_types)
    : graph_{.input_types = std::move(input_types)} {}

void Builder::Reserve(int nodes) { graph_.nodes.reserve(nodes); }

Value Builder::Add(Primitive primitive, Values inputs, TensorType type) {
  return Add({std::move(primitive), std::move(inputs), std::move(type)});
}

Values Builder::AddMany(Primitive primitive, Values inputs, Types types) {
  Values results = {Add(
      {std::move(primitive), std::move(inputs), types[0], {}, {types.begin() + 1, types.end()}})};
  for (int index = 1; index < std::ssize(types); ++index) {
    results.push_back(Add(prim::Result{index}, {results[0]}, std::move(types[index])));
  }
  return results;
}

Value Builder::Add(Node node) {
  if (IsEmpty(node.type) && std::ranges::all_of(node.extra_types, IsEmpty) &&
      TraitsOf(node.primitive).work != Traits::Work::kLeaf) {
    return Constant(std::move(node.type), {});
  }
  node.origins = origins_;
  graph_.nodes.push_back(std::move(node));
  return graph_.size() - 1;
}

Value Builder::Input(TensorType type) {
  graph_.input_types.push_back(type);
  return Add(prim::Input{static_cast<int>(graph_.input_types.size()) - 1}, {}, std::move(type));
}

Value Builder::Constant(Tensor tensor) {
  TensorType type = tensor.type();
  return Add(prim::Constant{std::move(tensor)}, {}, std::move(type));
}

Value Builder::Constant(TensorType type, std::span<const double> values) {
  if (!IsComplex(type.dtype)) return Constant(Tensor::FromValues(std::move(type), values).value());
  return Constant(Tensor::FromValues(type, ValuesOfReals(type.dtype, values)).value());
}

Value Builder::Full(const TensorType& type, double value) {
  return Broadcast(Constant({type.dtype, {}}, {&value, 1}), type.shape);
}

Value Builder::Reshape(Value x, Dims shape) {
  if (Is<prim::Reshape>(graph_[x].primitive)) x = graph_[x].inputs[0];
  if (graph_[x].type.shape == shape) return x;
  return Add(prim::Reshape{}, {x}, {type(x).dtype, std::move(shape)});
}

Value Builder::Broadcast(Value x, Dims shape) {
  x = ExpandRank(x, static_cast<int>(shape.size()));
  if (graph_[x].type.shape == shape) return x;
  return Add(prim::Broadcast{}, {x}, {type(x).dtype, std::move(shape)});
}

Value Builder::Transpose(Value x, Dims permutation) {
  if (const auto* earlier = std::get_if<prim::Transpose>(&graph_[x].primitive)) {
    for (int64_t& axis : permutation) axis = earlier->permutation[axis];
    x = graph_[x].inputs[0];
  }
  if (std::ranges::is_sorted(permutation)) return x;
  TensorType result{type(x).dtype, {}};
  for (const int64_t axis : permutation) result.shape.push_back(graph_[x].type.dim(axis));
  return Add(prim::Transpose{std::move(permutation)}, {x}, std::move(result));
}

Value Builder::MoveAxis(Value x, int from, int to) {
  Dims permutation = Iota(type(x).rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return Transpose(x, std::move(permutation));
}

Value Builder::Slice(Value x, int axis, int64_t start, int64_t size, int64_t step) {
  if (size == type(x).dim(axis)) return x;
  return Add(prim::Slice{axis, start, step}, {x}, type(x).WithDim(axis, size));
}

Value Builder::ExpandRank(Value x, int rank) {
  Dims shape = type(x).shape;
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return Reshape(x, std::move(shape));
}

Value Builder::AlongAxis(Value vector, int axis, int rank) {
  Dims shape(rank, 1);
  shape[axis] = type(vector).element_count();
  return Reshape(vector, std::move(shape));
}

Value Builder::Map(Program program, Values inputs) {
  TensorType result{program.result_dtype(), {}};
  for (const Value input : inputs) {
    result.shape = BroadcastShapes(result.shape, graph_[input].type.shape).value();
  }
  for (Value& input : inputs) input = ExpandRank(input, result.rank());
  return Add(prim::Map{std::move(program)}, std::move(inputs), std::move(result));
}

Value Builder::Apply(Opcode opcode, const Values& operands) {
  const DType dtype = graph_[operands[0]].type.dtype;
  Program program;
  Values inputs;
  std::array<int, 3> numbers{};
  for (size_t i = 0; i < operands.size(); ++i) {
    CHECK(graph_[operands[i]].type.dtype == dtype);
    numbers[i] = static_cast<int>(std::ranges::find(inputs, operands[i]) - inputs.begin());
    if (numbers[i] < std::ssize(inputs)) continue;
    inputs.push_back(operands[i]);
    program.instructions.push_back({Opcode::kInput, dtype, numbers[i]});
  }
  program.instructions.push_back({opcode, dtype, numbers[0], numbers[1], numbers[2]});
  return Map(std::move(program), std::move(inputs));
}

Value Builder::Select(Value mask, Value chosen, Value otherwise) {
  const DType dtype = graph_[chosen].type.dtype;
  // Through bool, since a direct cast could round or wrap to 0.
  if (graph_[mask].type.dtype != dtype) mask = Cast(Cast(mask, DType::kBool), dtype);
  return Apply(Opcode::kSelect, {mask, chosen, otherwise});
}

Value Builder::Cast(Value x, DType dtype) {
  return type(x).dtype == dtype ? x : Map(Program::Copy(type(x).dtype, dtype), {x});
}

Value Builder::Reduce(prim::Reduction reduction, Value x, Dims axes) {
  const TensorType input = type(x);
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  EraseIf(axes, [&](int64_t axis) { return input.dim(axis) == 1; });
  if (axes.empty()) return x;
  TensorType result = input;
  for (const int64_t axis : axes) result.shape[axis] = 1;
  if (IsEmpty(input)) {
    using enum prim::Reduction;
    return Full(result, reduction == kMean ? NAN : reduction == kProd ? 1 : 0);
  }
  return Add(prim::Reduce{reduction, std::move(axes), input.shape,
                          Program::Copy(input.dtype, input.dtype)},
             {x}, std::move(result));
}

TensorType Builder::ConvType(const Window& window, Value x, Value weight) const {
  TensorType result = type(x).WithDim(1, type(weight).dim(0));
  for (int i = 0; i < window.rank(); ++i) {
    int64_t& size = result.shape[2 + i];
    if (window.size[i] == kDynamic) size = kDynamic;
    if (size == kDynamic) continue;
    size =
        (size + window.pad_before[i] + window.pad_after[i] - window.span(i)) / window.stride[i] + 1;
  }
  return result;
}

Value Builder::Conv(prim::Conv conv, Values inputs, std::optional<DType> dtype) {
  TensorType result = ConvType(conv.window, inputs[0], inputs[1]);
  result.dtype = dtype.value_or(result.dtype);
  return Add(std::move(conv), std::move(inputs), std::move(result));
}

Value Builder::DeformConv(prim::DeformConv conv, Values inputs) {
  TensorType result = ConvType(conv.window, inputs[0], inputs[1]);
  return Add(std::move(conv), std::move(inputs), std::move(result));
}

Value Builder::MatMul(Value a, Value b, std::optional<DType> dtype) {
  const int rank = std::max(type(a).rank(), type(b).rank());
  a = ExpandRank(a, rank);
  b = ExpandRank(b, rank);
  const Dims rows = type(a).WithDim(-1, 1).shape, columns = type(b).WithDim(-2, 1).shape;
  TensorType result{dtype.value_or(type(a).dtype), BroadcastShapes(rows, columns).value()};
  if (type(a).dim(-1) == 0) return Full(result, 0);
  return Add(prim::MatMul{}, {a, b}, std::move(result));
}

Value Builder::Pool(prim::Pool pool, Value x, const Dims& output_sizes) {
  TensorType result = type(x);
  std::ranges::copy(output_sizes, result.shape.begin() + 2);
  return Add(std::move(pool), {x}, std::move(result));
}

Value Builder::Pad(Value x, Dims before, Dims after, Dims between) {
  TensorType result = type(x);
  between.resize(result.rank());
  for (int i = 0; i < result.rank(); ++i) {
    int64_t& size = result.shape[i];
    if (size == kDynamic) continue;
    size += before[i] + after[i] + between[i] * std::max<int64_t>(size - 1, 0);
  }
  if (result == type(x)) return x;
  if (IsEmpty(type(x))) return Full(result, 0);
  return Add(prim::Pad{std::move(before), std::move(after), std::move(between)}, {x},
             std::move(result));
}

Value Builder::Concat(Values inputs, int axis) {
  TensorType result = type(inputs[0]).WithDim(axis, 0);
  int64_t& total = result.shape[axis];
  for (const Value input : inputs) {
    const int64_t size = graph_[input].type.dim(axis);
    total = total == kDynamic || size == kDynamic ? kDynamic : total + size;
  }
  EraseIf(inputs, [&](Value input) { return IsEmpty(graph_[input].type); });
  if (inputs.size() == 1 && graph_[inputs[0]].type == result) return inputs[0];
  return Add(prim::Concat{axis}, std::move(inputs), std::move(result));
}

Value Builder::Gather(Value x, Value indices, int axis) {
  return Add(prim::Gather{axis}, {x, indices}, type(x).WithDim(axis, type(indices).dim(0)));
}

Graph Builder::Finish(Values outputs) && {
  graph_.outputs = std::move(outputs);
  return std::move(graph_);
}

}  // namespace opserve
