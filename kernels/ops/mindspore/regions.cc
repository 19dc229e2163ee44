// Ops that cut regions from images, or move and scale them.

#include <array>
#include <numbers>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/random.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/sampling.h"
#include "kernels/ops/lib/scan.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

struct PsRoiPooling {
  double spatial_scale = 1;
  int64_t group_size = 1, output_dim = 1;

  void Attrs(AttrVisitor& v) {
    v.Required("spatial_scale", spatial_scale, Real{.min = 0, .excludes_min = true},
               "Takes the coordinates of rois to elements.");
    v.Required("group_size", group_size, Integer{1}, "The rows and the columns of bins.");
    v.Required("output_dim", output_dim, Integer{1}, "The result's channels.");
  }

  int64_t channels() const { return ProductOrDynamic({output_dim, group_size, group_size}); }

  // The int64 starts and ends of the bins along axis 2 or 3, from fields [5,boxes,1,1,1].
  std::array<Expr, 2> Edges(Expr fields, int axis, int64_t size) const {
    const auto corner = [&](int field) {
      const Expr scaled = fields.Slice(0, field, 1).Squeeze({0}) * spatial_scale;
      return Trunc(scaled + Sign(scaled) * 0.5);
    };
    const Expr start = corner(4 - axis), step = Max(corner(6 - axis) - start, 0.1) / group_size;
    const Expr bins = Arange(fields.builder(), group_size).Cast(step.dtype()).AlongAxis(axis, 4);
    return {ClampedIndex((bins * step + start).Apply(kFloor), size + 1),
            ClampedIndex(Ceil((bins + 1) * step + start), size + 1)};
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr rois) const {
    RETURN_IF_ERROR(CheckImage("features", x, 2));
    RETURN_IF_ERROR(CheckShape("features", x, x.type().WithDim(1, channels()).shape,
                               "with a channel for each of the result's and each bin"));
    RETURN_IF_ERROR(CheckRank("rois", rois, 3));
    RETURN_IF_ERROR(
        CheckShape("rois", rois, rois.type().WithDim(1, 5).shape, "an image, then x, y, x and y"));
    const int64_t boxes = rois.count() / 5, height = x.dim(2), width = x.dim(3);
    RETURN_IF_ERROR(ValidateType({DType::kFloat64, {boxes, channels()}}));
    const Expr fields = rois.Widen().MoveAxis(1, 0).Reshape({5, boxes, 1, 1, 1});
    const Expr images = CheckedImages(x, fields.Slice(0, 0, 1).Squeeze({0}).Cast(DType::kInt64));
    const Expr planes =
        images * channels() +
        Arange(x.builder(), channels()).Reshape({output_dim, group_size, group_size});

    // A summed-area table, with zeros before the first row and column.
    Expr table = x.Cast(DType::kFloat64).Pad({0, 0, 1, 1}, {0, 0, 0, 0});
    for (const int axis : {2, 3}) table = CumSum(table, axis);
    const auto at = [&](Expr row, Expr column) {
      return table.Flat().Gather((planes * (height + 1) + row) * (width + 1) + column, 0);
    };
    const auto [top, bottom] = Edges(fields, 2, height);
    const auto [left, right] = Edges(fields, 3, width);
    const Expr sums = at(bottom, right) - at(top, right) - (at(bottom, left) - at(top, left));
    return (sums / Max((bottom - top) * (right - left), 1).Cast(DType::kFloat64)).Cast(x.dtype());
  }
};

struct PsRoiPoolingGrad : PsRoiPooling {
  Dims input_size;

  void Attrs(AttrVisitor& v) {
    v.Required("input_size", input_size, Integers{{1}, 2, true}, "The features' height and width.");
    PsRoiPooling::Attrs(v);
  }
  absl::StatusOr<Expr> Lower(Expr dy, Expr rois) const {
    RETURN_IF_ERROR(CheckRank("rois", rois, 3));
    ASSIGN_OR_RETURN(const Expr x,
                     StandIn(dy, {rois.dim(0), channels(), input_size[0], input_size[1]}));
    return Pullback([&](Expr at) { return PsRoiPooling::Lower(at, rois); }, x, "dy", dy);
  }
};

struct ExtractGlimpse {
  bool centered = true, normalized = true, uniform_noise = true;
  std::string noise = "uniform";
  Dims size;

  void Attrs(AttrVisitor& v) {
    v.Optional("centered", centered, Boolean(),
               "Whether offsets count from the centre, and are halved.");
    v.Optional("normalized", normalized, Boolean(),
               "Whether offsets are in units of the image's size.");
    v.Optional("uniform_noise", uniform_noise, Boolean(), "Whether noise must be uniform.");
    v.Optional("noise", noise, OneOf{{"uniform", "gaussian", "zero"}},
               "What lies outside the image.");
    v.Required("size", size, Integers{{1}, 2}, "The result's height and width.");
  }
  absl::Status Check() const {
    if (!uniform_noise || noise == "uniform") return absl::OkStatus();
    return BadAttribute("noise", "must be uniform with uniform_noise, got {}", noise);
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr offsets, Expr key) const {
    RETURN_IF_ERROR(CheckImage("x", x, 2));
    RETURN_IF_ERROR(CheckShape("offsets", offsets, {x.dim(0), 2}, "y and x for each image"));
    RETURN_IF_ERROR(CheckKey(key));
    const TensorType type{x.dtype(), {x.dim(0), size[0], size[1], x.dim(3)}};
    RETURN_IF_ERROR(ValidateType(type.WithDType(DType::kFloat64)));
    Exprs elements;
    for (int axis = 0; axis < 2; ++axis) {
      Expr centre = offsets.Widen().Slice(1, axis, 1).AlongAxis(0, 3);
      if (normalized) centre = centre * x.dim(1 + axis);
      if (centered) centre = (centre + x.dim(1 + axis)) / 2;
      const Expr start =
          (centre - static_cast<double>(size[axis]) / 2).Cast(DType::kInt32).Cast(DType::kInt64);
      elements.push_back(start + Arange(x.builder(), size[axis]).AlongAxis(1 + axis, 3));
    }
    const Expr is_inside = IsInside(elements[0], x.dim(1)) * IsInside(elements[1], x.dim(2));
    const Expr outside = noise == "zero"
                             ? x.Scalar(0)
                             : (noise == "uniform" ? RandomUniform : RandomNormal)(key, type);
    return Where(
        is_inside.Reshape(type.WithDim(3, 1).shape),
        ChannelsAt(x.MoveAxis(3, 1), Arange(x.builder(), x.dim(0)).AlongAxis(0, 3), elements),
        outside.Cast(x.dtype()));
  }
};

struct Scaling {
  std::string kernel_type = "lanczos3";
  bool antialias = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("kernel_type", kernel_type,
               OneOf{{"lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle",
                      "keyscubic", "mitchellcubic"}},
               "The filter.");
    v.Optional("antialias", antialias, Boolean(), "Widens the filter on an axis that shrinks.");
  }

  // At distances of 0 or more.
  Expr Kernel(Expr d) const {
    if (kernel_type == "box") return (Less(d, 0.5) + AtMost(d, 0.5)) * 0.5;
    if (kernel_type == "triangle") return Max(1 - d, 0);
    if (kernel_type == "gaussian") return Less(d, 1.5) * (d * d * -2).Apply(kExp);
    if (kernel_type == "keyscubic") return CubicWeights(d, -0.5);
    if (kernel_type == "mitchellcubic") {
      const Expr far = Max(2 - d, 0);
      return Where(Less(d, 1), (d * (7.0 / 6) - 2) * d * d + 8.0 / 9,
                   far * far * (far * (7.0 / 18) - 1.0 / 3));
    }
    const double radius = kernel_type.back() - '0';
    const Expr angle = Max(d, 1e-6) * std::numbers::pi;
    return Less(d, radius) * radius * angle.Apply(kSin) * (angle / radius).Apply(kSin) /
           (angle * angle);
  }

  // [to,from]. A sample outside the image has no weights.
  Expr Weights(int64_t from, int64_t to, Expr scale, Expr translation) const {
    const auto centres = [&](int64_t count) {
      return Arange(scale.builder(), count).Cast(scale.dtype()) + 0.5;
    };
    const Expr positions = ((centres(to) - translation) / scale).AlongAxis(0, 2);
    const Expr distances = (centres(from) - positions).Apply(kAbs);
    const Expr weights = Kernel(antialias ? distances * Min(scale, 1) : distances),
               total = Sum(weights, {1});
    return weights * IsInside(positions, from + 1) / Where(total, total, total.Scalar(1));
  }

  // In the dtype of `scale`.
  absl::StatusOr<Expr> Apply(Expr images, const Dims& sizes, Expr scale, Expr translation) const {
    RETURN_IF_ERROR(CheckImage("the images", images, 2));
    RETURN_IF_ERROR(CheckShape("scale", scale, {2}, "one for each spatial axis"));
    RETURN_IF_ERROR(CheckShape("translation", translation, {2}, "one for each spatial axis"));
    Expr y = images.Cast(scale.dtype());
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t from = y.dim(1 + axis);
      RETURN_IF_ERROR(CheckSizeFits({DType::kFloat64, {from, sizes[axis]}}));
      RETURN_IF_ERROR(CheckSizeFits(y.type().WithDim(1 + axis, sizes[axis])));
      const Expr weights = Weights(from, sizes[axis], scale.Slice(0, axis, 1),
                                   translation.Cast(y.dtype()).Slice(0, axis, 1));
      y = MatMul(y.MoveAxis(1 + axis, 3), weights.MoveAxis(0, 1)).MoveAxis(3, 1 + axis);
    }
    return y;
  }
};

struct ScaleAndTranslate : Scaling {
  Dims size;

  void Attrs(AttrVisitor& v) {
    Scaling::Attrs(v);
    v.Required("size", size, Integers{{1}, 2}, "The result's height and width.");
  }
  absl::StatusOr<Expr> Lower(Expr images, Expr scale, Expr translation) const {
    return Apply(images, size, scale, translation);
  }
};

struct ScaleAndTranslateGrad : Scaling {
  absl::StatusOr<Expr> Lower(Expr grads, Expr original, Expr scale, Expr translation) const {
    RETURN_IF_ERROR(CheckImage("grads", grads, 2));
    const auto move = [&](Expr at) {
      return Apply(at, {grads.dim(1), grads.dim(2)}, scale, translation);
    };
    return Pullback(move, original, "grads", grads);
  }
};

}  // namespace

std::vector<OpDef> RegionOps() {
  const std::vector<DType> wide = {DType::kFloat32, DType::kFloat64};
  const InputSchema scale = Within(Shaped(Exact("scale", wide), "2"), kPositive);
  const InputSchema translation = Shaped(Exact("translation", wide), "2");
  const InputSchema rois = Within(Shaped("rois", "253"), {0.05, 1.95, Domain::Edges::kNone});
  return {
      DefineOp({.name = "PSROIPooling",
                .inputs = {Shaped("features", "28HW"), rois},
                .dtypes = FloatDTypes(),
                .doc = "Cuts each box of rois [B,5,R] into bins, and averages each bin in channels "
                       "of its own of the finite features [N,C,H,W].",
                .domain = kSmall,
                .fails_on_data = true,
                .example = R"({"spatial_scale": 2, "group_size": 2, "output_dim": 2})"},
               PsRoiPooling()),
      DefineOp(
          {.name = "PSROIPoolingGrad",
           .inputs = {Shaped("dy", "6222"), rois},
           .dtypes = FloatDTypes(),
           .doc = "The gradient of PSROIPooling's features, which have B images.",
           .domain = kSmall,
           .fails_on_data = true,
           .example = R"({"input_size": 4, "spatial_scale": 2, "group_size": 2, "output_dim": 2})"},
          PsRoiPoolingGrad()),
      DefineOp({.name = "ExtractGlimpse",
                .inputs = {Shaped("x", "NHWC"),
                           Within(Shaped(Exact("offsets", FloatDTypes()), "N2"), kProbability),
                           RandomKey()},
                .dtypes = FloatDTypes(),
                .doc = "A window of each image of x [N,H,W,C] around its offsets, with noise "
                       "outside the image.",
                .domain = kSmall,
                .call = {"x", "size", "offsets", "key"},
                .example = R"({"size": [2, 3]})"},
               ExtractGlimpse()),
      DefineOp({.name = "ScaleAndTranslate",
                .inputs = {Shaped("images", "NHWC"), scale, translation},
                .dtypes = NumberDTypes(),
                .doc = "Scales the finite images [N,H,W,C], then shifts them, in the dtype of "
                       "scale. What lies outside them is 0.",
                .domain = kSmall,
                .call = {"images", "size", "scale", "translation"},
                .example = R"({"size": [3, 4]})"},
               ScaleAndTranslate()),
      DefineOp({"ScaleAndTranslateGrad",
                {Shaped("grads", "NYXC"), Shaped("original_image", "NHWC"), scale, translation},
                wide,
                "The gradient of ScaleAndTranslate's images.",
                Family::kOther,
                kSmall},
               ScaleAndTranslateGrad()),
  };
}

}  // namespace opserve::ops::mindspore
