// Compares a matmul with the reference.
#pragma once

#include "tests/kernels/cuda/tolerance.h"

namespace opserve::testing {

// Of two values of `graph`, with a random bias and residual where the epilogue has them.
inline ::testing::AssertionResult MatMulMatchesReference(const Backend& backend, TestGraph graph,
                                                         Value a, Value b, std::string_view kernel,
                                                         const Epilogue& epilogue = {}) {
  Builder plain = graph;
  const TensorType type = plain.type(plain.MatMul(a, b));
  Values inputs = {a, b};
  if (epilogue.bias) inputs.push_back(graph.RandomConstant({type.dtype, {type.dim(-1)}}));
  if (epilogue.residual) inputs.push_back(graph.RandomInput(type));
  const Value y = graph.Add(prim::MatMul{epilogue}, inputs, type);
  return MatchesReference(backend, graph, y,
                          SumTolerance(type.dtype, graph.type(a).dim(-1), epilogue), kernel)
         << fmt::format(" for {} by {}: {}", graph.type(a), graph.type(b),
                        NameOf(prim::MatMul{epilogue}));
}

}  // namespace opserve::testing
