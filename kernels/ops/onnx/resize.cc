#include "kernels/ops/lib/resize.h"

#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

using enum Opcode;
using OptionalExpr = std::optional<Expr>;

// Sizes and positions are worked out in float32, so that ties fall as in ONNX Runtime. On a longer
// axis than this, float32 could no longer tell the elements apart.
constexpr int64_t kMaxFloat32Axis = 1 << 22;

// What happens to one axis.
struct Stretch {
  int axis;
  int64_t from, to = 0;
  double scale = 1;
  double length = 0;  // `to` before it was rounded.
  double roi_start = 0, roi_end = 1;

  bool changes_nothing() const {
    return from == to && scale == 1 && roi_start == 0 && roi_end == 1;
  }
};

using Stretches = std::vector<Stretch>;

// Too large a size becomes one that CheckSizeFits refuses.
int64_t WholeElements(double length) { return static_cast<int64_t>(std::min(length, 0x1p62)); }

absl::Status ApplyScales(Lowering& lowering, Expr scales, Stretches& stretches) {
  RETURN_IF_ERROR(CheckShape("scales", scales, {std::ssize(stretches)}, "one for each axis"));
  ASSIGN_OR_RETURN(const std::vector<double> factors, KnownReals(lowering, "scales", scales));
  for (size_t i = 0; i < factors.size(); ++i) {
    if (!std::isfinite(factors[i]) || factors[i] <= 0) {
      return BadShape("scales must be finite and above 0, got {}", factors);
    }
    Stretch& stretch = stretches[i];
    stretch.scale = factors[i];
    stretch.length = stretch.scale * stretch.from;
    if (stretch.length <= kMaxFloat32Axis) stretch.length = static_cast<float>(stretch.length);
    stretch.to = WholeElements(stretch.length);
  }
  return absl::OkStatus();
}

absl::Status ApplySizes(Lowering& lowering, Expr sizes, std::string_view policy,
                        Stretches& stretches) {
  RETURN_IF_ERROR(CheckShape("sizes", sizes, {std::ssize(stretches)}, "one for each axis"));
  ASSIGN_OR_RETURN(const Dims wanted, KnownInts(lowering, "sizes", sizes));
  for (size_t i = 0; i < wanted.size(); ++i) {
    Stretch& stretch = stretches[i];
    if (wanted[i] < 0 || (wanted[i] > 0 && stretch.from == 0)) {
      return BadShape("sizes {} cannot be made from the {} elements on axis {} of X", wanted,
                      stretch.from, stretch.axis);
    }
    stretch.length = stretch.to = wanted[i];
    if (stretch.from > 0) stretch.scale = stretch.length / stretch.from;
  }
  if (policy == "stretch") return absl::OkStatus();
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  const Stretch& ruling = policy == "not_larger" ? least : most;
  for (Stretch& stretch : stretches) {
    stretch.scale = ruling.scale;
    stretch.length = ruling.scale * stretch.from;
    stretch.to = WholeElements(stretch.length + 0.5);
  }
  return absl::OkStatus();
}

absl::Status ApplyRoi(Lowering& lowering, Expr roi, Stretches& stretches) {
  const int64_t count = std::ssize(stretches);
  RETURN_IF_ERROR(CheckShape("roi", roi, {2 * count}, "the starts and then the ends"));
  ASSIGN_OR_RETURN(const std::vector<double> bounds, KnownReals(lowering, "roi", roi));
  for (int64_t i = 0; i < count; ++i) {
    stretches[i].roi_start = bounds[i];
    stretches[i].roi_end = bounds[count + i];
  }
  return absl::OkStatus();
}

struct Resize {
  std::string mode = "nearest", transformation = "half_pixel", nearest_mode = "round_prefer_floor";
  std::string keep_aspect_ratio_policy = "stretch";
  Dims axes;
  bool antialias = false, exclude_outside = false;
  double cubic_coeff_a = -0.75, extrapolation_value = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("mode", mode, OneOf{{"nearest", "linear", "cubic"}}, "How to interpolate.");
    v.Optional("coordinate_transformation_mode", transformation,
               OneOf{{"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}},
               "Where each element of the result lies in X.");
    v.Optional("nearest_mode", nearest_mode,
               OneOf{{"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}},
               "How `nearest` rounds a position.");
    v.Optional("axes", axes, Integers(), "What roi, scales and sizes refer to. All by default.");
    v.Optional("keep_aspect_ratio_policy", keep_aspect_ratio_policy,
               OneOf{{"stretch", "not_larger", "not_smaller"}},
               "The last two scale all axes alike, with sizes as the bound.");
    v.Optional("antialias", antialias, Flag(), "Widens the filter on an axis that shrinks.");
    v.Optional("exclude_outside", exclude_outside, Flag(),
               "Gives taps outside X no weight. Otherwise they read its edge.");
    v.Optional("cubic_coeff_a", cubic_coeff_a, Real(), "The parameter of the cubic filter.");
    v.Optional("extrapolation_value", extrapolation_value, Real(),
               "What tf_crop_and_resize gives outside X.");
  }

  bool crops() const { return transformation == "tf_crop_and_resize"; }

  absl::StatusOr<Stretches> Plan(Lowering& lowering, Expr x, const OptionalExpr& roi,
                                 const OptionalExpr& scales, const OptionalExpr& sizes) const {
    RETURN_IF_ERROR(CheckRank("X", x, 1, kMaxRank));
    if (scales.has_value() == sizes.has_value()) {
      return Error(Reason::kInvalidRequest, "exactly one of scales and sizes must be given");
    }
    ASSIGN_OR_RETURN(const Dims resized,
                     ResolveAxes("axes", axes.empty() ? Iota(x.rank()) : axes, x.rank()));
    Stretches stretches;
    for (const int64_t axis : resized) stretches.push_back({static_cast<int>(axis), x.dim(axis)});
    RETURN_IF_ERROR(scales ? ApplyScales(lowering, *scales, stretches)
                           : ApplySizes(lowering, *sizes, keep_aspect_ratio_policy, stretches));
    if (roi && crops()) RETURN_IF_ERROR(ApplyRoi(lowering, *roi, stretches));

    std::erase_if(stretches, std::mem_fn(&Stretch::changes_nothing));
    // The least work: what shrinks goes first, and the last axis, whose elements cost the most to
    // pick, when the tensor is smallest.
    std::ranges::sort(stretches, {}, [](const Stretch& s) {
      return std::pair(s.scale >= 1, s.scale < 1 ? s.axis : -s.axis);
    });
    return stretches;
  }

  // Where in X each element of the result lies.
  Expr Positions(Expr x, const Stretch& stretch) const {
    const bool is_long = std::max(stretch.from, stretch.to) > kMaxFloat32Axis;
    const bool is_fine = x.dtype() == DType::kFloat64 && mode != "nearest";
    const DType dtype = is_long || is_fine ? DType::kFloat64 : DType::kFloat32;
    const Expr elements = Arange(x.builder(), stretch.to).Cast(dtype);
    const int64_t last = stretch.from - 1;
    if (crops()) {
      const Expr start = elements.Scalar(stretch.roi_start), end = elements.Scalar(stretch.roi_end);
      if (stretch.to == 1) return ((start + end) * 0.5 * last).Flat();
      return start * last + elements * (end - start) * last / (stretch.to - 1);
    }
    if (transformation == "align_corners") {
      return stretch.to == 1 ? elements : elements * last / (stretch.to - 1);
    }
    if (transformation == "asymmetric") return elements / stretch.scale;
    if (transformation == "pytorch_half_pixel" && stretch.to == 1) return elements;
    const Expr centres = (elements + 0.5) / stretch.scale;
    if (transformation == "tf_half_pixel_for_nn") return centres;
    if (transformation != "half_pixel_symmetric") return centres - 0.5;
    return 0.5 * stretch.from * (1 - stretch.to / stretch.length) + centres - 0.5;
  }

  Expr Nearest(Expr positions) const {
    if (nearest_mode == "floor") return positions.Apply(kFloor);
    if (nearest_mode == "ceil") return Ceil(positions);
    const Expr floor = positions.Apply(kFloor), rest = positions - floor;
    return floor + (nearest_mode == "round_prefer_ceil" ? AtMost(0.5, rest) : Less(0.5, rest));
  }

  absl::StatusOr<Expr> Resample(Expr x, const Stretch& stretch, Expr positions) const {
    if (mode == "nearest") return ResizeNearest(x, stretch.axis, Nearest(positions));
    const Filter filter{mode == "cubic", cubic_coeff_a,
                        antialias ? std::min(stretch.scale, 1.0) : 1};
    return ops::Resize(x, stretch.axis, positions, filter, exclude_outside);
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, OptionalExpr roi, OptionalExpr scales,
                             OptionalExpr sizes) const {
    if (x.dtype() == DType::kBool && mode != "nearest") {
      return BadAttribute("mode", "must be nearest for X {}, got {}", x.type(), mode);
    }
    ASSIGN_OR_RETURN(const Stretches stretches, Plan(lowering, x, roi, scales, sizes));
    TensorType output = x.type();
    for (const Stretch& stretch : stretches) output.shape[stretch.axis] = stretch.to;
    RETURN_IF_ERROR(CheckSizeFits(output));
    if (output.element_count() == 0) return x.Scalar(0).Broadcast(output.shape);

    const auto as_x = [&](Expr y) {
      if (y.dtype() == x.dtype()) return y;
      return (IsInteger(x.dtype()) ? y.Apply(kRound) : y).Cast(x.dtype());
    };
    Expr y = x, is_inside = Full(lowering, {DType::kFloat32, {}}, 1);
    for (const Stretch& stretch : stretches) {
      const Expr positions = Positions(x, stretch);
      ASSIGN_OR_RETURN(y, Resample(y, stretch, positions));
      is_inside =
          is_inside *
          IsInside(positions, stretch.from).Cast(DType::kFloat32).AlongAxis(stretch.axis, x.rank());
    }
    if (!crops()) return as_x(y);
    const Expr outside = Full(lowering, {DType::kFloat64, {}}, extrapolation_value);
    return Where(is_inside, as_x(y), as_x(outside));
  }
};

}  // namespace

std::vector<OpDef> ResizeOps() {
  return {
      DefineOp({"onnx.Resize",
                {"X", Optional(Exact("roi", FloatDTypes())),
                 Optional(Exact("scales", FloatDTypes())), Optional(Index("sizes"))},
                AnyDTypes(),
                "Resamples X by scales or to sizes. Interpolated integers round to nearest and "
                "saturate. With align_corners, the last element of the result is the last of X."},
               Resize()),
  };
}

}  // namespace opserve::ops::onnx
