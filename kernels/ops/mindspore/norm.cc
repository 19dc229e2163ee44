#include "kernels/ops/lib/norm.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"

namespace opserve::ops::mindspore {
namespace {

struct BatchNorm {
  static constexpr bool kTakesDynamicSizes = true;

  double epsilon = 1e-5;
  DataFormat format;

  void Attrs(AttrVisitor& v) {
    v.Optional("epsilon", epsilon, Real{.min = 0, .max = 1, .excludes_min = true},
               "Added to the variance.");
    v.Optional("data_format", format.name, OneOf{{"NCHW", "NHWC"}},
               "The channels are axis 1, or with NHWC the last.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr gamma, Expr beta, Expr mean,
                             Expr variance) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, 5));
    const int axis = format.ChannelAxis(x);
    const std::pair<std::string_view, Expr> vectors[] = {
        {"gamma", gamma}, {"beta", beta}, {"mean", mean}, {"variance", variance}};
    for (const auto& [name, vector] : vectors) {
      if (vector.dtype() != x.dtype() && vector.dtype() != DType::kFloat32) {
        return Error(Reason::kDtypeMismatch, "{} must have the dtype of x, {}, or float32, got {}",
                     name, x.dtype(), vector.dtype());
      }
      RETURN_IF_ERROR(CheckShape(name, vector, {x.dim(axis)}, "the channels of x"));
    }
    if (lowering.types_only()) return x;  // The vectors may still disagree with each other.
    return ops::BatchNorm(x, axis, {gamma, beta, mean, variance}, epsilon);
  }
};

struct LayerNorm {
  static constexpr bool kTakesDynamicSizes = true;

  int64_t begin_norm_axis = 1, begin_params_axis = 1;
  double epsilon = 1e-7;

  void Attrs(AttrVisitor& v) {
    v.Optional("begin_norm_axis", begin_norm_axis, Integer(), "The first axis to normalise over.");
    v.Optional("begin_params_axis", begin_params_axis, Integer(),
               "gamma and beta have the shape of x from this axis on.");
    v.Optional("epsilon", epsilon, Real(), "Added to the variance.");
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr gamma, Expr beta) const {
    ASSIGN_OR_RETURN(const int first, ResolveAxis("begin_norm_axis", begin_norm_axis, x));
    ASSIGN_OR_RETURN(const int scaled, ResolveAxis("begin_params_axis", begin_params_axis, x));
    const Dims all = x.shape(), shape(all.begin() + scaled, all.end());
    RETURN_IF_ERROR(CheckShape("gamma", gamma, shape, "that of x from begin_params_axis on"));
    RETURN_IF_ERROR(CheckShape("beta", beta, shape, "that of x from begin_params_axis on"));
    if (lowering.types_only()) return x;  // gamma and beta may still disagree.
    return ops::LayerNorm(x, gamma, beta, {first, epsilon})[0];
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
  return {
      DefineOp({"BatchNorm",
                {"x", Mixed("gamma"), Mixed("beta"), Mixed("mean"), Mixed("variance")},
                FloatDTypes(),
                "(x - mean) / sqrt(variance + epsilon) * gamma + beta, per channel, for inference. "
                "The four vectors may be float32 whatever x is."},
               BatchNorm()),
      DefineOp({"LayerNorm",
                {"x", "gamma", "beta"},
                FloatDTypes(),
                "Normalises over the last axes with their mean and biased variance, then scales "
                "and shifts."},
               LayerNorm()),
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
