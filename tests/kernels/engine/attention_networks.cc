#include "tests/kernels/engine/attention_networks.h"

#include <cmath>

namespace opserve::testing {
namespace {

// `seen` where a query may see a key, and else `hidden`. Each query sees more keys than the last.
Tensor CausalMask(const TensorType& type, double seen, double hidden) {
  std::vector<double> values(type.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = i % type.dim(-1) < i / type.dim(-1) % type.dim(-2) ? seen : hidden;
  }
  return Literal(type, values);
}

}  // namespace

TestNetwork AttentionNetwork(Spelling spelling, const Tensor& query, const Tensor& key,
                             const Tensor& value) {
  const int64_t batch = query.shape()[0], queries = query.shape()[1], heads = query.shape()[2],
                keys = key.shape()[1];
  TestNetwork net;
  const auto transposed = [&](const std::string& x, const Dims& order) {
    return net.Op("onnx.Transpose", {x}, {{"perm", List(order)}});
  };
  const auto reshaped = [&](const std::string& x, const Dims& shape) {
    const std::vector<double> sizes(shape.begin(), shape.end());
    return net.Op("onnx.Reshape",
                  {x, net.Parameter(Literal({DType::kInt64, {std::ssize(shape)}}, sizes))});
  };
  const auto number = [&](double x) { return net.Parameter(Literal(Float32({}), {x})); };

  std::string q = transposed(net.Feed(query), {0, 2, 1, 3});
  std::string k = transposed(net.Feed(key), {0, 2, 3, 1});
  const std::string v = transposed(net.Feed(value), {0, 2, 1, 3});
  if (spelling == Spelling::kSplitScales) {
    q = net.Op("onnx.Mul", {q, number(0.5)});
    k = net.Op("onnx.Mul", {k, number(0.5)});
  }
  std::string x = net.Op("onnx.MatMul", {q, k});
  switch (spelling) {
    case Spelling::kPlain: break;
    case Spelling::kPadded:
      x = net.Op("onnx.Add",
                 {net.Input(Float32({batch, 1, 1, keys})), net.Op("onnx.Div", {x, number(3)})});
      break;
    case Spelling::kSplitScales:
      x = net.Op("onnx.Add",
                 {x, net.Feed(CausalMask(Float32({batch, 1, queries, keys}), 0, -INFINITY))});
      break;
    case Spelling::kChosen:
      x = net.Op("onnx.Where",
                 {net.Feed(CausalMask({DType::kBool, {queries, keys}}, 1, 0)), x, number(-3.4e38)});
      break;
    case Spelling::kWindows:
      x = net.Op("onnx.Add", {x, net.Parameter(Float32({1, heads, queries, keys}))});
      x = net.Op("onnx.Add", {reshaped(x, {1, batch, heads, queries, keys}),
                              net.Parameter(Float32({1, batch, 1, queries, keys}))});
      x = reshaped(x, {batch * heads * queries, keys});
      break;
    case Spelling::kCapped: x = net.Op("onnx.Tanh", {net.Op("onnx.Mul", {x, number(0.1)})}); break;
  }
  x = reshaped(net.Op("onnx.Softmax", {x}), {batch, heads, queries, keys});
  if (spelling == Spelling::kSplitScales) {
    x = net.Op("onnx.Where", {net.Op("onnx.IsNaN", {x}), number(0), x});
  } else if (spelling == Spelling::kCapped) {
    x = net.Op("onnx.Mul", {net.Feed(CausalMask(Float32({queries, keys}), 2, 0)), x});
  }
  transposed(net.Op("onnx.MatMul", {x, v}), {0, 2, 1, 3});
  return net;
}

}  // namespace opserve::testing
