#include "kernels/ops/lib/resize.h"

#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/windows.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

struct Resize {
  static constexpr bool kTakesDynamicSizes = true;

  bool is_bilinear;
  Dims size;
  bool align_corners = false, half_pixel_centers = false;

  void Attrs(AttrVisitor& v) {
    v.Required("size", size, Integers{{1, 1 << 20}, 2}, "The result's height and width.");
    v.Optional("align_corners", align_corners, Boolean(), "Whether the corner elements coincide.");
    if (!is_bilinear) return;
    v.Optional("half_pixel_centers", half_pixel_centers, Boolean(),
               "Whether elements are sampled at their centres. Excludes align_corners.");
  }

  // Where each of `to` elements lies among `from`. MindSpore works these out in float32.
  std::vector<double> Positions(int64_t from, int64_t to) const {
    const int64_t corner = align_corners && to > 1 ? 1 : 0;
    const float scale = static_cast<float>(from - corner) / static_cast<float>(to - corner);
    const float half = half_pixel_centers ? 0.5F : 0.0F;
    std::vector<double> positions(to);
    for (int64_t i = 0; i < to; ++i) {
      const float position = (static_cast<float>(i) + half) * scale - half;
      positions[i] = std::clamp<double>(position, 0, static_cast<double>(from - 1));
    }
    return positions;
  }

  Expr ResizeAxis(Expr x, int axis) const {
    std::vector<double> positions = Positions(x.dim(axis), size[axis - 2]);
    if (is_bilinear) return ResizeByLerp(x, axis, positions);
    for (double& at : positions) at = align_corners ? std::round(at) : std::floor(at);
    return x.Gather(Vector(x.builder(), DType::kInt64, positions), axis);
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 4));
    RETURN_IF_ERROR(CheckNotEmpty("x", x));
    if (align_corners && half_pixel_centers) {
      return BadAttribute("half_pixel_centers", "and align_corners cannot both be true");
    }
    if (lowering.types_only()) {
      return Placeholder(lowering, ImageType(x.dtype(), x.dim(0), x.dim(1), size));
    }
    return ResizeAxis(ResizeAxis(is_bilinear ? x.Widen() : x, 3), 2).Cast(x.dtype());
  }
};

}  // namespace

std::vector<OpDef> ResizeOps() {
  return {
      DefineOp({"ResizeNearestNeighbor",
                {"x"},
                NumberDTypes(),
                "Resizes [N,C,H,W], reading the element at or before each position, or with "
                "align_corners the nearest."},
               Resize{false}),
      DefineOp(
          {"ResizeBilinear", {"x"}, FloatDTypes(), "Resizes [N,C,H,W] by bilinear interpolation."},
          Resize{true}),
  };
}

}  // namespace opserve::ops::mindspore
