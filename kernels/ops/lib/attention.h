// Scaled dot-product attention, on static sizes.
#pragma once

#include <optional>

#include "kernels/ops/lib/checks.h"

namespace opserve::ops {

// [B,S,N*H] as [B,N,S,H], and back.
Expr SplitHeads(Expr x, int64_t heads);
Expr MergeHeads(Expr x);

// The operands have rank 4, and broadcast to the scores, [B,N,S,T].
struct AttentionOptions {
  double scale = 0;             // 0 stands for 1 / sqrt(H).
  double softcap = 0;           // If it is positive, scores become softcap * tanh(score / softcap).
  std::optional<Expr> bias;     // Floats, added after that.
  std::optional<Expr> visible;  // A mask. Each query must see a key.
  std::optional<Expr> sink;     // Floats, [1,N,1,1]: the score of one more key, whose value is 0.
};

// Only `output` is rounded to the dtype of the query.
struct Attended {
  Expr output;           // [B,N,S,V]
  Expr scores, weights;  // Before and after the softmax.
};

// Of floats of one dtype: query [B,N,S,H], key [B,K,T,H] and value [B,K,T,V]. K divides N, and
// neighbouring heads of the query share a key. It fails only if the scores are too many.
absl::StatusOr<Attended> Attention(Expr query, Expr key, Expr value,
                                   const AttentionOptions& options);

// The mask [B,1,S,T] by which a query sees the keys up to its own, and at most `window` of them.
// `positions` are the queries' places among the keys, as int64 [B,S].
Expr CausalMask(Expr positions, int64_t keys, std::optional<int64_t> window = {});

}  // namespace opserve::ops
