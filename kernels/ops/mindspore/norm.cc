#include "kernels/ops/lib/norm.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve {
namespace {

using enum Opcode;
using prim::Reduction;

// These ops take several steps, and round once: at the end.
Value Widen(Builder& b, Value x) { return b.Cast(x, AccumulatorOf(b.type(x).dtype)); }

struct BatchNorm {
  double epsilon = 1e-5;
  std::string data_format = "NCHW";

  void Attrs(AttrVisitor& v) {
    v.Optional("epsilon", epsilon, Fraction(), "Added to the variance.");
    v.Optional("data_format", data_format, OneOf{{"NCHW", "NHWC"}},
               "The channels are axis 1, or with NHWC the last.");
  }
  int ChannelAxis(int rank) const { return data_format == "NHWC" ? rank - 1 : 1; }

  absl::StatusOr<TensorType> Infer(const TensorType& x, const TensorType& gamma,
                                   const TensorType& beta, const TensorType& mean,
                                   const TensorType& variance) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, 5));
    const std::pair<std::string_view, const TensorType&> vectors[] = {
        {"gamma", gamma}, {"beta", beta}, {"mean", mean}, {"variance", variance}};
    for (const auto& [name, type] : vectors) {
      if (type.dtype != x.dtype && type.dtype != DType::kFloat32) {
        return Error(Reason::kDtypeMismatch, "{} must have the dtype of x, {}, or float32, got {}",
                     name, x.dtype, type.dtype);
      }
      RETURN_IF_ERROR(CheckShape(name, type, {x.dim(ChannelAxis(x.rank()))}, "the channels of x"));
    }
    return x;
  }
  Value Lower(Builder& b, Value x, Value gamma, Value beta, Value mean, Value variance) const {
    return BatchNormalize(b, x, ChannelAxis(b.type(x).rank()), {gamma, beta, mean, variance},
                          epsilon);
  }
};

struct LayerNorm {
  int64_t begin_norm_axis = 1, begin_params_axis = 1;
  double epsilon = 1e-7;

  void Attrs(AttrVisitor& v) {
    v.Optional("begin_norm_axis", begin_norm_axis, Integer(), "The first axis to normalise over.");
    v.Optional("begin_params_axis", begin_params_axis, Integer(),
               "gamma and beta have the shape of x from this axis on.");
    v.Optional("epsilon", epsilon, Real(), "Added to the variance.");
  }

  absl::StatusOr<TensorType> Infer(const TensorType& x, const TensorType& gamma,
                                   const TensorType& beta) const {
    RETURN_IF_ERROR(CheckAxis("begin_norm_axis", begin_norm_axis, x));
    RETURN_IF_ERROR(CheckAxis("begin_params_axis", begin_params_axis, x));
    const Dims shape(x.shape.begin() + FromFront(begin_params_axis, x.rank()), x.shape.end());
    RETURN_IF_ERROR(CheckShape("gamma", gamma, shape, "that of x from begin_params_axis on"));
    RETURN_IF_ERROR(CheckShape("beta", beta, shape, "that of x from begin_params_axis on"));
    return x;
  }
  Value Lower(Builder& b, Value x, Value gamma, Value beta) const {
    const TensorType type = b.type(x);
    Dims axes = Iota(type.rank());
    axes.erase(axes.begin(), axes.begin() + FromFront(begin_norm_axis, type.rank()));
    for (Value* input : {&gamma, &beta}) *input = Widen(b, *input);
    const Value normal = Standardize(b, x, AccumulatorOf(type.dtype), axes, epsilon).normal;
    return b.Cast(b.Binary(kAdd, b.Binary(kMul, normal, gamma), beta), type.dtype);
  }
};

// MindSpore's Softmax takes a list of axes, of which its CPU kernel runs only a single one.
struct OneAxis {
  std::string Describe() const { return "an integer, or a list of one"; }
  std::optional<int64_t> Parse(const Attr& attr) const {
    const std::optional<Dims> axes = Integers{.count = 1, .or_one = true}.Parse(attr);
    return axes ? std::optional(axes->front()) : std::nullopt;
  }
};

struct Softmax {
  int64_t axis = -1;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, OneAxis(), "The axis that sums to 1."); }

  absl::StatusOr<TensorType> Infer(const TensorType& x) const {
    RETURN_IF_ERROR(CheckAxis("axis", axis, x));
    return x;
  }
  Value Lower(Builder& b, Value x) const {
    const TensorType type = b.type(x);
    const Dims axes = {FromFront(axis, type.rank())};
    x = Widen(b, x);
    const Value powers = b.Unary(kExp, b.Binary(kSub, x, b.Reduce(Reduction::kMax, x, axes)));
    return b.Cast(b.Binary(kDiv, powers, b.Reduce(Reduction::kSum, powers, axes)), type.dtype);
  }
};

}  // namespace

std::vector<OpDef> NormOps() {
  return {
      DefineOp({"BatchNorm",
                {"x", "gamma", "beta", "mean", "variance"},
                FloatDTypes(),
                "(x - mean) / sqrt(variance + epsilon) * gamma + beta, per channel, for inference. "
                "The four vectors may be float32 whatever x is.",
                /*mixes_dtypes=*/true},
               BatchNorm()),
      DefineOp({"LayerNorm",
                {"x", "gamma", "beta"},
                FloatDTypes(),
                "Normalises over the last axes with their mean and biased variance, then scales "
                "and shifts."},
               LayerNorm()),
      DefineOp({"Softmax", {"x"}, FloatDTypes(), "exp(x) over its sum along one axis."}, Softmax()),
  };
}

}  // namespace opserve
