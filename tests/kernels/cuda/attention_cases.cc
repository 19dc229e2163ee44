#include "tests/kernels/cuda/attention_cases.h"

#include <cmath>

#include "kernels/ops/lib/norm.h"

namespace opserve::testing {

Value AttentionCase::AddTo(TestGraph& graph) const {
  using enum Opcode;
  const auto by_heads = [&](const Dims& shape, const Dims& order) {
    return graph.Transpose(graph.RandomInput({dtype, shape}), order);
  };
  Values inputs = {by_heads({batch, queries, heads, depth}, {0, 2, 1, 3}),
                   by_heads({batch, keys, key_heads, depth}, {0, 2, 3, 1}),
                   by_heads({batch, keys, key_heads, width}, {0, 2, 1, 3})};
  const Dims shape = {batch, heads, queries, keys};
  composites::Attention attention{.weights_shape = shape};
  attention.of_scores.push_back({shape,
                                 {{{kInput, dtype, 0},
                                   {kConstant, dtype, 0, 0, 0, 1 / std::sqrt(depth)},
                                   {kMul, dtype, 0, 1}}}});
  if (is_masked) {
    std::vector<double> seen(batch * queries * keys);
    for (int64_t i = 0; i < std::ssize(seen); ++i) {
      const int64_t query = i / keys % queries, key = i % keys;
      // Odd queries see only the last keys, so whole stages come before their first score.
      seen[i] = query > 0 && (query % 2 == 0 ? key <= query : key + query >= keys);
    }
    inputs.push_back(graph.Constant({DType::kBool, {batch, 1, queries, keys}}, seen));
    attention.of_scores.push_back({shape,
                                   {{{kInput, DType::kBool, 1},
                                     {kCast, dtype, 0},
                                     {kInput, dtype, 0},
                                     {kConstant, dtype, 0, 0, 0, -INFINITY},
                                     {kSelect, dtype, 1, 2, 3}}}});
  }
  if (guards_nan) {
    attention.of_weights.push_back({shape,
                                    {{{kInput, dtype, 0},
                                      {kEqual, dtype, 0, 0},
                                      {kConstant, dtype},
                                      {kSelect, dtype, 1, 0, 2}}}});
  }
  Builder other;
  const Value softmax = ops::Softmax({other, other.Input({dtype, shape})}, 3).value();
  return graph.Add(
      attention.ToComposite(std::get<prim::Composite>(other.graph()[softmax].primitive)), inputs,
      {dtype, {batch, heads, queries, width}});
}

}  // namespace opserve::testing
