// Builds a graph, working out the type of each node.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/ir/graph.h"

namespace opserve {

// Arguments are trusted: ops check what users send before they lower it. A call that would do
// nothing returns its input, and one on empty tensors becomes a constant, so kernels see neither.
// A graph that is built only for its types may have sizes that are kDynamic, which are passed on.
class Builder {
 public:
  Builder() = default;
  // For rewriting a graph that has these inputs.
  explicit Builder(std::vector<TensorType> input_types);

  // By value, because adding a node moves the others.
  TensorType type(Value value) const { return graph_[value].type; }
  const Graph& graph() const { return graph_; }

  void Reserve(int nodes);

  // Attributes the nodes that follow to these nodes of the network.
  void SetOrigins(Origins origins) { origins_ = std::move(origins); }

  Value Add(Primitive primitive, Values inputs, TensorType type);
  // A node with one or more results.
  Values AddMany(Primitive primitive, Values inputs, Types types);
  // A node of another graph, whose inputs are already values of this one.
  Value Add(Node node);

  Value Input(TensorType type);
  Value Constant(Tensor tensor);
  Value Constant(TensorType type, std::span<const double> values);
  Value Full(const TensorType& type, double value);
  Value Scalar(DType dtype, double value) { return Full({dtype, {}}, value); }

  Value Reshape(Value x, Dims shape);
  Value Broadcast(Value x, Dims shape);
  Value Transpose(Value x, Dims permutation);
  Value MoveAxis(Value x, int from, int to);
  Value Slice(Value x, int axis, int64_t start, int64_t size, int64_t step = 1);
  // Puts sizes of 1 first, as broadcasting does.
  Value ExpandRank(Value x, int rank);
  // Reshapes a vector so that it broadcasts along `axis` of a tensor of `rank`.
  Value AlongAxis(Value vector, int axis, int rank);

  // These broadcast as NumPy does.
  Value Map(Program program, Values inputs);
  // A scalar function, whose operands share a dtype.
  Value Apply(Opcode opcode, const Values& operands);
  Value Binary(Opcode opcode, Value x, Value y) { return Apply(opcode, {x, y}); }
  Value Unary(Opcode opcode, Value x) { return Apply(opcode, {x}); }
  // `chosen` where `mask`, of any dtype, is not 0. The operand that is not chosen has no effect.
  Value Select(Value mask, Value chosen, Value otherwise);
  Value Cast(Value x, DType dtype);

  // Keeps the axes, with size 1.
  Value Reduce(prim::Reduction reduction, Value x, Dims axes);

  // `inputs` are in the primitive's order, with those of its epilogue. The result has the dtype of
  // the first, unless `dtype` gives a wider one.
  Value Conv(prim::Conv conv, Values inputs, std::optional<DType> dtype = {});
  Value DeformConv(prim::DeformConv conv, Values inputs);
  Value MatMul(Value a, Value b, std::optional<DType> dtype = {});
  Value Pool(prim::Pool pool, Value x, const Dims& output_sizes);

  // An empty `between` is all zeros.
  Value Pad(Value x, Dims before, Dims after, Dims between = {});
  Value Concat(Values inputs, int axis);
  Value Gather(Value x, Value indices, int axis);

  Graph Finish(Values outputs) &&;

 private:
  TensorType ConvType(const Window& window, Value x, Value weight) const;

  Graph graph_;
  Origins origins_;
};

}  // namespace opserve
