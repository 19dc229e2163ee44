// What the norms share with their gradient ops.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "kernels/ops/mindspore/image_attrs.h"

namespace opserve::ops::mindspore {

using NamedExprs = std::initializer_list<std::pair<std::string_view, Expr>>;

struct BatchNormAttrs {
  void Attrs(AttrVisitor& v);

  // Checks x too.
  absl::Status CheckVectors(Expr x, NamedExprs vectors) const;

  bool is_training = false;
  double epsilon = 1e-5;
  DataFormat format;
};

struct LayerNormAttrs {
  void Visit(AttrVisitor& v);

  // Checks both axes too.
  absl::Status CheckParameters(Expr x, NamedExprs parameters) const;
  // For an x that has been checked.
  Dims NormAxes(Expr x) const;

  int64_t begin_norm_axis = 1, begin_params_axis = 1;
  double epsilon = 1e-7;
};

// A moving statistic, once `fresh` has taken a share of `momentum` in it.
Expr Moved(Expr moving, Expr fresh, double momentum);
// From the biased variance of each channel of x.
Expr Unbiased(Expr variance, Expr x);

// An instance norm is the batch norm of one image, whose channels are those of all images.
absl::Status CheckInstances(Expr x, NamedExprs vectors);
Expr AsOneImage(Expr x);
Expr ForEachImage(Expr vector, Expr x);

}  // namespace opserve::ops::mindspore
