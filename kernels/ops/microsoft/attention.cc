#include "kernels/ops/microsoft/attention.h"

#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/rotary.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/microsoft/families.h"

namespace opserve::ops::microsoft {
namespace {

using OptionalExpr = std::optional<Expr>;

// Which keys each query keeps, as a mask of rank 4. The form of `mask` shows in its shape.
absl::StatusOr<Expr> KeptKeys(std::string_view name, Expr mask, Expr query, int64_t keys,
                              int64_t past_length) {
  const int64_t batch = query.dim(0), queries = query.dim(2);
  const Dims shape = mask.shape();
  if (shape == Dims{batch, keys}) return Less(0, mask).Reshape({batch, 1, 1, keys});
  if (shape == Dims{batch, queries, keys}) return Unsqueeze(Less(0, mask), 1);
  // Some exports of GPT-2 hold such a mask, which stands for none.
  if (shape == Dims{batch, 1} || shape == Dims{1, 1}) {
    return Full(mask.builder(), {mask.dtype(), {1, 1, 1, 1}}, 1);
  }
  if (mask.rank() == 4 && shape == Dims{batch, 1, shape[2], shape[2]} && shape[2] >= keys &&
      shape[2] >= past_length + queries) {
    return Less(0, mask.Slice(2, past_length, queries).Slice(3, 0, keys));
  }
  const bool has_starts = shape == Dims{2 * batch};
  if (shape == Dims{batch} || has_starts || shape == Dims{3 * batch + 2}) {
    const Expr place = Arange(mask.builder(), keys);
    const auto bound = [&](int64_t first) {
      return mask.Slice(0, first, batch).Cast(DType::kInt64).AlongAxis(0, 4);
    };
    const Expr is_before_end = Less(place, bound(0));
    return has_starts ? is_before_end * AtMost(bound(batch), place) : is_before_end;
  }
  return BadShape(
      "{} must be [B], [2*B], [3*B+2], [B,T], [B,S,T] or [B,1,M,M], for a batch B of {} with S = "
      "{} "
      "queries and T = {} keys, got {}",
      name, batch, queries, keys, mask.type());
}

struct Attention {
  SelfAttention self;

  void Attrs(AttrVisitor& v) {
    self.Attrs(v);
    v.Optional("qkv_hidden_sizes", self.qkv_hidden_sizes, Integers{{1}},
               "The columns of weights for queries, keys and values. By default a third each.");
    v.Optional("rotary_embedding_dim", self.rotary_embedding_dim, Integer{0},
               "How many elements of a head do_rotary turns. 0 is all.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr input, Expr weights, OptionalExpr bias,
                              OptionalExpr mask_index, OptionalExpr past,
                              OptionalExpr attention_bias) const {
    RETURN_IF_ERROR(CheckRank("input", input, 3));
    RETURN_IF_ERROR(CheckShape("weights", weights, {input.dim(2), kDynamic},
                               "with a row for each feature of input"));
    RETURN_IF_ERROR(CheckBias("bias", bias, weights.dim(1)));
    RETURN_IF_ERROR(CheckSizeFits(input.type().WithDim(2, weights.dim(1))));
    const Expr product = MatMul(input, weights);
    ASSIGN_OR_RETURN(Exprs results, self.Attend(bias ? product + *bias : product, mask_index, past,
                                                attention_bias));
    if (results.size() < lowering.output_count()) {
      return BadShape("present needs keys and values of one size, but qkv_hidden_sizes is {}",
                      self.qkv_hidden_sizes);
    }
    return results;
  }
};

struct MultiHeadAttention {
  MaskedAttention masked;

  void Attrs(AttrVisitor& v) { masked.Attrs(v); }

  // Of [B,S,N,parts,H], each as [B,N,S,H].
  absl::StatusOr<Exprs> Unpack(std::string_view name, Expr packed, int64_t parts) const {
    RETURN_IF_ERROR(CheckShape(
        name, packed, {kDynamic, kDynamic, masked.num_heads, parts, kDynamic}, "as it is packed"));
    Exprs heads = Split(packed, 3, Dims(parts, 1));
    for (Expr& part : heads) part = part.Squeeze({3}).Transpose({0, 2, 1, 3});
    return heads;
  }

  absl::StatusOr<Heads> Arrange(Expr query, OptionalExpr key, OptionalExpr value) const {
    if (!key) {
      if (value) return BadShape("value needs key, which is left out");
      ASSIGN_OR_RETURN(const Exprs parts, Unpack("query", query, 3));
      return Heads{parts[0], parts[1], parts[2]};
    }
    ASSIGN_OR_RETURN(const Expr queries, HeadsOf("query", query, masked.num_heads));
    if (!value) {
      ASSIGN_OR_RETURN(const Exprs parts, Unpack("key", *key, 2));
      return Heads{queries, parts[0], parts[1]};
    }
    if (key->rank() == 4) return Heads{queries, *key, *value};
    ASSIGN_OR_RETURN(const Expr keys, HeadsOf("key", *key, masked.num_heads));
    ASSIGN_OR_RETURN(const Expr values, HeadsOf("value", *value, masked.num_heads));
    return Heads{queries, keys, values};
  }

  // Keys and values that came as heads are a cache, and have their bias already.
  static absl::StatusOr<Heads> WithBias(Heads heads, Expr bias, bool is_cache) {
    const int64_t count = heads.query.dim(1), features = count * heads.query.dim(3);
    const Dims sizes = {features, features, count * heads.value.dim(3)};
    RETURN_IF_ERROR(CheckShape("bias", bias, {2 * features + sizes[2]},
                               "for the features of query, key and value"));
    const Exprs parts = Split(bias, 0, sizes);
    // In the shape that the projection gave, where the bias can join its product.
    const auto plus = [&](Expr x, Expr part) { return SplitHeads(MergeHeads(x) + part, count); };
    heads.query = plus(heads.query, parts[0]);
    if (is_cache) return heads;
    return Heads{heads.query, plus(heads.key, parts[1]), plus(heads.value, parts[2])};
  }

  absl::StatusOr<Exprs> Lower(Expr query, OptionalExpr key, OptionalExpr value, OptionalExpr bias,
                              OptionalExpr key_padding_mask, OptionalExpr attention_bias,
                              OptionalExpr past_key, OptionalExpr past_value) const {
    ASSIGN_OR_RETURN(Heads heads, Arrange(query, key, value));
    RETURN_IF_ERROR(CheckShape("key, as heads,", heads.key,
                               heads.query.type().WithDim(2, kDynamic).shape, "like query"));
    RETURN_IF_ERROR(CheckShape("value, as heads,", heads.value,
                               heads.key.type().WithDim(3, kDynamic).shape, "like key"));
    if (bias) {
      ASSIGN_OR_RETURN(heads, WithBias(heads, *bias, key && key->rank() == 4));
    }
    if (past_key.has_value() != past_value.has_value()) {
      return BadShape("past_key and past_value must be given together");
    }
    if (past_key && past_value) {
      RETURN_IF_ERROR(CheckPast("past_key", *past_key, heads.key));
      RETURN_IF_ERROR(CheckShape("past_value", *past_value,
                                 past_key->type().WithDim(3, heads.value.dim(3)).shape,
                                 "like past_key"));
      heads.key = Concat(Exprs{*past_key, heads.key}, 2);
      heads.value = Concat(Exprs{*past_value, heads.value}, 2);
    }
    ASSIGN_OR_RETURN(const Attended attended,
                     masked.Apply(heads, past_key ? past_key->dim(2) : 0, "key_padding_mask",
                                  key_padding_mask, attention_bias));
    return Exprs{MergeHeads(attended.output), heads.key, heads.value,
                 attended.scores.Cast(query.dtype())};
  }
};

}  // namespace

void VisitHeadsAndScale(AttrVisitor& v, int64_t& num_heads, double& scale) {
  v.Required("num_heads", num_heads, Integer{1}, "The heads of the query.");
  v.Optional("scale", scale, Real(), "Scales the scores. 0 stands for 1 / sqrt(head size).");
}

absl::StatusOr<Expr> HeadsOf(std::string_view name, Expr x, int64_t heads) {
  RETURN_IF_ERROR(CheckRank(name, x, 3));
  if (x.dim(2) > 0 && x.dim(2) % heads == 0) return SplitHeads(x, heads);
  return BadShape("the last axis of {} must divide into {} heads, got {}", name, heads, x.type());
}

absl::Status CheckPast(std::string_view name, Expr past, Expr recent) {
  RETURN_IF_ERROR(CheckShape(name, past, recent.type().WithDim(-2, kDynamic).shape,
                             "to go before the new sequence"));
  return CheckJoinable(Exprs{past, recent}, past.rank() - 2);
}

absl::Status CheckAttentionBias(Expr bias, Expr query, int64_t keys) {
  RETURN_IF_ERROR(CheckRank("attention_bias", bias, 4));
  return CheckBroadcastsTo("attention_bias", bias, query.type().WithDim(3, keys).shape);
}

void MaskedAttention::Attrs(AttrVisitor& v) {
  VisitHeadsAndScale(v, num_heads, scale);
  v.Optional("unidirectional", unidirectional, Flag(), "Whether a query sees no later key.");
  v.Optional("mask_filter_value", mask_filter_value, Real(), "Added to a masked key's score.");
}

absl::StatusOr<Attended> MaskedAttention::Apply(const Heads& heads, int64_t past_length,
                                                std::string_view mask_name, OptionalExpr mask,
                                                OptionalExpr attention_bias) const {
  const auto& [query, key, value] = heads;
  Builder& builder = query.builder();
  const int64_t queries = query.dim(2), keys = key.dim(2);
  RETURN_IF_ERROR(CheckSizeFits({DType::kInt64, query.type().WithDim(3, keys).shape}));
  AttentionOptions options{.scale = scale};
  if (attention_bias) {
    RETURN_IF_ERROR(CheckAttentionBias(*attention_bias, query, keys));
    options.bias = attention_bias->Widen();
  }
  if (mask) {
    ASSIGN_OR_RETURN(const Expr kept, KeptKeys(mask_name, *mask, query, keys, past_length));
    const Expr zero = Full(builder, {AccumulatorOf(query.dtype())}, 0);
    const Expr filter = Where(kept, zero, zero.Scalar(mask_filter_value));
    options.bias = options.bias ? *options.bias + filter : filter;
  }
  if (unidirectional && queries > 1 && !query.is_empty()) {
    const Expr index = Arange(builder, queries).AlongAxis(1, 2);
    // As in ONNX Runtime, the last query sees all keys, also if there are more of those.
    options.visible =
        CausalMask(Where(Less(index, queries - 1), index + past_length, index.Scalar(keys)), keys);
  }
  return ops::Attention(query, key, value, options);
}

void SelfAttention::Attrs(AttrVisitor& v) {
  masked.Attrs(v);
  v.Optional("do_rotary", do_rotary, Flag(),
             "Whether to turn queries and keys by their positions, as GPT-NeoX does.");
}

absl::StatusOr<Heads> SelfAttention::Unpack(Expr qkv) const {
  RETURN_IF_ERROR(CheckRank("input", qkv, 3));
  const int64_t columns = qkv.dim(2);
  const Dims sizes = qkv_hidden_sizes.empty() ? Dims(3, columns / 3) : qkv_hidden_sizes;
  if (sizes.size() != 3 || sizes[0] != sizes[1]) {
    return BadAttribute("qkv_hidden_sizes", "must be three sizes, the first two equal, got {}",
                        sizes);
  }
  if (2 * sizes[0] + sizes[2] != columns) {
    return BadShape("the weights must have columns for queries, keys and values, {}, got {}",
                    qkv_hidden_sizes.empty() ? "equally many" : fmt::format("{}", sizes), columns);
  }
  const Exprs parts = Split(qkv, 2, sizes);
  ASSIGN_OR_RETURN(const Expr query, HeadsOf("the queries", parts[0], masked.num_heads));
  ASSIGN_OR_RETURN(const Expr value, HeadsOf("the values", parts[2], masked.num_heads));
  return Heads{query, SplitHeads(parts[1], masked.num_heads), value};
}

absl::StatusOr<Heads> SelfAttention::Rotated(const Heads& heads, int64_t first_position) const {
  constexpr double kBase = 10000;
  const auto& [query, key, value] = heads;
  const int64_t size = rotary_embedding_dim != 0 ? rotary_embedding_dim : query.dim(3);
  if (size % 2 != 0 || size > query.dim(3)) {
    return BadAttribute("rotary_embedding_dim", "must be even, and at most a head's {}, got {}",
                        query.dim(3), size);
  }
  if (query.is_empty()) return heads;
  const auto count_to = [&](int64_t end) {
    return Arange(heads.query.builder(), end).Cast(DType::kFloat64);
  };
  const Expr frequencies = (count_to(size / 2) * (-2 * std::log(kBase) / size)).Apply(Opcode::kExp);
  const Expr angles = (count_to(query.dim(2)) + first_position).AlongAxis(0, 2) * frequencies;
  const Expr cos = angles.Apply(Opcode::kCos), sin = angles.Apply(Opcode::kSin);
  return Heads{Rotate(query, cos, sin, /*interleaved=*/false),
               Rotate(key, cos, sin, /*interleaved=*/false), value};
}

absl::StatusOr<Exprs> SelfAttention::Attend(Expr qkv, OptionalExpr mask_index, OptionalExpr past,
                                            OptionalExpr attention_bias) const {
  ASSIGN_OR_RETURN(Heads heads, Unpack(qkv));
  const bool has_present = heads.key.shape() == heads.value.shape();
  if (past) {
    if (!has_present) return BadShape("past needs keys and values of one size");
    RETURN_IF_ERROR(
        CheckPast("past", *past, heads.key.Broadcast(Joined({{2}, heads.key.shape()}))));
  }
  const int64_t past_length = past ? past->dim(3) : 0;
  if (do_rotary) {
    ASSIGN_OR_RETURN(heads, Rotated(heads, past_length));
  }
  OptionalExpr present;
  if (has_present) present = Stack(Exprs{heads.key, heads.value}, 0);
  if (past && present) {
    present = Concat(Exprs{*past, *present}, 3);
    heads.key = present->Slice(0, 0, 1).Squeeze({0});
    heads.value = present->Slice(0, 1, 1).Squeeze({0});
  }
  ASSIGN_OR_RETURN(const Attended attended,
                   masked.Apply(heads, past_length, "mask_index", mask_index, attention_bias));
  Exprs results = {MergeHeads(attended.output)};
  if (present) results.push_back(*present);
  return results;
}

std::vector<OpDef> AttentionOps() {
  constexpr Arity kOptional = Arity::kOptional;
  return {
      DefineOp({.name = "onnx.microsoft.Attention",
                .inputs = {"input", "weights", Optional("bias"), Optional(Index("mask_index")),
                           Optional("past"), Optional("attention_bias")},
                .dtypes = FloatDTypes(),
                .doc = "Projects input [B,S,D] to queries, keys and values, and attends. The mask "
                       "is the keys' ends [B], their ends and then starts [2*B], or 0 for each "
                       "hidden key. past and present are [2,B,heads,length,head size].",
                .domain = kSmall,
                .outputs = {{"output"}, {"present", kOptional}}},
               Attention()),
      DefineOp({.name = "onnx.microsoft.MultiHeadAttention",
                .inputs = {"query", Optional("key"), Optional("value"), Optional("bias"),
                           Optional(Index("key_padding_mask")), Optional("attention_bias"),
                           Optional("past_key"), Optional("past_value")},
                .dtypes = FloatDTypes(),
                .doc = "Attention of query [B,S,D] to key and value [B,L,D] or [B,heads,L,H]. A "
                       "query [B,S,heads,3,H] holds all three, and a key [B,L,heads,2,H] the last "
                       "two. The masks are those of onnx.microsoft.Attention.",
                .domain = kSmall,
                .outputs = {{"output"},
                            {"present_key", kOptional},
                            {"present_value", kOptional},
                            {"qk", kOptional}}},
               MultiHeadAttention()),
  };
}

}  // namespace opserve::ops::microsoft
