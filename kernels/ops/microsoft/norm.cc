#include "kernels/ops/lib/norm.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/microsoft/families.h"
#include "kernels/ops/onnx/quantized.h"

namespace opserve::ops::microsoft {
namespace {

using OptionalExpr = std::optional<Expr>;

void VisitEpsilon(AttrVisitor& v, double& epsilon) {
  v.Optional("epsilon", epsilon, Real{.min = 0}, "Added to the variance.");
}

absl::Status CheckPerFeature(std::string_view name, OptionalExpr vector, int64_t features) {
  if (!vector) return absl::OkStatus();
  return CheckShape(name, *vector, {features}, "one for each feature");
}

// A layer norm over the last axis of a sum that has not been rounded.
Exprs NormOfSum(Expr sum, Expr gamma, OptionalExpr beta, double epsilon, bool with_statistics) {
  return LayerNorm(sum, gamma.Widen(), beta ? std::optional(beta->Widen()) : std::nullopt,
                   {sum.rank() - 1, epsilon, false, with_statistics});
}

struct SkipNorm {
  double epsilon = 1e-12;

  void Attrs(AttrVisitor& v) { VisitEpsilon(v, epsilon); }

  static absl::StatusOr<Expr> Sum(Expr input, Expr skip, Expr gamma, OptionalExpr bias) {
    RETURN_IF_ERROR(CheckRank("input", input, 1, kMaxRank));
    RETURN_IF_ERROR(CheckBroadcastsTo("skip", skip, input.shape()));
    RETURN_IF_ERROR(CheckPerFeature("gamma", gamma, input.dim(-1)));
    RETURN_IF_ERROR(CheckPerFeature("bias", bias, input.dim(-1)));
    // In this order, both join the product that gave the input.
    return (bias ? input.Widen() + bias->Widen() : input.Widen()) + skip.Widen();
  }
};

struct SkipLayerNormalization : SkipNorm {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr input, Expr skip, Expr gamma,
                              OptionalExpr beta, OptionalExpr bias) const {
    ASSIGN_OR_RETURN(const Expr sum, Sum(input, skip, gamma, bias));
    RETURN_IF_ERROR(CheckPerFeature("beta", beta, input.dim(-1)));
    const Expr output = NormOfSum(sum, gamma, beta, epsilon, false)[0].Cast(input.dtype());
    if (lowering.output_count() <= 1) return Exprs{output};
    // Models ask for the sum and not for the statistics, which as a norm of their own are dropped.
    const Exprs norm = NormOfSum(sum, gamma, beta, epsilon, true);
    return Exprs{output, norm[1].Cast(DType::kFloat32), norm[2].Cast(DType::kFloat32),
                 sum.Cast(input.dtype())};
  }
};

struct SkipSimplifiedLayerNormalization : SkipNorm {
  absl::StatusOr<Exprs> Lower(Expr input, Expr skip, Expr gamma, OptionalExpr bias) const {
    ASSIGN_OR_RETURN(const Expr sum, Sum(input, skip, gamma, bias));
    const RmsNormalized norm = RmsNorm(sum, gamma, sum.rank() - 1, epsilon);
    const Expr inverse = norm.inverse.Cast(DType::kFloat32);
    return Exprs{norm.y.Cast(input.dtype()), Full(input.builder(), inverse.type(), 0), inverse,
                 sum.Cast(input.dtype())};
  }
};

struct SimplifiedLayerNormalization {
  int64_t axis = -1;
  double epsilon = 1e-5;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The first axis to normalise over.");
    v.Optional("epsilon", epsilon, Real{.min = 0}, "Added to the mean square.");
  }
  absl::StatusOr<Exprs> Lower(Expr x, Expr scale) const {
    ASSIGN_OR_RETURN(const int first, ResolveAxis("axis", axis, x));
    RETURN_IF_ERROR(CheckBroadcastsTo("scale", scale, x.shape()));
    const RmsNormalized norm = RmsNorm(x, scale, first, epsilon);
    return Exprs{norm.y.Cast(scale.dtype()), norm.inverse.Cast(DType::kFloat32)};
  }
};

struct EmbedLayerNormalization {
  double epsilon = 1e-12;

  void Attrs(AttrVisitor& v) { VisitEpsilon(v, epsilon); }

  static absl::StatusOr<Expr> Embed(std::string_view name, Expr table, Expr ids, int64_t features) {
    RETURN_IF_ERROR(CheckShape(name, table, {kDynamic, features}, "as wide as word_embedding"));
    ASSIGN_OR_RETURN(const Expr rows, Gather(table, ids, 0));
    return rows.Widen();
  }

  static absl::StatusOr<Expr> EmbedPositions(Expr table, OptionalExpr ids, Expr words) {
    const int64_t length = words.dim(1), features = words.dim(2);
    if (ids) {
      RETURN_IF_ERROR(CheckBroadcastsTo("position_ids", *ids, {words.dim(0), length}));
      return Embed("position_embedding", table, *ids, features);
    }
    RETURN_IF_ERROR(
        CheckShape("position_embedding", table, {kDynamic, features}, "as wide as word_embedding"));
    if (table.dim(0) >= length) return table.Slice(0, 0, length).Widen();
    return BadShape("input_ids has {} tokens, but position_embedding only {} positions", length,
                    table.dim(0));
  }

  absl::StatusOr<Exprs> Lower(Expr input_ids, OptionalExpr segment_ids, Expr word_embedding,
                              Expr position_embedding, OptionalExpr segment_embedding, Expr gamma,
                              Expr beta, OptionalExpr mask, OptionalExpr position_ids) const {
    RETURN_IF_ERROR(CheckRank("input_ids", input_ids, 2));
    RETURN_IF_ERROR(CheckRank("word_embedding", word_embedding, 2));
    const Dims tokens = input_ids.shape();
    const int64_t features = word_embedding.dim(1);
    RETURN_IF_ERROR(CheckPerFeature("gamma", gamma, features));
    RETURN_IF_ERROR(CheckPerFeature("beta", beta, features));
    RETURN_IF_ERROR(CheckSizeFits({DType::kFloat64, Joined({tokens, {features}})}));
    ASSIGN_OR_RETURN(const Expr words,
                     Embed("word_embedding", word_embedding, input_ids, features));
    ASSIGN_OR_RETURN(const Expr positions, EmbedPositions(position_embedding, position_ids, words));
    Expr sum = words + positions;
    if (segment_ids.has_value() != segment_embedding.has_value()) {
      return BadShape("segment_ids and segment_embedding must be given together");
    }
    if (segment_ids && segment_embedding) {
      RETURN_IF_ERROR(CheckShape("segment_ids", *segment_ids, tokens, "like input_ids"));
      ASSIGN_OR_RETURN(const Expr segments,
                       Embed("segment_embedding", *segment_embedding, *segment_ids, features));
      sum = sum + segments;
    }
    Expr lengths = Full(sum.builder(), {DType::kInt32, {tokens[0]}}, 0);
    if (mask) {
      RETURN_IF_ERROR(CheckShape("mask", *mask, tokens, "like input_ids"));
      lengths = Equal(*mask, 1).Cast(DType::kInt32).Reduce(prim::Reduction::kSum, {1}).Flat();
    }
    return Exprs{NormOfSum(sum, gamma, beta, epsilon, false)[0].Cast(gamma.dtype()), lengths,
                 sum.Cast(gamma.dtype())};
  }
};

struct QEmbedLayerNormalization {
  EmbedLayerNormalization embed;

  void Attrs(AttrVisitor& v) { embed.Attrs(v); }

  static absl::StatusOr<Expr> Widen(std::string_view name, Expr values, Expr scale, Expr zero) {
    ASSIGN_OR_RETURN(const Quantization by, onnx::PerTensor(name, {scale, zero}));
    return Dequantize(values, by);
  }

  absl::StatusOr<Exprs> Lower(Expr input_ids, OptionalExpr segment_ids, Expr words, Expr positions,
                              OptionalExpr segments, Expr gamma, Expr beta, OptionalExpr mask,
                              Expr word_scale, Expr position_scale, OptionalExpr segment_scale,
                              Expr gamma_scale, Expr beta_scale, Expr word_zero, Expr position_zero,
                              OptionalExpr segment_zero, Expr gamma_zero, Expr beta_zero) const {
    ASSIGN_OR_RETURN(words, Widen("word_embedding", words, word_scale, word_zero));
    ASSIGN_OR_RETURN(positions,
                     Widen("position_embedding", positions, position_scale, position_zero));
    ASSIGN_OR_RETURN(gamma, Widen("gamma", gamma, gamma_scale, gamma_zero));
    ASSIGN_OR_RETURN(beta, Widen("beta", beta, beta_scale, beta_zero));
    if (segments) {
      if (!segment_scale || !segment_zero) {
        return BadShape("segment_embedding needs its scale and its zero point");
      }
      ASSIGN_OR_RETURN(segments,
                       Widen("segment_embedding", *segments, *segment_scale, *segment_zero));
    }
    ASSIGN_OR_RETURN(const Exprs results, embed.Lower(input_ids, segment_ids, words, positions,
                                                      segments, gamma, beta, mask, std::nullopt));
    return Exprs{results[0], results[1]};
  }
};

struct GroupNorm {
  int64_t groups = 1;
  bool activation = false, channels_last = true;
  double epsilon = 1e-5;

  void Attrs(AttrVisitor& v) {
    v.Required("groups", groups, Integer{1}, "Divides the channels.");
    v.Required("activation", activation, Flag(), "Whether SiLU follows.");
    v.Optional("channels_last", channels_last, Flag(),
               "Whether X is [N,H,W,C], and not [N,C,H,W].");
    VisitEpsilon(v, epsilon);
  }
  int channel_axis() const { return channels_last ? 3 : 1; }

  absl::StatusOr<Expr> Lower(Expr x, Expr gamma, Expr beta) const {
    RETURN_IF_ERROR(CheckRank("X", x, 4));
    const Expr image = x.Widen().MoveAxis(channel_axis(), 1);
    RETURN_IF_ERROR(CheckDivides("groups", groups, image.dim(1), "channels of X"));
    RETURN_IF_ERROR(CheckShape("gamma", gamma, {image.dim(1)}, "one for each channel"));
    RETURN_IF_ERROR(CheckShape("beta", beta, {image.dim(1)}, "one for each channel"));
    const Expr y = ops::GroupNorm(image, groups, gamma.Cast(image.dtype()),
                                  beta.Cast(image.dtype()), epsilon, /*in_float64=*/false);
    return (activation ? y * y.Apply(Opcode::kSigmoid) : y)
        .Cast(x.dtype())
        .MoveAxis(1, channel_axis());
  }
};

struct SkipGroupNorm {
  GroupNorm norm;

  void Attrs(AttrVisitor& v) { norm.Attrs(v); }
  absl::StatusOr<Exprs> Lower(Expr x, Expr gamma, Expr beta, Expr skip, OptionalExpr bias) const {
    RETURN_IF_ERROR(CheckRank("X", x, 4));
    const int axis = norm.channel_axis();
    if (skip.shape() == Dims{x.dim(0), x.dim(axis)}) {
      skip =
          skip.Reshape(TensorType{x.dtype(), {x.dim(0), 1, 1, 1}}.WithDim(axis, x.dim(axis)).shape);
    }
    RETURN_IF_ERROR(CheckRank("skip", skip, 4));
    RETURN_IF_ERROR(CheckBroadcastsTo("skip", skip, x.shape()));
    RETURN_IF_ERROR(CheckBias("bias", bias, x.dim(axis)));
    const Expr sum =
        (bias ? x.Widen() + bias->Widen().AlongAxis(axis, 4) : x.Widen()) + skip.Widen();
    ASSIGN_OR_RETURN(const Expr y, norm.Lower(sum, gamma, beta));
    return Exprs{y.Cast(x.dtype()), sum.Cast(x.dtype())};
  }
};

}  // namespace

std::vector<OpDef> NormOps() {
  constexpr Arity kOptional = Arity::kOptional;
  const std::vector<DType> floats = FloatDTypes();
  const std::vector<OutputSchema> of_skip_norms = {{"output"},
                                                   {"mean", kOptional},
                                                   {"inv_std_var", kOptional},
                                                   {"input_skip_bias_sum", kOptional}};
  const InputSchema image = Shaped("X", "N4W4"), gamma = Shaped(Exact("gamma", floats), "4"),
                    beta = Shaped(Exact("beta", floats), "4");
  constexpr std::string_view kGroups = R"({"groups": 2, "epsilon": 0.1})";
  constexpr std::string_view kEpsilon = R"({"epsilon": 0.1})";
  return {
      DefineOp({.name = "onnx.microsoft.SkipLayerNormalization",
                .inputs = {Shaped("input", "*H"), Shaped("skip", "*H"), Shaped("gamma", "H"),
                           Optional(Shaped("beta", "H")), Optional(Shaped("bias", "H"))},
                .dtypes = floats,
                .doc = "The layer norm of input + skip + bias, over the last axis.",
                .domain = kSmall,
                .outputs = of_skip_norms,
                .example = kEpsilon},
               SkipLayerNormalization()),
      DefineOp({.name = "onnx.microsoft.SkipSimplifiedLayerNormalization",
                .inputs = {Shaped("input", "*H"), Shaped("skip", "*H"), Shaped("gamma", "H"),
                           Optional(Shaped("bias", "H"))},
                .dtypes = floats,
                .doc = "The RMS norm of input + skip + bias, over the last axis. mean is 0.",
                .domain = kSmall,
                .outputs = of_skip_norms,
                .example = kEpsilon},
               SkipSimplifiedLayerNormalization()),
      DefineOp({.name = "onnx.microsoft.SimplifiedLayerNormalization",
                .inputs = {Shaped("X", "*H"), Shaped({"scale", Role::kMixed, floats}, "H")},
                .dtypes = floats,
                .doc = "X / sqrt(mean(X^2) + epsilon) * scale over the last axes, in the dtype of "
                       "scale.",
                .domain = kSmall,
                .outputs = {{"Y"}, {"inv_std_var", kOptional}},
                .example = kEpsilon},
               SimplifiedLayerNormalization()),
      DefineOp({.name = "onnx.microsoft.EmbedLayerNormalization",
                .inputs = {Index("input_ids"), Optional(Index("segment_ids")), "word_embedding",
                           "position_embedding", Optional("segment_embedding"), "gamma", "beta",
                           Optional(Index("mask")), Optional(Index("position_ids"))},
                .dtypes = floats,
                .doc = "The layer norm of the sum of each token's embeddings. mask_index counts "
                       "the ones in each row of mask.",
                .domain = kSmall,
                .outputs = {{"output"}, {"mask_index", kOptional}, {"embedding_sum", kOptional}},
                .fails_on_data = true,
                .example = kEpsilon},
               EmbedLayerNormalization()),
      DefineOp(
          {.name = "onnx.microsoft.QEmbedLayerNormalization",
           .inputs = {Index("input_ids"), Optional(Index("segment_ids")), "word_embedding",
                      "position_embedding", Optional("segment_embedding"), "gamma", "beta",
                      Optional(Index("mask")), onnx::Scale("word_embedding_scale"),
                      onnx::Scale("position_embedding_scale"),
                      Optional(onnx::Scale("segment_embedding_scale")), onnx::Scale("gamma_scale"),
                      onnx::Scale("beta_scale"), "word_embedding_zero_point",
                      "position_embedding_zero_point", Optional("segment_embedding_zero_point"),
                      "gamma_zero_point", "beta_zero_point"},
           .dtypes = ByteDTypes(),
           .doc = "onnx.microsoft.EmbedLayerNormalization of quantised tables, gamma and beta.",
           .outputs = {{"output"}, {"mask_index", kOptional}},
           .fails_on_data = true,
           .example = kEpsilon},
          QEmbedLayerNormalization()),
      DefineOp({.name = "onnx.microsoft.GroupNorm",
                .inputs = {image, gamma, beta},
                .dtypes = floats,
                .doc = "Normalises each group of channels of each image, then scales and shifts "
                       "each channel.",
                .domain = kSmall,
                .example = kGroups},
               GroupNorm()),
      DefineOp({.name = "onnx.microsoft.SkipGroupNorm",
                .inputs = {image, gamma, beta, Shaped("skip", "N4"), Optional(Shaped("bias", "4"))},
                .dtypes = floats,
                .doc = "The onnx.microsoft.GroupNorm of S = X + skip + bias. skip is [N,C], or "
                       "broadcasts to X.",
                .domain = kSmall,
                .outputs = {{"Y"}, {"S", kOptional}},
                .example = kGroups},
               SkipGroupNorm()),
  };
}

}  // namespace opserve::ops::microsoft
