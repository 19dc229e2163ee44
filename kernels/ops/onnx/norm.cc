#include "kernels/ops/lib/norm.h"

#include "kernels/ops/lib/conv.h"
#include "kernels/ops/onnx/define_op.h"
#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::onnx_ops {
namespace {

void VisitEpsilon(AttrVisitor& v, double& epsilon) {
  v.Optional("epsilon", epsilon, Real(), "Added to the variance.");
}

absl::Status CheckPerChannel(std::string_view name, Expr vector, int64_t channels) {
  return CheckShape(name, vector.type(), {channels}, "one for each channel");
}

Standardized StandardizeFrom(int first_axis, Expr x, DType wide, double epsilon) {
  const Dims axes = Iota(x.rank());
  return Standardize(x.lowering(), x.value(), wide, {axes.begin() + first_axis, axes.end()},
                     epsilon);
}

// The dtype that a norm's statistics are meant to have, by ONNX's number for it.
struct StashType {
  int64_t number = 1;

  void Visit(AttrVisitor& v) {
    v.Optional("stash_type", number, Integer(),
               "The dtype of the statistics: 1 is float32, 10 float16, 11 float64 and 16 bfloat16. "
               "They are computed in at least float32.");
  }
  std::optional<DType> dtype() const {
    const std::optional<DType> numbered = DTypeNumbered(number);
    return numbered && IsFloat(*numbered) ? numbered : std::nullopt;
  }
  absl::Status Check() const {
    if (dtype()) return absl::OkStatus();
    return BadAttribute("stash_type", "must be 1, 10, 11 or 16, got {}", number);
  }
  DType WideFor(Expr x) const {
    return dtype() == DType::kFloat64 ? *dtype() : AccumulatorOf(x.dtype());
  }
  Expr Widen(Expr x) const { return x.Cast(WideFor(x)); }
};

struct BatchNormalization {
  double epsilon = 1e-5, momentum = 0.9;
  bool training_mode = false;

  void Attrs(AttrVisitor& v) {
    VisitEpsilon(v, epsilon);
    v.Optional("momentum", momentum, Real(), "Matters only in training.");
    v.Optional("training_mode", training_mode, Flag(), "Must be 0.");
  }
  absl::Status Check() const {
    return training_mode ? BadAttribute("training_mode", "is not supported") : absl::OkStatus();
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr scale, Expr bias, Expr mean, Expr variance) const {
    RETURN_IF_ERROR(CheckRank("X", x.type(), 1, kMaxRank));
    const bool is_vector = x.rank() == 1;  // It has one channel.
    const std::pair<std::string_view, Expr> vectors[] = {
        {"scale", scale}, {"B", bias}, {"input_mean", mean}, {"input_var", variance}};
    for (const auto& [name, vector] : vectors) {
      RETURN_IF_ERROR(CheckPerChannel(name, vector, is_vector ? 1 : x.dim(1)));
    }
    return x.Beside(BatchNormalize(x.lowering(), x.value(), is_vector ? 0 : 1,
                                   {scale.value(), bias.value(), mean.value(), variance.value()},
                                   epsilon));
  }
};

struct InstanceNormalization {
  double epsilon = 1e-5;

  void Attrs(AttrVisitor& v) { VisitEpsilon(v, epsilon); }
  absl::StatusOr<Expr> Lower(Expr x, Expr scale, Expr bias) const {
    RETURN_IF_ERROR(CheckRank("input", x.type(), 3, kMaxRank));
    RETURN_IF_ERROR(CheckPerChannel("scale", scale, x.dim(1)));
    RETURN_IF_ERROR(CheckPerChannel("B", bias, x.dim(1)));
    const Expr normal = x.Beside(StandardizeFrom(2, x, AccumulatorOf(x.dtype()), epsilon).normal);
    const auto per_channel = [&](Expr vector) { return vector.Widen().AlongAxis(1, x.rank()); };
    return (normal * per_channel(scale) + per_channel(bias)).Cast(x.dtype());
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
    RETURN_IF_ERROR(CheckRank("X", x.type(), 2, kMaxRank));
    RETURN_IF_ERROR(CheckDivides("num_groups", num_groups, x.dim(1), "channels of X"));
    RETURN_IF_ERROR(CheckPerChannel("scale", scale, x.dim(1)));
    RETURN_IF_ERROR(CheckPerChannel("bias", bias, x.dim(1)));
    if (x.count() == 0) return x;
    Dims grouped = x.type().WithDim(1, x.dim(1) / num_groups).shape;
    grouped.insert(grouped.begin() + 1, num_groups);
    Dims channels = {num_groups, grouped[2]};
    channels.resize(x.rank(), 1);
    const Expr normal =
        x.Beside(StandardizeFrom(2, x.Reshape(grouped), stash.WideFor(x), epsilon).normal);
    const Expr y =
        normal * stash.Widen(scale).Reshape(channels) + stash.Widen(bias).Reshape(channels);
    return y.Cast(x.dtype()).Reshape(x.shape());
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
  absl::StatusOr<Exprs> Lower(Expr x, Expr scale, std::optional<Expr> bias) const {
    ASSIGN_OR_RETURN(const int first, ResolveAxis("axis", axis, x.rank()));
    RETURN_IF_ERROR(CheckBroadcastsTo("Scale", scale, x.shape()));
    if (bias) RETURN_IF_ERROR(CheckBroadcastsTo("B", *bias, x.shape()));
    const auto [normal, mean, deviation] = StandardizeFrom(first, x, stash.WideFor(x), epsilon);
    Expr y = x.Beside(normal) * stash.Widen(scale);
    if (bias) y = y + stash.Widen(*bias);
    return Exprs{y.Cast(x.dtype()), x.Beside(mean).Cast(*stash.dtype()),
                 (1 / x.Beside(deviation)).Cast(*stash.dtype())};
  }
};

}  // namespace

std::vector<OpDef> NormOps() {
  return {
      DefineOp(
          {"onnx.BatchNormalization",
           {"X", "scale: float", "B: float", "input_mean: float", "input_var: float"},
           FloatDTypes(),
           "(X - input_mean) / sqrt(input_var + epsilon) * scale + B, per channel, for inference."},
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
                .inputs = {"X", "Scale", "[B]"},
                .dtypes = FloatDTypes(),
                .doc = "Normalises over the last axes, then scales and shifts.",
                .outputs = {"Y", "[Mean]", "[InvStdDev]"}},
               LayerNormalization()),
  };
}

}  // namespace opserve::onnx_ops
