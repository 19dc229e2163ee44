#include "kernels/ops/lib/norm.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/local_response.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/norm_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

void VisitMomentum(AttrVisitor& v, double& momentum) {
  v.Optional("momentum", momentum, Real{0, 1},
             "The share of the new statistics in the moving ones.");
}

struct BatchNorm : BatchNormAttrs {
  static constexpr bool kTakesDynamicSizes = true;

  double momentum = 0.1;

  void Attrs(AttrVisitor& v) {
    BatchNormAttrs::Attrs(v);
    VisitMomentum(v, momentum);
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x, Expr gamma, Expr beta, Expr mean,
                              Expr variance) const {
    RETURN_IF_ERROR(CheckVectors(
        x, {{"gamma", gamma}, {"beta", beta}, {"mean", mean}, {"variance", variance}}));
    const int axis = format.ChannelAxis(x);
    // With only types, the vectors may still disagree with each other.
    if (lowering.types_only() || !is_training) {
      const Expr y = lowering.types_only()
                         ? x
                         : ops::BatchNorm(x, axis, {gamma, beta, mean, variance}, epsilon);
      return Exprs{y, mean, variance, mean, variance, mean, variance};
    }
    const NormalizedBatch batch = BatchNormTraining(x, axis, gamma, beta, epsilon);
    if (lowering.output_count() < 2) return Exprs{batch.y};
    const Expr own_mean = batch.mean.Cast(mean.dtype()),
               own_variance = batch.variance.Cast(variance.dtype());
    return Exprs{batch.y,
                 own_mean,
                 own_variance,
                 own_mean,
                 own_variance,
                 Moved(mean, batch.mean, momentum),
                 Moved(variance, Unbiased(batch.variance, x), momentum)};
  }
};

struct InstanceNorm {
  double epsilon = 1e-5, momentum = 0.1;

  void Attrs(AttrVisitor& v) {
    v.Optional("epsilon", epsilon, Real{0, 1}, "Added to the variance.");
    VisitMomentum(v, momentum);
  }
  absl::StatusOr<Exprs> Lower(Expr x, Expr gamma, Expr beta, Expr mean, Expr variance) const {
    RETURN_IF_ERROR(CheckInstances(
        x, {{"gamma", gamma}, {"beta", beta}, {"mean", mean}, {"variance", variance}}));
    const NormalizedBatch each =
        BatchNormTraining(AsOneImage(x), 1, ForEachImage(gamma, x), ForEachImage(beta, x), epsilon);
    const auto over_images = [&](Expr all) {
      return Mean(all.Reshape({x.dim(0), x.dim(1)}), {0}).Flat();
    };
    return Exprs{each.y.Reshape(x.shape()), each.mean,
                 1 / (each.variance + epsilon).Apply(Opcode::kSqrt),
                 Moved(mean, over_images(each.mean), momentum),
                 Moved(variance, over_images(Unbiased(each.variance, x)), momentum)};
  }
};

struct GroupNorm {
  int64_t num_groups = 1;
  double epsilon = 1e-5;

  void Attrs(AttrVisitor& v) {
    v.Required("num_groups", num_groups, Integer{1}, "Divides the channels.");
    v.Optional("epsilon", epsilon, Real{.min = 0}, "Added to the variance.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr gamma, Expr beta) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, kMaxRank));
    RETURN_IF_ERROR(CheckDivides("num_groups", num_groups, x.dim(1), "channels of x"));
    RETURN_IF_ERROR(CheckShape("gamma", gamma, {x.dim(1)}, "the channels of x"));
    RETURN_IF_ERROR(CheckShape("beta", beta, {x.dim(1)}, "the channels of x"));
    return ops::GroupNorm(x, num_groups, gamma, beta, epsilon, /*in_float64=*/false);
  }
};

struct LayerNorm {
  static constexpr bool kTakesDynamicSizes = true;

  LayerNormAttrs attrs;

  void Attrs(AttrVisitor& v) { attrs.Visit(v); }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x, Expr gamma, Expr beta) const {
    RETURN_IF_ERROR(attrs.CheckParameters(x, {{"gamma", gamma}, {"beta", beta}}));
    const Dims axes = attrs.NormAxes(x);
    if (lowering.types_only()) {  // gamma and beta may still disagree.
      const Expr statistic = Mean(x.Widen(), axes);
      return Exprs{x, statistic, statistic};
    }
    const bool with_statistics = lowering.output_count() > 1;
    Exprs results = ops::LayerNorm(
        x, gamma, beta, {static_cast<int>(axes[0]), attrs.epsilon, false, with_statistics});
    if (with_statistics) {
      const Expr centred = x.Widen() - results[1];
      results[2] = Mean(centred * centred, axes);
    }
    return results;
  }
};

struct Lrn {
  int64_t depth_radius = 5;
  double bias = 1, alpha = 1, beta = 0.5;
  std::string norm_region = "ACROSS_CHANNELS";

  void Attrs(AttrVisitor& v) {
    v.Optional("depth_radius", depth_radius, Integer{0},
               "The channels on each side that are summed.");
    v.Optional("bias", bias, Real(), "Added to the scaled sum.");
    v.Optional("alpha", alpha, Real(), "Scales the sum.");
    v.Optional("beta", beta, Real(), "The exponent.");
    v.Optional("norm_region", norm_region, OneOf{{"ACROSS_CHANNELS"}}, "The only one.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckImage("x", x, 2));
    return LocalResponseNorm{depth_radius, depth_radius, bias, alpha, beta}.Apply(x);
  }
};

struct LrnGrad : Lrn {
  absl::StatusOr<Expr> Lower(Expr grads, Expr x, Expr y) const {
    RETURN_IF_ERROR(CheckShape("y", y, x.shape(), "that of x"));
    return Pullback([&](Expr at) { return Lrn::Lower(at); }, x, "grads", grads);
  }
};

// MindSpore's Softmax takes a list of axes, of which its CPU kernel runs only a single one.
struct OneAxis {
  AttrType Type() const { return OrAlso(Integer().Type(), "a list of one"); }
  std::optional<int64_t> Parse(const Attr& attr) const {
    const std::optional<Dims> axes = Integers{.count = 1, .or_one = true}.Parse(attr);
    return axes ? std::optional(axes->front()) : std::nullopt;
  }
};

struct Softmax {
  static constexpr bool kTakesDynamicSizes = true;

  int64_t axis = -1;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, OneAxis(), "The axis that sums to 1."); }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    return ops::Softmax(x, along);
  }
};

}  // namespace

std::vector<OpDef> NormOps() {
  using enum Arity;
  const auto vector = [](std::string_view name) { return Shaped(Mixed(name), "C"); };
  const InputSchema image = Shaped("x", "NCHW");
  const OutputSchema new_mean{"new_mean", kOptional, "mean", true},
      new_variance{"new_variance", kOptional, "variance", true};
  return {
      DefineOp(
          {.name = "BatchNorm",
           .inputs = {"x", Mixed("gamma"), Mixed("beta"), Mixed("mean"), Mixed("variance")},
           .dtypes = FloatDTypes(),
           .doc = "(x - mean) / sqrt(variance + epsilon) * gamma + beta, per channel. The four "
                  "vectors may be float32 whatever x is. Training uses the batch's mean and "
                  "biased variance, and moves the given ones toward its mean and unbiased "
                  "variance. The reserves repeat the statistics that were used.",
           .outputs = {{"y"},
                       {"batch_mean", kOptional},
                       {"batch_variance", kOptional},
                       {"reserve_space_1", kOptional},
                       {"reserve_space_2", kOptional},
                       new_mean,
                       new_variance},
           .constructor = {"is_training", "epsilon", "momentum", "data_format"}},
          BatchNorm()),
      DefineOp({.name = "InstanceNorm",
                .inputs = {Shaped("x", "NC34"), vector("gamma"), vector("beta"), vector("mean"),
                           vector("variance")},
                .dtypes = FloatDTypes(),
                .doc = "Normalises each channel of each image, then scales and shifts it. "
                       "save_variance is 1 / sqrt(variance + epsilon), as in cuDNN.",
                .domain = kSmall,
                .outputs = {{"y"},
                            {"save_mean", kOptional},
                            {"save_variance", kOptional},
                            new_mean,
                            new_variance}},
               InstanceNorm()),
      DefineOp({.name = "GroupNorm",
                .inputs = {Shaped("x", "N4H3"), Shaped("gamma", "4"), Shaped("beta", "4")},
                .dtypes = FloatDTypes(),
                .doc = "Normalises each group of channels of each image, then scales and shifts "
                       "each channel.",
                .domain = kSmall,
                .example = R"({"num_groups": 2})"},
               GroupNorm()),
      DefineOp({.name = "LayerNorm",
                .inputs = {"x", "gamma", "beta"},
                .dtypes = FloatDTypes(),
                .doc = "Normalises over the last axes with their mean and biased variance, then "
                       "scales and shifts. The statistics are at least float32.",
                .outputs = {{"y"}, {"mean", kOptional}, {"variance", kOptional}}},
               LayerNorm()),
      DefineOp(
          {"LRN",
           {image},
           FloatDTypes(),
           "x / (bias + alpha * the sum of the squares of nearby channels)^beta, for [N,C,H,W].",
           Family::kOther,
           kSmall},
          Lrn()),
      DefineOp({"LRNGrad",
                {Shaped("grads", "NCHW"), image, Shaped("y", "NCHW")},
                FloatDTypes(),
                "The gradient of LRN.",
                Family::kOther,
                kSmall},
               LrnGrad()),
      DefineOp({"Softmax",
                {"x"},
                FloatDTypes(),
                "exp(x) over its sum along one axis.",
                Family::kSoftmax,
                kTerms},
               Softmax()),
  };
}

}  // namespace opserve::ops::mindspore
