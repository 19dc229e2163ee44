#include "kernels/ops/lib/norm.h"

#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/local_response.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/stash_type.h"

namespace opserve::ops::onnx {
namespace {

void VisitEpsilon(AttrVisitor& v, double& epsilon) {
  v.Optional("epsilon", epsilon, Real(), "Added to the variance.");
}

absl::Status CheckPerChannel(std::string_view name, Expr vector, int64_t channels) {
  return CheckShape(name, vector, {channels}, "one for each channel");
}

struct BatchNormalization {
  double epsilon = 1e-5, momentum = 0.9;
  bool training_mode = false;

  void Attrs(AttrVisitor& v) {
    VisitEpsilon(v, epsilon);
    v.Optional("momentum", momentum, Real(),
               "The share of the old statistics in the running ones.");
    v.Optional("training_mode", training_mode, Flag(),
               "Whether to normalise with the statistics of X.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x, Expr scale, Expr bias, Expr mean,
                              Expr variance) const {
    if (!training_mode && lowering.output_count() > 1) {
      return BadAttribute("training_mode", "must be 1 for outputs beyond Y");
    }
    RETURN_IF_ERROR(CheckRank("X", x, 1, kMaxRank));
    const bool is_vector = x.rank() == 1;  // It has one channel.
    const std::pair<std::string_view, Expr> vectors[] = {
        {"scale", scale}, {"B", bias}, {"input_mean", mean}, {"input_var", variance}};
    for (const auto& [name, vector] : vectors) {
      RETURN_IF_ERROR(CheckPerChannel(name, vector, is_vector ? 1 : x.dim(1)));
    }
    if (!training_mode)
      return Exprs{BatchNorm(x, is_vector ? 0 : 1, {scale, bias, mean, variance}, epsilon)};
    const NormalizedBatch batch =
        BatchNormTraining(is_vector ? x.AlongAxis(0, 2) : x, 1, scale, bias, epsilon);
    const auto running = [&](Expr old, Expr current) {
      const Expr wide = old.Widen();
      return (wide * momentum + current.Cast(wide.dtype()) * (1 - momentum)).Cast(old.dtype());
    };
    return Exprs{batch.y.Reshape(x.shape()), running(mean, batch.mean),
                 running(variance, batch.variance)};
  }
};

struct InstanceNormalization {
  double epsilon = 1e-5;

  void Attrs(AttrVisitor& v) { VisitEpsilon(v, epsilon); }
  absl::StatusOr<Expr> Lower(Expr x, Expr scale, Expr bias) const {
    RETURN_IF_ERROR(CheckRank("input", x, 3, kMaxRank));
    RETURN_IF_ERROR(CheckPerChannel("scale", scale, x.dim(1)));
    RETURN_IF_ERROR(CheckPerChannel("B", bias, x.dim(1)));
    return LayerNorm(x, scale.AlongAxis(1, x.rank()), bias.AlongAxis(1, x.rank()), {2, epsilon})[0];
  }
};

struct GroupNormalization {
  int64_t num_groups = 1;
  double epsilon = 1e-5;
  StashType stash;

  void Attrs(AttrVisitor& v) {
    v.Required("num_groups", num_groups, Integer{1}, "Divides the channels.");
    VisitEpsilon(v, epsilon);
    stash.Visit(v);
  }
  absl::Status Check() const { return stash.Check(); }
  absl::StatusOr<Expr> Lower(Expr x, Expr scale, Expr bias) const {
    RETURN_IF_ERROR(CheckRank("X", x, 2, kMaxRank));
    RETURN_IF_ERROR(CheckDivides("num_groups", num_groups, x.dim(1), "channels of X"));
    RETURN_IF_ERROR(CheckPerChannel("scale", scale, x.dim(1)));
    RETURN_IF_ERROR(CheckPerChannel("bias", bias, x.dim(1)));
    return GroupNorm(x, num_groups, scale, bias, epsilon, stash.is_float64());
  }
};

struct LayerNormalization {
  int64_t axis = -1;
  double epsilon = 1e-5;
  StashType stash;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The first axis to normalise over.");
    VisitEpsilon(v, epsilon);
    stash.Visit(v);
  }
  absl::Status Check() const { return stash.Check(); }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x, Expr scale,
                              std::optional<Expr> bias) const {
    ASSIGN_OR_RETURN(const int first, ResolveAxis("axis", axis, x));
    RETURN_IF_ERROR(CheckBroadcastsTo("Scale", scale, x.shape()));
    if (bias) RETURN_IF_ERROR(CheckBroadcastsTo("B", *bias, x.shape()));
    const bool with_statistics = lowering.output_count() > 1;
    Exprs results =
        LayerNorm(x, scale, bias, {first, epsilon, stash.is_float64(), with_statistics});
    for (Expr& statistic : std::span(results).subspan(1))
      statistic = statistic.Cast(*stash.dtype());
    return results;
  }
};

struct Lrn {
  int64_t size = 1;
  double alpha = 1e-4, beta = 0.75, bias = 1;

  void Attrs(AttrVisitor& v) {
    v.Required("size", size, Integer{1}, "How many channels are summed. An odd one comes after.");
    v.Optional("alpha", alpha, Real(), "Scales their mean square.");
    v.Optional("beta", beta, Real(), "The exponent.");
    v.Optional("bias", bias, Real(), "Added to the scaled mean.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("X", x, 2, kMaxRank));
    return LocalResponseNorm{(size - 1) / 2, size / 2, bias, alpha / size, beta}.Apply(x);
  }
};

struct LpNormalization {
  int64_t axis = -1, p = 2;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to normalise.");
    v.Optional("p", p, Integer{1, 2}, "The order of the norm.");
  }
  absl::StatusOr<Expr> Lower(Expr input) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, input));
    const Expr norm = PNorm(input, {along}, static_cast<double>(p));
    return (input.Widen() / WhereElse(norm, norm, INFINITY)).Cast(input.dtype());
  }
};

}  // namespace

std::vector<OpDef> NormOps() {
  return {
      DefineOp(
          {.name = "onnx.BatchNormalization",
           .inputs = {"X", Exact("scale", FloatDTypes()), Exact("B", FloatDTypes()),
                      Exact("input_mean", FloatDTypes()), Exact("input_var", FloatDTypes())},
           .dtypes = FloatDTypes(),
           .doc = "(X - input_mean) / sqrt(input_var + epsilon) * scale + B, per channel. Training "
                  "uses the mean and the biased variance of X, and gives the running ones.",
           .outputs = {{"Y"},
                       {"running_mean", Arity::kOptional},
                       {"running_var", Arity::kOptional}}},
          BatchNormalization()),
      DefineOp({"onnx.InstanceNormalization",
                {"input", "scale", "B"},
                FloatDTypes(),
                "Normalises each channel of each image, then scales and shifts it."},
               InstanceNormalization()),
      DefineOp(
          {"onnx.GroupNormalization",
           {"X", "scale", "bias"},
           FloatDTypes(),
           "Normalises each group of channels of each image, then scales and shifts each channel."},
          GroupNormalization()),
      DefineOp({.name = "onnx.LayerNormalization",
                .inputs = {"X", "Scale", Optional("B")},
                .dtypes = FloatDTypes(),
                .doc = "Normalises over the last axes, then scales and shifts.",
                .outputs = {{"Y"}, {"Mean", Arity::kOptional}, {"InvStdDev", Arity::kOptional}}},
               LayerNormalization()),
      DefineOp(
          {.name = "onnx.LRN",
           .inputs = {Shaped("X", "NC*")},
           .dtypes = FloatDTypes(),
           .doc = "X / (bias + alpha / size * the sum of the squares of nearby channels)^beta.",
           .domain = kSmall,
           .example = R"({"size": 3, "alpha": 0.5, "bias": 1.5})"},
          Lrn()),
      DefineOp({.name = "onnx.LpNormalization",
                .inputs = {Shaped("input", "N*")},
                .dtypes = FloatDTypes(),
                .doc = "input over its norm on one axis, and 0 where that is 0.",
                .domain = kSmall},
               LpNormalization()),
  };
}

}  // namespace opserve::ops::onnx
