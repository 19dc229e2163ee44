// Resizes, which gather at positions that are known at compile time, and their gradients.

#include "kernels/ops/lib/resize.h"

#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

constexpr int64_t kMaxSize = 1 << 20;

enum class Method { kNearest, kLinear, kCubic, kArea };
// The attributes that say where the samples lie.
enum class Choices { kNone, kCorners, kCornersOrCentres, kMode };

struct Resampling {
  int rank;
  Method method;
  Choices choices;
  bool half_pixel_centers = false, align_corners = false;
  std::string mode = "align_corners";

  void Visit(AttrVisitor& v) {
    if (choices == Choices::kMode) {
      v.Optional("coordinate_transformation_mode", mode, OneOf{{"align_corners", "half_pixel"}},
                 "Whether the end elements coincide, or elements are sampled at their centres.");
    } else if (choices != Choices::kNone) {
      v.Optional("align_corners", align_corners, Boolean(),
                 "Whether the corner elements coincide.");
    }
    if (choices != Choices::kCornersOrCentres) return;
    v.Optional("half_pixel_centers", half_pixel_centers, Boolean(),
               "Whether elements are sampled at their centres. Excludes align_corners.");
  }

  bool aligns() const {
    return choices == Choices::kMode ? mode == "align_corners" : align_corners;
  }
  bool centres() const { return half_pixel_centers && !aligns(); }

  absl::Status Check(std::string_view name, Expr x) const {
    RETURN_IF_ERROR(CheckImage(name, x, rank));
    if (choices != Choices::kCornersOrCentres || !align_corners || !half_pixel_centers) {
      return absl::OkStatus();
    }
    return BadAttribute("half_pixel_centers", "and align_corners cannot both be true");
  }

  // The distance between samples. A `scale` above 0 stands for to / from.
  double Step(int64_t from, int64_t to, double scale) const {
    if (aligns() && to > 1) return static_cast<double>(from - 1) / static_cast<double>(to - 1);
    return scale > 0 ? 1 / scale : static_cast<double>(from) / static_cast<double>(to);
  }

  // Where each of `to` elements lies. MindSpore works these out in T.
  template <typename T>
  std::vector<double> Positions(int64_t to, double step) const {
    if (choices == Choices::kMode && to == 1) return {0};
    const T half = centres() ? T{0.5} : T{0};
    std::vector<double> positions(to);
    for (int64_t i = 0; i < to; ++i) {
      const T scaled = (static_cast<T>(i) + half) * static_cast<T>(step);
      positions[i] = method == Method::kNearest ? scaled : scaled - half;
    }
    return positions;
  }

  // Each sample is the mean of the `step` elements from its position on.
  static absl::StatusOr<Expr> AreaMeans(Expr x, int axis, int64_t to, double step) {
    if (step == 0) return x.Broadcast(x.type().WithDim(axis, to).shape);
    const auto taps = static_cast<int64_t>(std::ceil(step)) + 1;
    RETURN_IF_ERROR(CheckSizeFits(x.type().WithDim(axis, ProductOrDynamic({taps, to}))));
    const Expr starts = Arange(x.builder(), to).Cast(DType::kFloat64) * step;
    const Expr elements = Arange(x.builder(), taps).Cast(DType::kFloat64).AlongAxis(0, 2) +
                          starts.Apply(Opcode::kFloor);
    const Expr overlap = Max(Min(elements + 1, starts + step) - Max(elements, starts), 0);
    return ResizeByTaps(x, axis, {elements, (overlap / step).Cast(x.dtype())});
  }

  absl::StatusOr<Expr> Along(Expr x, int axis, int64_t to, double scale) const {
    const double step = Step(x.dim(axis), to, scale), last = static_cast<double>(x.dim(axis) - 1);
    if (method == Method::kArea) return AreaMeans(x, axis, to, step);
    const bool is_fine = x.dtype() == DType::kFloat64 && method == Method::kLinear && rank != 2;
    std::vector<double> positions =
        is_fine ? Positions<double>(to, step) : Positions<float>(to, step);
    if (method == Method::kCubic) {
      constexpr double kPhases = 1024;  // The size of MindSpore's table of weights.
      for (double& at : positions) at = std::rint(at * kPhases) / kPhases;
      return ops::Resize(x, axis, Vector(x.builder(), DType::kFloat64, positions),
                         {.is_cubic = true, .cubic_a = centres() ? -0.5 : -0.75}, centres());
    }
    for (double& at : positions) at = std::clamp(at, 0.0, last);
    if (method == Method::kLinear) return ResizeByLerp(x, axis, positions);
    for (double& at : positions) at = aligns() ? std::round(at) : std::floor(at);
    return x.Gather(Vector(x.builder(), DType::kInt64, positions), axis);
  }

  absl::StatusOr<Expr> Apply(Expr x, const Dims& sizes, std::span<const double> scales = {}) const {
    if (std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > kMaxSize) {
      return BadShape("the resized sizes must be from 1 to {}, got {}", kMaxSize, sizes);
    }
    Expr y = method == Method::kNearest ? x : x.Widen();
    for (int axis = rank - 1; axis >= 0; --axis) {
      RETURN_IF_ERROR(CheckSizeFits(y.type().WithDim(2 + axis, sizes[axis])));
      ASSIGN_OR_RETURN(y, Along(y, 2 + axis, sizes[axis], scales.empty() ? 0 : scales[axis]));
    }
    return y.Cast(x.dtype());
  }

  // The gradient of an image of `shape`. Integers are summed as float64.
  absl::StatusOr<Expr> Gradient(Expr dy, const Dims& shape, const Dims& sizes,
                                std::span<const double> scales = {}) const {
    const Expr wide = IsFloat(dy.dtype()) ? dy.Widen() : dy.Cast(DType::kFloat64);
    ASSIGN_OR_RETURN(const Expr x, StandIn(wide, shape));
    RETURN_IF_ERROR(Check("the original image", x));
    const auto resize = [&](Expr at) { return Apply(at, sizes, scales); };
    ASSIGN_OR_RETURN(const Expr dx, Pullback(resize, x, "grads", wide));
    return dx.Cast(dy.dtype());
  }
};

struct Resize {
  static constexpr bool kTakesDynamicSizes = true;

  Resampling resampling;
  Dims size;

  void Attrs(AttrVisitor& v) {
    const bool is_line = resampling.rank == 1;
    v.Required("size", size, Integers{{1, kMaxSize}, resampling.rank, is_line},
               is_line ? "The result's width." : "The result's height and width.");
    resampling.Visit(v);
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x) const {
    RETURN_IF_ERROR(resampling.Check("x", x));
    const bool is_area = resampling.method == Method::kArea;
    if (is_area) x = x.MoveAxis(3, 1).Cast(DType::kFloat32);
    ASSIGN_OR_RETURN(const Expr y,
                     lowering.types_only()
                         ? Placeholder(lowering, ImageType(x.dtype(), x.dim(0), x.dim(1), size))
                         : resampling.Apply(x, size));
    return is_area ? y.MoveAxis(1, 3) : y;
  }
};

struct GradOfImage {
  Resampling resampling;

  void Attrs(AttrVisitor& v) { resampling.Visit(v); }
  absl::StatusOr<Expr> Lower(Expr grads, Expr original) const {
    RETURN_IF_ERROR(resampling.Check("grads", grads));
    ASSIGN_OR_RETURN(const Expr dx,
                     resampling.Gradient(grads.Widen(), original.shape(), SpatialSizes(grads)));
    return dx.Cast(original.dtype());
  }
};

struct GradOfSize {
  Resampling resampling;
  Dims size;

  void Attrs(AttrVisitor& v) {
    v.Required("size", size, Integers{{1}, 2}, "The original image's height and width.");
    resampling.Visit(v);
  }
  absl::StatusOr<Expr> Lower(Expr grads) const {
    RETURN_IF_ERROR(resampling.Check("grads", grads));
    return resampling.Gradient(grads, {grads.dim(0), grads.dim(1), size[0], size[1]},
                               SpatialSizes(grads));
  }
};

struct Upsample {
  Resampling resampling;
  Dims output_size;
  std::vector<double> scales;

  void Attrs(AttrVisitor& v) {
    v.Optional("output_size", output_size, Integers{{1, kMaxSize}},
               "The result's depth, height and width.");
    v.Optional("scales", scales, Reals(), "Or else their factors. The products are rounded down.");
    resampling.Visit(v);
  }

  absl::StatusOr<Dims> SizesFor(const Dims& shape) const {
    if (output_size.size() + scales.size() != 3 || output_size.empty() == scales.empty()) {
      return BadAttribute("output_size", "or else scales must hold 3 numbers, got {} and {}",
                          output_size, scales);
    }
    Dims sizes = output_size;
    for (size_t axis = 0; axis < scales.size(); ++axis) {
      const double size = static_cast<double>(shape[2 + axis]) * scales[axis];
      if (std::isnan(size) || size < 1 || size > kMaxSize) {
        return BadAttribute("scales", "must give sizes from 1 to {}, got {}", kMaxSize, scales);
      }
      sizes.push_back(static_cast<int64_t>(size));
    }
    return sizes;
  }

  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(resampling.Check("x", x));
    ASSIGN_OR_RETURN(const Dims sizes, SizesFor(x.shape()));
    return resampling.Apply(x, sizes, scales);
  }
};

struct UpsampleGrad {
  Upsample upsample;
  Dims input_size;

  void Attrs(AttrVisitor& v) {
    v.Required("input_size", input_size, Integers{{1}, 5}, "The shape of the original image.");
    upsample.Attrs(v);
  }
  absl::StatusOr<Expr> Lower(Expr grads) const {
    ASSIGN_OR_RETURN(const Dims sizes, upsample.SizesFor(input_size));
    return upsample.resampling.Gradient(grads, input_size, sizes, upsample.scales);
  }
};

// `takes_size` is whether MindSpore's primitive is given the size in its call.
OpDef Define(std::string_view name, const Resampling& resampling, bool takes_size,
             std::string_view doc) {
  const bool is_line = resampling.rank == 1;
  const bool is_exact = resampling.method == Method::kNearest || resampling.method == Method::kArea;
  OpSchema schema{.name = name,
                  .inputs = {Shaped("x", is_line ? "NCW" : "NCHW")},
                  .dtypes = is_exact ? NumberDTypes() : FloatDTypes(),
                  .doc = doc,
                  .example = is_line ? R"({"size": 5})" : R"({"size": [3, 5]})"};
  if (takes_size) {
    schema.call = {"x", "size"};
    schema.domain = kSmall;
  }
  return DefineOp(std::move(schema), Resize{resampling});
}

OpDef DefineGrad(std::string_view name, const Resampling& resampling) {
  const bool is_line = resampling.rank == 1;
  OpSchema schema{.name = name,
                  .inputs = {Shaped("grads", is_line ? "NCW" : "NCHW")},
                  .dtypes = FloatDTypes(),
                  .doc = "The gradient of the resize's image.",
                  .domain = kSmall};
  if (resampling.method != Method::kNearest) {
    schema.inputs.push_back(
        Shaped({"original_image", Role::kMixed, FloatDTypes()}, is_line ? "NCX" : "NCYX"));
    return DefineOp(std::move(schema), GradOfImage{resampling});
  }
  schema.dtypes.insert(schema.dtypes.begin(), DType::kInt32);
  schema.call = {"grads", "size"};
  schema.example = R"({"size": [3, 5]})";
  return DefineOp(std::move(schema), GradOfSize{resampling});
}

OpDef DefineUpsample(std::string_view name, const Resampling& resampling, std::string_view doc) {
  std::vector<DType> dtypes = FloatDTypes();
  if (resampling.method == Method::kNearest) dtypes.insert(dtypes.begin(), DType::kUint8);
  return DefineOp({.name = name,
                   .inputs = {Shaped("x", "NCDHW")},
                   .dtypes = std::move(dtypes),
                   .doc = doc,
                   .domain = kSmall,
                   .call = {"x", "output_size", "scales"},
                   .example = R"({"output_size": [2, 3, 5]})"},
                  Upsample{resampling});
}

OpDef DefineUpsampleGrad(std::string_view name, const Resampling& resampling) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("grads", "21235")},
                   .dtypes = FloatDTypes(),
                   .doc = "The gradient of the upsampling's image.",
                   .domain = kSmall,
                   .call = {"grads", "input_size", "output_size", "scales"},
                   .example = R"({"input_size": [2, 1, 3, 2, 2], "output_size": [2, 3, 5]})"},
                  UpsampleGrad{{resampling}});
}

}  // namespace

std::vector<OpDef> ResizeOps() {
  using enum Method;
  using enum Choices;
  const Resampling nearest{2, kNearest, kCorners}, nearest_v2{2, kNearest, kCornersOrCentres},
      bilinear{2, kLinear, kCornersOrCentres}, bicubic{2, kCubic, kCornersOrCentres},
      linear{1, kLinear, kMode, /*half_pixel_centers=*/true}, nearest_3d{3, kNearest, kNone},
      trilinear{3, kLinear, kCorners, /*half_pixel_centers=*/true};
  return {
      Define("ResizeNearestNeighbor", nearest, /*takes_size=*/false,
             "Resizes [N,C,H,W], reading the element at or before each position, or with "
             "align_corners the nearest."),
      Define("ResizeNearestNeighborV2", nearest_v2, /*takes_size=*/true,
             "As ResizeNearestNeighbor. With half_pixel_centers it reads the element under each "
             "centre."),
      Define("ResizeBilinear", bilinear, /*takes_size=*/false,
             "Resizes [N,C,H,W] by bilinear interpolation."),
      Define("ResizeBilinearV2", bilinear, /*takes_size=*/true,
             "Resizes [N,C,H,W] by bilinear interpolation."),
      Define("ResizeBicubic", bicubic, /*takes_size=*/true,
             "Resizes [N,C,H,W] by Keys' cubic filter with a = -0.75, at positions rounded to "
             "1/1024. With half_pixel_centers a = -0.5, and taps outside x have no weight."),
      Define("ResizeLinear1D", linear, /*takes_size=*/true,
             "Resizes [N,C,W] by linear interpolation."),
      Define("ResizeArea", {2, kArea, kCorners}, /*takes_size=*/true,
             "Resizes [N,H,W,C] to float32 means of the areas that the new elements cover."),
      DefineGrad("ResizeNearestNeighborGrad", nearest),
      DefineGrad("ResizeNearestNeighborV2Grad", nearest_v2),
      DefineGrad("ResizeBilinearGrad", bilinear),
      DefineGrad("ResizeBicubicGrad", bicubic),
      DefineGrad("ResizeLinear1DGrad", linear),
      DefineUpsample("UpsampleNearest3D", nearest_3d,
                     "Resizes [N,C,D,H,W], reading the element at or before each position."),
      DefineUpsample("UpsampleTrilinear3D", trilinear,
                     "Resizes [N,C,D,H,W] by trilinear interpolation, at the elements' centres "
                     "unless corners are aligned."),
      DefineUpsampleGrad("UpsampleNearest3DGrad", nearest_3d),
      DefineUpsampleGrad("UpsampleTrilinear3DGrad", trilinear),
  };
}

}  // namespace opserve::ops::mindspore
