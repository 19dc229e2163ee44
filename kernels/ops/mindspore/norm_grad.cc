// The gradient ops of the batch and layer norms, which are given the forward op's statistics.

#include <array>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/lib/norm.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/norm_attrs.h"

namespace opserve::ops::mindspore {
namespace {

// Adds to `dx` what reaches x through its mean and biased variance, which broadcast to it.
Expr ThroughMoments(Expr dx, Expr x, Expr mean, Expr of_mean, Expr of_variance) {
  const int64_t count = x.count() / std::max<int64_t>(mean.count(), 1);
  return dx + (of_mean + 2 * of_variance * (x - mean)) / count;
}

// The inputs in the accumulator's dtype of the first.
Exprs Widened(std::initializer_list<Expr> inputs) {
  Exprs wide;
  for (const Expr input : inputs)
    wide.push_back(input.Cast(AccumulatorOf(inputs.begin()->dtype())));
  return wide;
}

struct BatchNormGrad : BatchNormAttrs {
  // Of x, the scale and the bias.
  Exprs Gradients(Expr dy, Expr x, Expr scale, Expr mean, Expr variance) const {
    const int axis = format.ChannelAxis(x);
    const BatchNormGradients training =
        BatchNormBackward(dy, x, axis, scale, mean, variance, epsilon);
    if (is_training) return {training.x, training.scale, training.bias};
    const Exprs wide = Widened({dy, scale, variance});
    const Expr factor = wide[1] / (wide[2] + epsilon).Apply(Opcode::kSqrt);
    return {(wide[0] * factor.AlongAxis(axis, x.rank())).Cast(x.dtype()), training.scale,
            training.bias};
  }

  absl::StatusOr<Exprs> Lower(Expr dy, Expr x, Expr scale, Expr mean, Expr variance,
                              std::optional<Expr>) const {
    RETURN_IF_ERROR(CheckVectors(x, {{"scale", scale}, {"mean", mean}, {"variance", variance}}));
    RETURN_IF_ERROR(CheckShape("dy", dy, x.shape(), "that of x"));
    const Exprs all = Gradients(dy, x, scale, mean, variance);
    return Exprs{all[0], all[1].Cast(scale.dtype()), all[2].Cast(scale.dtype())};
  }
};

struct BatchNormGradGrad : BatchNormGrad {
  absl::StatusOr<Exprs> Lower(Expr x, Expr dy, Expr scale, Expr mean, Expr variance, Expr of_dx,
                              Expr of_dscale, Expr of_dbias) const {
    RETURN_IF_ERROR(CheckVectors(x, {{"scale", scale},
                                     {"mean", mean},
                                     {"variance", variance},
                                     {"dout_dscale", of_dscale},
                                     {"dout_dbias", of_dbias}}));
    RETURN_IF_ERROR(CheckShape("dy", dy, x.shape(), "that of x"));
    RETURN_IF_ERROR(CheckShape("dout_dx", of_dx, x.shape(), "that of x"));
    const Exprs wide = Widened({x, dy, scale, mean, variance});
    const auto gradients = [&](std::span<const Expr> at) {
      return Gradients(at[1], at[0], at[2], at[3], at[4]);
    };
    ASSIGN_OR_RETURN(const Exprs of, Vjp(gradients, wide, std::array{of_dx, of_dscale, of_dbias}));
    const auto along = [&](Expr vector) {
      return vector.AlongAxis(format.ChannelAxis(x), x.rank());
    };
    const Expr dx = is_training
                        ? ThroughMoments(of[0], wide[0], along(wide[3]), along(of[3]), along(of[4]))
                        : of[0];
    return Exprs{dx.Cast(x.dtype()), of[1].Cast(x.dtype()), of[2].Cast(scale.dtype())};
  }
};

struct InstanceNormGrad {
  double epsilon = 0, momentum = 0.1;

  void Attrs(AttrVisitor& v) {
    v.Optional("epsilon", epsilon, Real{0, 1}, "The forward op's, which save_variance includes.");
    v.Optional("momentum", momentum, Real{0, 1}, "The forward op's, which has no gradient.");
  }
  absl::StatusOr<Exprs> Lower(Expr dy, Expr x, Expr gamma, Expr mean, Expr inverse) const {
    RETURN_IF_ERROR(CheckInstances(x, {{"gamma", gamma}}));
    RETURN_IF_ERROR(CheckShape("dy", dy, x.shape(), "that of x"));
    const Dims each = {x.dim(0) * x.dim(1)};
    RETURN_IF_ERROR(CheckShape("save_mean", mean, each, "one for each image and channel"));
    RETURN_IF_ERROR(CheckShape("save_variance", inverse, each, "one for each image and channel"));
    const Expr variance = 1 / (inverse.Widen() * inverse.Widen());
    const BatchNormGradients of = BatchNormBackward(AsOneImage(dy), AsOneImage(x), 1,
                                                    ForEachImage(gamma, x), mean, variance, 0);
    const auto over_images = [&](Expr all) {
      return Sum(all.Reshape({x.dim(0), x.dim(1)}), {0}).Flat().Cast(gamma.dtype());
    };
    return Exprs{of.x.Reshape(x.shape()), over_images(of.scale), over_images(of.bias)};
  }
};

struct LayerNormGrad {
  LayerNormAttrs attrs{.epsilon = 1e-12};

  void Attrs(AttrVisitor& v) { attrs.Visit(v); }

  absl::Status CheckInputs(Expr x, Expr dy, Expr variance, Expr mean, Expr gamma) const {
    RETURN_IF_ERROR(attrs.CheckParameters(x, {{"gamma", gamma}}));
    RETURN_IF_ERROR(CheckShape("dy", dy, x.shape(), "that of x"));
    Dims shape = x.shape();
    for (const int64_t axis : attrs.NormAxes(x)) shape[axis] = 1;
    RETURN_IF_ERROR(
        CheckShape("variance", variance, shape, "that of x with size 1 on the normalised axes"));
    return CheckShape("mean", mean, shape, "that of variance");
  }

  // Of x, gamma and beta, from this op's inputs in one dtype.
  Exprs Gradients(std::span<const Expr> inputs) const {
    const Expr x = inputs[0], dy = inputs[1], variance = inputs[2], mean = inputs[3],
               gamma = inputs[4];
    const Dims axes = attrs.NormAxes(x), leading = Iota(x.rank() - gamma.rank());
    const Expr deviation = (variance + attrs.epsilon).Apply(Opcode::kSqrt);
    const Expr normal = (x - mean) / deviation, scaled = dy * gamma;
    return {(scaled - Mean(scaled, axes) - normal * Mean(scaled * normal, axes)) / deviation,
            Sum(dy * normal, leading).Reshape(gamma.shape()),
            Sum(dy, leading).Reshape(gamma.shape())};
  }

  absl::StatusOr<Exprs> Lower(Expr x, Expr dy, Expr variance, Expr mean, Expr gamma) const {
    RETURN_IF_ERROR(CheckInputs(x, dy, variance, mean, gamma));
    const Exprs of = Gradients(Widened({x, dy, variance, mean, gamma}));
    return Exprs{of[0].Cast(x.dtype()), of[1].Cast(x.dtype()), of[2].Cast(x.dtype())};
  }
};

struct LayerNormGradGrad : LayerNormGrad {
  absl::StatusOr<Exprs> Lower(Expr x, Expr dy, Expr variance, Expr mean, Expr gamma, Expr of_dx,
                              Expr of_dgamma, Expr of_dbeta) const {
    RETURN_IF_ERROR(CheckInputs(x, dy, variance, mean, gamma));
    RETURN_IF_ERROR(CheckShape("d_dx", of_dx, x.shape(), "that of x"));
    RETURN_IF_ERROR(attrs.CheckParameters(x, {{"d_dg", of_dgamma}, {"d_db", of_dbeta}}));
    const Exprs wide = Widened({x, dy, variance, mean, gamma});
    const auto gradients = [&](std::span<const Expr> at) { return Gradients(at); };
    ASSIGN_OR_RETURN(const Exprs of, Vjp(gradients, wide, std::array{of_dx, of_dgamma, of_dbeta}));
    return Exprs{ThroughMoments(of[0], wide[0], wide[3], of[3], of[2]).Cast(x.dtype()),
                 of[1].Cast(x.dtype()), of[4].Cast(x.dtype())};
  }
};

OpSchema Schema(std::string_view name, std::vector<InputSchema> inputs,
                std::vector<OutputSchema> outputs, std::string_view doc) {
  return {name, std::move(inputs), FloatDTypes(), doc, Family::kOther, kSmall, std::move(outputs)};
}

}  // namespace

std::vector<OpDef> NormGradOps() {
  const auto vector = [](std::string_view name, std::string_view axes = "C") {
    return Shaped({name, Role::kMixed, FloatDTypes()}, axes);
  };
  const InputSchema x = Shaped("x", "NCHW"), dy = Shaped("dy", "NCHW");
  const InputSchema variance = Within(vector("variance"), kPositive);
  const std::vector<InputSchema> of_layer = {Shaped("x", "NC"), Shaped("dy", "NC"),
                                             Within(vector("variance", "N1"), kPositive),
                                             vector("mean", "N1"), Shaped("gamma", "C")};
  std::vector<InputSchema> of_layer_grad = of_layer;
  of_layer_grad.insert(of_layer_grad.end(),
                       {Shaped("d_dx", "NC"), Shaped("d_dg", "C"), Shaped("d_db", "C")});
  return {
      DefineOp(
          Schema("BatchNormGrad",
                 {dy, x, vector("scale"), vector("mean"), variance, Optional(vector("reserve"))},
                 {{"dx"}, {"dscale"}, {"dbias"}},
                 "The gradients of BatchNorm, from the mean and the variance that it used. "
                 "reserve is not read."),
          BatchNormGrad()),
      DefineOp(
          Schema(
              "BatchNormGradGrad",
              {x, dy, vector("scale"), vector("mean"), variance, Shaped("dout_dx", "NCHW"),
               vector("dout_dscale"), vector("dout_dbias")},
              {{"dx"}, {"ddy"}, {"dscale"}},
              "The gradients of BatchNormGrad. In training, the statistics count as those of x."),
          BatchNormGradGrad()),
      DefineOp(Schema("InstanceNormGrad",
                      {Shaped("dy", "23HW"), Shaped("x", "23HW"), vector("gamma", "3"),
                       vector("save_mean", "6"), Within(vector("save_variance", "6"), kPositive)},
                      {{"dx"}, {"dgamma"}, {"dbeta"}},
                      "The gradients of InstanceNorm, from its further results."),
               InstanceNormGrad()),
      DefineOp(Schema("LayerNormGrad", of_layer, {{"dx"}, {"dgamma"}, {"dbeta"}},
                      "The gradients of LayerNorm, from its further results."),
               LayerNormGrad()),
      DefineOp(Schema("LayerNormGradGrad", of_layer_grad, {{"sopd_x"}, {"sopd_dy"}, {"sopd_gamma"}},
                      "The gradients of LayerNormGrad. The statistics count as those of x."),
               LayerNormGradGrad()),
  };
}

}  // namespace opserve::ops::mindspore
