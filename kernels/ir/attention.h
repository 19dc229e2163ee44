// The composite for softmax(query key) value, with whatever scales and masks lie around the
// softmax. No op lowers to it: a pass finds it among the primitives.
//
// The inputs are matrices of float32 or a 16-bit float, as for prim::MatMul: query [...,S,H], key
// [...,H,T] and value
// [...,T,V]. The operands of the adjustments follow, in order. The result is [...,S,V].
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/ir/builder.h"

namespace opserve::composites {

bool IsAttention(const Primitive& primitive);

struct Attention {
  static constexpr int kQuery = 0, kKey = 1, kValue = 2, kFirstOperand = 3;

  // A Map that keeps the dtype. Its input 0 is the scores or the weights, and the others are
  // its operands.
  struct Adjustment {
    int operand_count() const;

    Dims shape;  // In which it sees the rows, so it has at least two sizes and ends with T.
    Program program;
  };

  // Nothing unless IsAttention.
  static std::optional<Attention> Of(const Primitive& primitive);

  // `softmax` is that of the last axis.
  prim::Composite ToComposite(prim::Composite softmax) const;

  // The parts of the body: what the softmax reads, and what the values are multiplied with.
  Value Scores(Builder& builder, std::span<const Value> inputs) const;
  Value Weights(Builder& builder, Value probabilities, std::span<const Value> inputs) const;

  double query_scale = 1, key_scale = 1;  // Each element is multiplied by it first, and rounded.
  std::vector<Adjustment> of_scores, of_weights;
  Dims weights_shape;  // [...,S,T], with the result's leading sizes.
};

}  // namespace opserve::composites
