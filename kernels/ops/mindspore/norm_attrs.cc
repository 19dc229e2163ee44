#include "kernels/ops/mindspore/norm_attrs.h"

#include <algorithm>

#include "kernels/ops/lib/checks.h"

namespace opserve::ops::mindspore {

void BatchNormAttrs::Attrs(AttrVisitor& v) {
  v.Optional("is_training", is_training, Boolean(),
             "Whether x is normalised with its own statistics.");
  v.Optional("epsilon", epsilon, Real{.min = 0, .max = 1, .excludes_min = true},
             "Added to the variance.");
  v.Optional("data_format", format.name, OneOf{{"NCHW", "NHWC"}},
             "The channels are axis 1, or with NHWC the last.");
}

absl::Status BatchNormAttrs::CheckVectors(Expr x, NamedExprs vectors) const {
  RETURN_IF_ERROR(CheckRank("x", x, 2, 5));
  for (const auto& [name, vector] : vectors) {
    if (vector.dtype() != x.dtype() && vector.dtype() != DType::kFloat32) {
      return Error(Reason::kDtypeMismatch, "{} must have the dtype of x, {}, or float32, got {}",
                   name, x.dtype(), vector.dtype());
    }
    RETURN_IF_ERROR(CheckShape(name, vector, {x.dim(format.ChannelAxis(x))}, "the channels of x"));
  }
  return absl::OkStatus();
}

void LayerNormAttrs::Visit(AttrVisitor& v) {
  v.Optional("begin_norm_axis", begin_norm_axis, Integer(), "The first axis to normalise over.");
  v.Optional("begin_params_axis", begin_params_axis, Integer(),
             "gamma and beta have the shape of x from this axis on.");
  v.Optional("epsilon", epsilon, Real(), "Added to the variance.");
}

absl::Status LayerNormAttrs::CheckParameters(Expr x, NamedExprs parameters) const {
  RETURN_IF_ERROR(ResolveAxis("begin_norm_axis", begin_norm_axis, x).status());
  ASSIGN_OR_RETURN(const int scaled, ResolveAxis("begin_params_axis", begin_params_axis, x));
  const Dims all = x.shape(), shape(all.begin() + scaled, all.end());
  for (const auto& [name, parameter] : parameters) {
    RETURN_IF_ERROR(CheckShape(name, parameter, shape, "that of x from begin_params_axis on"));
  }
  return absl::OkStatus();
}

Dims LayerNormAttrs::NormAxes(Expr x) const {
  const Dims all = Iota(x.rank());
  return {all.begin() + FromFront(begin_norm_axis, x.rank()), all.end()};
}

Expr Moved(Expr moving, Expr fresh, double momentum) {
  return (moving.Cast(fresh.dtype()) * (1 - momentum) + fresh * momentum).Cast(moving.dtype());
}

Expr Unbiased(Expr variance, Expr x) {
  const int64_t count = x.count() / std::max<int64_t>(variance.count(), 1);
  return count > 1 ? variance * (static_cast<double>(count) / static_cast<double>(count - 1))
                   : variance;
}

absl::Status CheckInstances(Expr x, NamedExprs vectors) {
  RETURN_IF_ERROR(CheckRank("x", x, 3, 5));
  RETURN_IF_ERROR(CheckNotEmpty("x", x));
  return BatchNormAttrs().CheckVectors(x, vectors);
}

Expr AsOneImage(Expr x) {
  return x.Reshape(ImageType(x.dtype(), 1, x.dim(0) * x.dim(1), SpatialSizes(x)).shape);
}

Expr ForEachImage(Expr vector, Expr x) { return vector.Broadcast({x.dim(0), x.dim(1)}).Flat(); }

}  // namespace opserve::ops::mindspore
