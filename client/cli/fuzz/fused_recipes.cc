// Calls of ONNX Runtime's fused ops, whose optional inputs and attributes depend on each other.

#include "client/cli/fuzz/recipes.h"

namespace opserve::fuzz {
namespace {

// Larger scores would make the softmax magnify their rounding.
constexpr Range kModest{-1, 1};

void DataOrNothing(Draft& d, bool is_given, const Dims& shape) {
  is_given ? d.Data(shape, kModest) : d.LeaveOut();
}

void MaybeData(Draft& d, std::string_view name, const Dims& shape) {
  DataOrNothing(d, d.Chance(name), shape);
}

void Integers(Draft& d, const Dims& shape, int64_t low, int64_t high) {
  d.Random({DType::kInt32, shape}, {1.0 * low, 1.0 * high});
}

struct AttentionSizes {
  explicit AttentionSizes(Draft& d)
      : batch(d.Size("batch", 3)),
        queries(d.Size("queries", 12)),
        heads(d.Size("heads", 4)),
        head(2 * d.Size("pairs", 10)),
        past(d.Chance("past") ? d.Size("past length", 12) : 0) {
    d.Set("num_heads", heads);
    d.Chance("scale") ? d.Set("scale", 0.25) : d.KeepDefault("scale");
    d.SetMagnitude(16);
    d.FollowResult();
  }

  int64_t batch, queries, heads, head, past;
};

void MaybeMask(Draft& d, const AttentionSizes& s, int64_t keys) {
  // A row with only hidden keys would round its scores to the precision of this value.
  d.Set("mask_filter_value", -8.0);
  switch (d.Between("mask", 0, 4)) {
    case 0: return d.LeaveOut();
    case 1: return Integers(d, {s.batch}, 0, keys);
    case 2: return Integers(d, {2 * s.batch}, 0, keys);
    case 3: return Integers(d, {s.batch, keys}, 0, 1);
    default: return Integers(d, {s.batch, s.queries, keys}, 0, 1);
  }
}

void MaybeAttentionBias(Draft& d, const AttentionSizes& s, int64_t keys) {
  MaybeData(
      d, "attention bias",
      {d.Among("bias batch", {1, s.batch}), d.Among("bias heads", {1, s.heads}), s.queries, keys});
}

void Attention(Draft& d) {
  const AttentionSizes s(d);
  const int64_t features = d.Size("features", 8), columns = 3 * s.heads * s.head;
  d.Data({s.batch, s.queries, features}, kModest);
  d.Data({features, columns}, kModest);
  MaybeData(d, "bias", {columns});
  MaybeMask(d, s, s.past + s.queries);
  DataOrNothing(d, s.past > 0, {2, s.batch, s.heads, s.past, s.head});
  MaybeAttentionBias(d, s, s.past + s.queries);
  d.SetOutputCount(d.Between("outputs", 1, 2));
}

void MultiHeadAttention(Draft& d) {
  const AttentionSizes s(d);
  const int64_t packed = d.Among("packed", {1, 1, 2, 3}), features = s.heads * s.head;
  const int64_t recent = packed == 3 ? s.queries : d.Size("keys", 12);
  const Dims as_packed = {s.batch, recent, s.heads, packed, s.head};
  const Dims plain = d.Chance("as heads") ? Dims{s.batch, s.heads, recent, s.head}
                                          : Dims{s.batch, recent, features};
  d.Data(packed == 3 ? as_packed : Dims{s.batch, s.queries, features}, kModest);
  DataOrNothing(d, packed < 3, packed == 2 ? as_packed : plain);
  DataOrNothing(d, packed == 1, plain);
  MaybeData(d, "bias", {3 * features});
  MaybeMask(d, s, s.past + recent);
  MaybeAttentionBias(d, s, s.past + recent);
  for (int i = 0; i < 2; ++i) DataOrNothing(d, s.past > 0, {s.batch, s.heads, s.past, s.head});
  d.SetOutputCount(d.Between("outputs", 1, 3));
}

void GroupQueryAttention(Draft& d) {
  const AttentionSizes s(d);
  const int64_t shared = d.Chance("one key") ? 1 : s.heads;
  const int64_t total = s.queries + s.past - d.Between("spare", 0, s.past);
  d.Set("kv_num_heads", shared);
  if (d.Chance("window")) d.Set("local_window_size", d.Size("local_window_size", total));
  if (d.Chance("smooth", 0.2)) d.Set("smooth_softmax", 1);
  const bool is_packed = d.Chance("packed"), turns = d.Flag("do_rotary");
  d.Data({s.batch, s.queries, (s.heads + (is_packed ? 2 * shared : 0)) * s.head}, kModest);
  for (int i = 0; i < 2; ++i) DataOrNothing(d, !is_packed, {s.batch, s.queries, shared * s.head});
  for (int i = 0; i < 2; ++i) d.Data({s.batch, shared, s.past, s.head}, kModest);
  Integers(d, {s.batch}, s.queries - 1, total - 1);
  d.Index(total);
  const Dims cache = {total, d.Size("turned pairs", s.head / 2)};
  for (int i = 0; i < 2; ++i) DataOrNothing(d, turns, cache);
  d.LeaveOut();
  MaybeAttentionBias(d, s, total);
  MaybeData(d, "sink", {s.heads});
  d.SetOutputCount(3);
}

// The inputs that both forms of EmbedLayerNormalization start with. It gives the tokens' shape.
Dims Embeddings(Draft& d, bool has_segments) {
  const Dims tokens = {d.Size("batch", 3), d.Size("length", 12)};
  const int64_t words = d.Size("words", 20), features = d.Size("features", 40);
  Integers(d, tokens, 0, words - 1);
  has_segments ? Integers(d, tokens, 0, 1) : d.LeaveOut();
  d.Data({words, features});
  d.Data({tokens[1] + 1, features});
  DataOrNothing(d, has_segments, {2, features});
  d.Data({features});
  d.Data({features});
  d.Chance("mask") ? Integers(d, tokens, 0, 1) : d.LeaveOut();
  d.SetMagnitude(16);
  return tokens;
}

void EmbedLayerNorm(Draft& d) {
  const Dims tokens = Embeddings(d, d.Chance("segments"));
  if (d.Chance("positions")) Integers(d, tokens, 0, tokens[1]);
  d.SetOutputCount(d.Between("outputs", 1, 3));
}

void QuantizedEmbedLayerNorm(Draft& d) {
  constexpr int kTensors = 5, kSegments = 2;
  const bool has_segments = d.Chance("segments");
  Embeddings(d, has_segments);
  for (int i = 0; i < kTensors; ++i) {
    has_segments || i != kSegments ? d.Random({DType::kFloat32, {}}, {0.005, 0.01}) : d.LeaveOut();
  }
  for (int i = 0; i < kTensors; ++i) DataOrNothing(d, has_segments || i != kSegments, {});
  d.SetOutputCount(d.Between("outputs", 1, 2));
}

void FusedConv(Draft& d) {
  const int64_t batch = d.Size("batch", 2), in = d.Size("in", 20), out = d.Size("out", 20);
  const int64_t side = d.Size("side", 12);
  d.Data({batch, in, side + 2, side + 2}, kModest);
  d.Data({out, in, 3, 3}, kModest);
  MaybeData(d, "bias", {out});
  MaybeData(d, "sum", {batch, out, side, side});
  const auto activation =
      d.Among<std::string>("activation", {"Relu", "Tanh", "Sigmoid", "Clip", "HardSigmoid"});
  d.Set("activation", activation);
  if (activation == "Clip" || activation == "HardSigmoid") {
    d.Set("activation_params", std::vector{0.25, 0.5});
  }
  d.KeepDefault("auto_pad");
  d.SetMagnitude(SumMagnitude(9 * in));
}

void FusedGemm(Draft& d) {
  const int64_t m = d.Size("m", 40), n = d.Size("n", 40), k = d.Size("k", 80);
  d.Data(d.Flag("transA") ? Dims{k, m} : Dims{m, k}, kModest);
  d.Data(d.Flag("transB") ? Dims{n, k} : Dims{k, n}, kModest);
  MaybeData(d, "C", d.Broadcasting({m, n}));
  d.Set("activation",
        d.Among<std::string>("activation", {"Relu", "Tanh", "Elu", "LeakyRelu", "Selu",
                                            "HardSigmoid", "Softplus", "Softsign"}));
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    d.Set(name, 0.5);
  }
  d.SetMagnitude(ProductMagnitude(k));
}

}  // namespace

std::vector<RecipeEntry> FusedRecipes() {
  return {
      {"onnx.microsoft.Attention", Attention},
      {"onnx.microsoft.MultiHeadAttention", MultiHeadAttention},
      {"onnx.microsoft.GroupQueryAttention", GroupQueryAttention},
      {"onnx.microsoft.EmbedLayerNormalization", EmbedLayerNorm},
      {"onnx.microsoft.QEmbedLayerNormalization", QuantizedEmbedLayerNorm},
      {"onnx.microsoft.FusedConv", FusedConv},
      {"onnx.microsoft.FusedGemm", FusedGemm},
  };
}

}  // namespace opserve::fuzz
