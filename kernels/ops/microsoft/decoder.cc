// Grouped attention over a cache, and the encodings of positions.

#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/rotary.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/microsoft/attention.h"
#include "kernels/ops/microsoft/families.h"

namespace opserve::ops::microsoft {
namespace {

using OptionalExpr = std::optional<Expr>;

// The rows of the two caches at some positions, as [B,1,S,pairs].
struct Angles {
  // `positions` are [B,S] or [1,S].
  static absl::StatusOr<Angles> At(Expr positions, Expr cos_cache, Expr sin_cache) {
    RETURN_IF_ERROR(CheckShape("sin_cache", sin_cache, cos_cache.shape(), "like cos_cache"));
    RETURN_IF_ERROR(
        CheckSizeFits({cos_cache.dtype(), Joined({positions.shape(), {cos_cache.dim(1)}})}));
    ASSIGN_OR_RETURN(const Expr cos, Gather(cos_cache, positions, 0));
    return Angles{Unsqueeze(cos, 1), Unsqueeze(sin_cache.Gather(positions, 0), 1)};
  }

  Expr cos, sin;
};

// A position for each token of `heads`, from one for each or from that of the first.
absl::StatusOr<Expr> PositionsFrom(Expr position_ids, Expr heads) {
  const int64_t length = heads.dim(2);
  if (position_ids.rank() <= 1 && position_ids.count() == 1) {
    return Arange(heads.builder(), length) + position_ids.Cast(DType::kInt64).Reshape({1, 1});
  }
  if (position_ids.shape() != Dims{1, length}) {
    RETURN_IF_ERROR(CheckShape("position_ids", position_ids, {heads.dim(0), length},
                               "or hold only the first position"));
  }
  return position_ids;
}

struct RotaryEmbedding {
  bool interleaved = false;
  int64_t num_heads = 0, rotary_embedding_dim = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("interleaved", interleaved, Flag(),
               "Whether a pair is two neighbours, and not one element of each half.");
    v.Optional("num_heads", num_heads, Integer{0},
               "The heads in an input of rank 3. With 0, a head is twice as wide as the caches.");
    v.Optional("rotary_embedding_dim", rotary_embedding_dim, Integer{0},
               "How many elements of a head are turned. 0 is all.");
  }

  absl::StatusOr<Expr> AsHeads(Expr input, int64_t turned) const {
    if (input.rank() == 4) return input;
    if (num_heads > 0) return HeadsOf("input", input, num_heads);
    if (rotary_embedding_dim > 0) {
      return BadAttribute("num_heads", "must be given with rotary_embedding_dim");
    }
    return HeadsOf("input", input, std::max<int64_t>(input.dim(2) / turned, 1));
  }

  absl::StatusOr<Expr> Lower(Expr input, Expr position_ids, Expr cos_cache, Expr sin_cache) const {
    RETURN_IF_ERROR(CheckRank("input", input, 3, 4));
    RETURN_IF_ERROR(CheckRank("cos_cache", cos_cache, 2));
    RETURN_IF_ERROR(CheckNotEmpty("cos_cache", cos_cache));
    const int64_t turned = 2 * cos_cache.dim(1);
    ASSIGN_OR_RETURN(const Expr heads, AsHeads(input, turned));
    const int64_t wanted = rotary_embedding_dim > 0 ? rotary_embedding_dim : heads.dim(3);
    if (turned != wanted || turned > heads.dim(3)) {
      return BadShape("cos_cache {} turns {} elements, but {} of each head's {} are to be turned",
                      cos_cache.type(), turned, wanted, heads.dim(3));
    }
    if (input.is_empty()) return input;
    ASSIGN_OR_RETURN(const Expr positions, PositionsFrom(position_ids, heads));
    ASSIGN_OR_RETURN(const Angles angles, Angles::At(positions, cos_cache, sin_cache));
    if (input.rank() == 4) return Rotate(input, angles.cos, angles.sin, interleaved);
    // With tokens before heads, as the input has them, so that the result needs no copy.
    const auto by_token = [](Expr x) { return x.Transpose({0, 2, 1, 3}); };
    return Rotate(by_token(heads), by_token(angles.cos), by_token(angles.sin), interleaved)
        .Reshape(input.shape());
  }
};

// Where the new keys and values go in their cache. Each sequence has a length of its own, which
// only the run knows, so that a step of decoding needs no shape request for it.
class CacheUpdate {
 public:
  // `recent` is [B,K,S,H]. The past has room for `capacity` tokens, of which `filled`, int64 [B,1],
  // are in use. With no `filled`, none is.
  CacheUpdate(Expr recent, int64_t capacity, int64_t total, OptionalExpr filled)
      : present_(recent.type().WithDim(2, std::max(total, capacity))) {
    if (!filled || capacity == 0) return;
    Builder& builder = recent.builder();
    const int64_t length = recent.dim(2), rows = capacity + length + 1;
    const Expr place = Arange(builder, present_.dim(2)), beyond = place - *filled;
    const Expr row = Where(Less(beyond, 0), place, Min(beyond, length) + capacity);
    const Expr starts = Arange(builder, recent.dim(0) * recent.dim(1)) * rows;
    sources_ = starts.Reshape({recent.dim(0), recent.dim(1), 1}) + Unsqueeze(row, 1);
  }

  // The filled part of the past, then `recent`, then zeros.
  Expr Apply(OptionalExpr past, Expr recent) const {
    if (!sources_ || !past) {
      const int64_t unused = present_.dim(2) - recent.dim(2);
      return unused == 0 ? recent : recent.Pad({0, 0, 0, 0}, {0, 0, unused, 0});
    }
    const Expr zeros = Full(recent.builder(), present_.WithDim(2, 1), 0);
    const Expr all = Concat(Exprs{*past, recent, zeros}, 2);
    return all.Reshape({all.count() / all.dim(3), all.dim(3)}).Gather(*sources_, 0);
  }

 private:
  TensorType present_;
  OptionalExpr sources_;  // For each token of the present, its row among all those.
};

struct GroupQueryAttention {
  int64_t num_heads = 1, kv_num_heads = 1, local_window_size = -1, qk_output = 0;
  double scale = 0, softcap = 0;
  bool do_rotary = false, rotary_interleaved = false;
  int64_t smooth_softmax = 0;

  void Attrs(AttrVisitor& v) {
    VisitHeadsAndScale(v, num_heads, scale);
    v.Required("kv_num_heads", kv_num_heads, Integer{1},
               "The heads of key and value. It divides num_heads.");
    v.Optional("local_window_size", local_window_size, Integer{-1},
               "The most keys that a query sees, with its own. -1 is all.");
    v.Optional("softcap", softcap, Real{.min = 0},
               "Unless it is 0, scores become softcap * tanh(score / softcap).");
    v.Optional("do_rotary", do_rotary, Flag(), "Whether to turn query and key by the caches.");
    v.Optional("rotary_interleaved", rotary_interleaved, Flag(),
               "Whether a turned pair is two neighbours, and not one element of each half.");
    v.Optional("smooth_softmax", smooth_softmax, Integer{-1, 1},
               "With 1 and no head_sink, the softmax has one more score, of 0.");
    v.Optional("qk_output", qk_output, Integer{0, 2},
               "Whether output_qk holds the scores before the softmax, 1, or after it, 2.");
  }
  absl::Status Check() const {
    if (local_window_size == 0) return BadAttribute("local_window_size", "must not be 0");
    if (num_heads % kv_num_heads == 0) return absl::OkStatus();
    return BadAttribute("kv_num_heads", "must divide num_heads, {}, got {}", num_heads,
                        kv_num_heads);
  }

  absl::StatusOr<Heads> Arrange(Expr query, OptionalExpr key, OptionalExpr value) const {
    if (key.has_value() != value.has_value()) {
      return BadShape("key and value must be given together");
    }
    if (!key || !value) {
      ASSIGN_OR_RETURN(const Expr all, HeadsOf("query", query, num_heads + 2 * kv_num_heads));
      const Exprs parts = Split(all, 1, {num_heads, kv_num_heads, kv_num_heads});
      return Heads{parts[0], parts[1], parts[2]};
    }
    ASSIGN_OR_RETURN(const Expr queries, HeadsOf("query", query, num_heads));
    const Dims shape = {query.dim(0), query.dim(1), kv_num_heads * queries.dim(3)};
    RETURN_IF_ERROR(CheckShape("key", *key, shape, "with kv_num_heads heads like those of query"));
    RETURN_IF_ERROR(CheckShape("value", *value, shape, "like key"));
    return Heads{queries, SplitHeads(*key, kv_num_heads), SplitHeads(*value, kv_num_heads)};
  }

  // The length of each sequence's past, as int64 [B,1]. One outside [0, most] fails the run.
  static absl::StatusOr<Expr> PastLengths(Expr seqlens_k, int64_t length, int64_t most) {
    const Expr lengths =
        seqlens_k.Cast(DType::kInt64).Reshape({seqlens_k.count(), 1}) + (1 - length);
    // As an index, a negative one would count from the end.
    return CheckedIndices(Where(Less(lengths, 0), lengths.Scalar(most + 1), lengths), most + 1);
  }

  absl::StatusOr<Heads> Rotated(Heads heads, Expr positions, OptionalExpr cos_cache,
                                OptionalExpr sin_cache) const {
    if (!cos_cache || !sin_cache) return BadAttribute("do_rotary", "needs cos_cache and sin_cache");
    RETURN_IF_ERROR(CheckRank("cos_cache", *cos_cache, 2));
    if (cos_cache->dim(1) > heads.query.dim(3) / 2) {
      return BadShape("cos_cache must be at most half as wide as a head's {}, got {}",
                      heads.query.dim(3), cos_cache->type());
    }
    ASSIGN_OR_RETURN(const Angles angles, Angles::At(positions, *cos_cache, *sin_cache));
    for (Expr* x : {&heads.query, &heads.key}) {
      *x = Rotate(*x, angles.cos, angles.sin, rotary_interleaved);
    }
    return heads;
  }

  absl::StatusOr<AttentionOptions> OptionsFor(Expr query, Expr positions, int64_t total,
                                              OptionalExpr attention_bias,
                                              OptionalExpr head_sink) const {
    RETURN_IF_ERROR(CheckSizeFits({DType::kInt64, query.type().WithDim(3, total).shape}));
    if (attention_bias) RETURN_IF_ERROR(CheckAttentionBias(*attention_bias, query, total));
    const auto window = local_window_size > 0 ? std::optional(local_window_size) : std::nullopt;
    AttentionOptions options{scale, softcap, attention_bias, CausalMask(positions, total, window)};
    if (head_sink) {
      RETURN_IF_ERROR(CheckShape("head_sink", *head_sink, {num_heads}, "one for each head"));
      options.sink = head_sink->AlongAxis(1, 4);
    } else if (smooth_softmax == 1) {
      options.sink = query.Scalar(0).Reshape({1, 1, 1, 1});
    }
    return options;
  }

  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr query, OptionalExpr key, OptionalExpr value,
                              OptionalExpr past_key, OptionalExpr past_value, Expr seqlens_k,
                              Expr total_sequence_length, OptionalExpr cos_cache,
                              OptionalExpr sin_cache, OptionalExpr position_ids,
                              OptionalExpr attention_bias, OptionalExpr head_sink) const {
    ASSIGN_OR_RETURN(Heads heads, Arrange(query, key, value));
    const int64_t batch = query.dim(0), length = query.dim(1);
    if (past_key.has_value() != past_value.has_value()) {
      return BadShape("past_key and past_value must be given together");
    }
    if (past_key && past_value) {
      RETURN_IF_ERROR(CheckPast("past_key", *past_key, heads.key));
      RETURN_IF_ERROR(CheckShape("past_value", *past_value, past_key->shape(), "like past_key"));
    }
    if (seqlens_k.count() != batch) {
      return BadShape("seqlens_k must have a length for each of {} sequences, got {}", batch,
                      seqlens_k.type());
    }
    if (lowering.output_count() > 3 && qk_output == 0) {
      return BadAttribute("qk_output", "must be 1 or 2 for output_qk");
    }
    const int64_t capacity = past_key ? past_key->dim(2) : 0;
    ASSIGN_OR_RETURN(const int64_t total,
                     KnownInt(lowering, "total_sequence_length", total_sequence_length));
    if (total < length || total > capacity + length) {
      return BadShape(
          "total_sequence_length must be from {} to {}, for {} new tokens and a past of {}, got {}",
          length, capacity + length, length, capacity, total);
    }
    RETURN_IF_ERROR(
        CheckSizeFits({DType::kInt64, heads.key.type().WithDim(2, capacity + length + 1).shape}));

    // A first prompt has no past, and any padding comes at its end, where no token sees it.
    OptionalExpr filled;
    Expr positions = Arange(lowering, length).AlongAxis(1, 2);
    if (total > length && batch > 0) {
      ASSIGN_OR_RETURN(filled, PastLengths(seqlens_k, length, total - length));
      positions = positions + *filled;
    }
    if (do_rotary) {
      // ONNX Runtime counts a first prompt's positions on from the first.
      if (position_ids && !position_ids->is_empty() && total == length) {
        position_ids = position_ids->Flat().Slice(0, 0, 1);
      }
      ASSIGN_OR_RETURN(const Expr turns,
                       position_ids ? PositionsFrom(*position_ids, heads.query) : positions);
      ASSIGN_OR_RETURN(heads, Rotated(heads, turns, cos_cache, sin_cache));
    }
    const CacheUpdate update(heads.key, capacity, total, filled);
    const Expr keys = update.Apply(past_key, heads.key);
    const Expr values = update.Apply(past_value, heads.value);
    ASSIGN_OR_RETURN(const AttentionOptions options,
                     OptionsFor(heads.query, positions, total, attention_bias, head_sink));
    ASSIGN_OR_RETURN(const Attended attended, Attention(heads.query, keys.Slice(2, 0, total),
                                                        values.Slice(2, 0, total), options));
    Exprs results = {MergeHeads(attended.output), keys, values};
    if (lowering.output_count() <= 3) return results;
    const Expr qk =
        qk_output == 1 ? WhereElse(*options.visible, attended.scores, 0) : attended.weights;
    results.push_back(qk.Cast(query.dtype()));
    return results;
  }
};

struct RelativePositionBias {
  int64_t max_distance = 128;
  bool is_bidirectional = false;

  void Attrs(AttrVisitor& v) {
    v.Required("max_distance", max_distance, Integer{1}, "From here on, all share one bucket.");
    v.Optional("is_bidirectional", is_bidirectional, Flag(),
               "Whether later keys have buckets of their own, and not that of distance 0.");
  }

  // Half of the buckets hold one distance each, and the others widen geometrically.
  Expr BucketOf(Expr distance, int64_t buckets) const {
    // Keeps a distance that starts a bucket from rounding into the one before.
    constexpr double kNudge = 1e-9;
    const int64_t exact = buckets / 2;
    const double per_log = (buckets - exact) / std::log(1.0 * max_distance / exact);
    const Expr ratio = Max(distance, exact).Cast(DType::kFloat64) / exact;
    const Expr wide = (ratio.Apply(Opcode::kLog) * per_log + kNudge).Cast(DType::kInt64) + exact;
    return Where(Less(distance, exact), distance, Min(wide, buckets - 1));
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr bias_table, Expr query_length,
                             Expr key_length) const {
    RETURN_IF_ERROR(CheckRank("bias_table", bias_table, 2));
    const int64_t heads = bias_table.dim(1),
                  buckets = bias_table.dim(0) / (is_bidirectional ? 2 : 1);
    if (buckets < 2 || buckets / 2 >= max_distance) {
      return BadShape(
          "bias_table must have from 2 to {} buckets for each direction, for this max_distance, "
          "got {}",
          2 * max_distance - 1, bias_table.type());
    }
    ASSIGN_OR_RETURN(const int64_t queries, KnownInt(lowering, "query_length", query_length));
    ASSIGN_OR_RETURN(const int64_t keys, KnownInt(lowering, "key_length", key_length));
    if (queries < 0 || keys < 0) {
      return BadShape("query_length and key_length must not be negative, got {} and {}", queries,
                      keys);
    }
    const TensorType type{bias_table.dtype(), {1, heads, queries, keys}};
    RETURN_IF_ERROR(ValidateType(type.WithDType(DType::kInt64)));
    if (type.element_count() == 0) return Full(lowering, type, 0);
    const Expr offset = DiagonalNumbers(lowering, queries, keys);
    const Expr bucket =
        is_bidirectional ? BucketOf(offset.Apply(Opcode::kAbs), buckets) + Less(0, offset) * buckets
                         : BucketOf(Max(-offset, 0), buckets);
    return bias_table.Reshape({1, heads, bias_table.dim(0)}).Gather(bucket, 2);
  }
};

}  // namespace

std::vector<OpDef> DecoderOps() {
  constexpr Arity kOptional = Arity::kOptional;
  return {
      DefineOp(
          {.name = "onnx.microsoft.GroupQueryAttention",
           .inputs = {"query", Optional("key"), Optional("value"), Optional("past_key"),
                      Optional("past_value"), Index("seqlens_k"), Index("total_sequence_length"),
                      Optional("cos_cache"), Optional("sin_cache"), Optional(Index("position_ids")),
                      Optional("attention_bias"), Optional("head_sink")},
           .dtypes = FloatDTypes(),
           .doc = "Causal attention in which heads share keys and values, over a cache "
                  "[B,kv_num_heads,length,H]. With no key and value, query holds all three. "
                  "seqlens_k is the place of each sequence's last token.",
           .domain = kSmall,
           .outputs = {{"output"},
                       {"present_key", kOptional},
                       {"present_value", kOptional},
                       {"output_qk", kOptional}},
           .fails_on_data = true},
          GroupQueryAttention()),
      DefineOp(
          {.name = "onnx.microsoft.RotaryEmbedding",
           .inputs = {Shaped("input", "BS8"), Indexing(Shaped(Index("position_ids"), "BS"), 'M'),
                      Shaped("cos_cache", "M2"), Shaped("sin_cache", "M2")},
           .dtypes = FloatDTypes(),
           .doc = "Turns pairs of elements in each head of input, [B,S,heads*H] or "
                  "[B,heads,S,H], by the angles of its position. position_ids is [B,S], or "
                  "only the first.",
           .domain = kSmall,
           .fails_on_data = true},
          RotaryEmbedding()),
      DefineOp({.name = "onnx.microsoft.RelativePositionBias",
                .inputs = {Shaped("bias_table", "8N"),
                           Within(Shaped(Index("query_length"), ""), {1, 9, Domain::Edges::kNone}),
                           Within(Shaped(Index("key_length"), ""), {1, 9, Domain::Edges::kNone})},
                .dtypes = FloatDTypes(),
                .doc = "T5's bias [1,heads,queries,keys], by buckets of distances. bias_table has "
                       "the shape [buckets,heads], but its elements lie head by head.",
                .example = R"({"max_distance": 6})"},
               RelativePositionBias()),
  };
}

}  // namespace opserve::ops::microsoft
