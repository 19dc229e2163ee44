// What ONNX Runtime's attention ops share.
#pragma once

#include <optional>

#include "kernels/ops/lib/attention.h"

namespace opserve::ops::microsoft {

// [B,N,S,H] each.
struct Heads {
  Expr query, key, value;
};

void VisitHeadsAndScale(AttrVisitor& v, int64_t& num_heads, double& scale);

// SplitHeads of an input that has yet to be checked.
absl::StatusOr<Expr> HeadsOf(std::string_view name, Expr x, int64_t heads);

// Whether `past` has the shape of `recent`, but for the length of its sequences.
absl::Status CheckPast(std::string_view name, Expr past, Expr recent);

absl::Status CheckAttentionBias(Expr bias, Expr query, int64_t keys);

// Attention under the masks of Attention and MultiHeadAttention.
struct MaskedAttention {
  int64_t num_heads = 1;
  bool unidirectional = false;
  double scale = 0, mask_filter_value = -10000;

  void Attrs(AttrVisitor& v);
  // The first `past_length` keys come before the queries. An error calls the mask `mask_name`.
  absl::StatusOr<Attended> Apply(const Heads& heads, int64_t past_length,
                                 std::string_view mask_name, std::optional<Expr> mask,
                                 std::optional<Expr> attention_bias) const;
};

// All of the op Attention that follows its projection.
struct SelfAttention {
  MaskedAttention masked;
  bool do_rotary = false;
  // These two are not visited, since the quantised op lacks them.
  Dims qkv_hidden_sizes;
  int64_t rotary_embedding_dim = 0;

  void Attrs(AttrVisitor& v);
  // `qkv` is [B,S,...], with queries, keys and values side by side. Gives the output and `present`.
  absl::StatusOr<Exprs> Attend(Expr qkv, std::optional<Expr> mask_index, std::optional<Expr> past,
                               std::optional<Expr> attention_bias = {}) const;

 private:
  absl::StatusOr<Heads> Unpack(Expr qkv) const;
  absl::StatusOr<Heads> Rotated(const Heads& heads, int64_t first_position) const;
};

}  // namespace opserve::ops::microsoft
