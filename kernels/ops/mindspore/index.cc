// Gather, and the resizes, which gather at positions that are known at compile time.

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/windows.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve {
namespace {

struct Gather {
  static constexpr std::array kIndexDTypes = {DType::kInt16, DType::kInt32, DType::kInt64};

  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis of x to index."); }
  absl::StatusOr<TensorType> Infer(TensorType x, const TensorType& indices) const {
    RETURN_IF_ERROR(CheckAxis("axis", axis, x));
    if (std::ranges::count(kIndexDTypes, indices.dtype) == 0) {
      return Error(Reason::kDtypeMismatch, "the dtype of indices must be one of {}, got {}",
                   fmt::join(kIndexDTypes, ", "), indices.dtype);
    }
    if (x.dim(axis) == 0 && ProductOrDynamic(indices.shape) > 0) {
      return Error(Reason::kIndexOutOfRange, "indices point into axis {} of {}, which is empty",
                   axis, x);
    }
    const auto place = x.shape.erase(x.shape.begin() + FromFront(axis, x.rank()));
    x.shape.insert(place, indices.shape.begin(), indices.shape.end());
    return x;
  }
  Value Lower(Builder& b, Value x, Value indices) const {
    const TensorType result = Infer(b.type(x), b.type(indices)).value();
    if (b.type(indices).dtype == DType::kInt16) indices = b.Cast(indices, DType::kInt32);
    indices = b.Reshape(indices, {b.type(indices).element_count()});
    return b.Reshape(b.Gather(x, indices, FromFront(axis, b.type(x).rank())), result.shape);
  }
};

struct Resize {
  bool is_bilinear;
  Dims size;
  bool align_corners = false, half_pixel_centers = false;

  void Attrs(AttrVisitor& v) {
    v.Required("size", size, Integers{{1, 1 << 20}, 2}, "The result's height and width.");
    v.Optional("align_corners", align_corners, Boolean(), "Whether the corner cells coincide.");
    if (!is_bilinear) return;
    v.Optional("half_pixel_centers", half_pixel_centers, Boolean(),
               "Whether cells are sampled at their centres. Excludes align_corners.");
  }

  absl::StatusOr<TensorType> Infer(const TensorType& x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 4));
    RETURN_IF_ERROR(CheckNotEmpty("x", x));
    if (align_corners && half_pixel_centers) {
      return BadAttribute("half_pixel_centers", "and align_corners cannot both be true");
    }
    return ImageType(x.dtype, x.dim(0), x.dim(1), size);
  }

  // Where each of `to` cells lies among `from`. MindSpore works these out in float32.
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

  Value ResizeAxis(Builder& b, Value x, int axis) const {
    const TensorType type = b.type(x);
    const std::vector<double> positions = Positions(type.dim(axis), size[axis - 2]);
    const auto table = [&](DType dtype, double (*entry)(double)) {
      std::vector<double> entries(positions.size());
      std::ranges::transform(positions, entries.begin(), entry);
      return b.Constant({dtype, {std::ssize(entries)}}, entries);
    };
    const auto cells = [&](double (*pick)(double)) {
      return b.Gather(x, table(DType::kInt64, pick), axis);
    };
    if (!is_bilinear && align_corners) return cells([](double at) { return std::round(at); });
    const Value low = cells([](double at) { return std::floor(at); });
    if (!is_bilinear) return low;
    const Value high = cells([](double at) { return std::ceil(at); });
    const Value share = table(type.dtype, [](double at) { return at - std::floor(at); });
    const Value rise = b.Binary(Opcode::kSub, high, low);
    return b.Binary(Opcode::kAdd, low, b.Binary(Opcode::kMul, rise, b.AlongAxis(share, axis, 4)));
  }

  Value Lower(Builder& b, Value x) const {
    const DType dtype = b.type(x).dtype;
    if (is_bilinear) x = b.Cast(x, AccumulatorOf(dtype));
    return b.Cast(ResizeAxis(b, ResizeAxis(b, x, 3), 2), dtype);
  }
};

}  // namespace

std::vector<OpDef> IndexOps() {
  return {
      DefineOp({"Gather",
                {"x", "indices"},
                AnyDTypes(),
                "Picks along an axis with int16, int32 or int64 indices of any rank. A negative "
                "index counts from the end, and one out of range is an error.",
                /*mixes_dtypes=*/true},
               Gather()),
      DefineOp({"ResizeNearestNeighbor",
                {"x"},
                NumberDTypes(),
                "Resizes [N,C,H,W], reading the cell at or before each position, or with "
                "align_corners the nearest."},
               Resize{false}),
      DefineOp(
          {"ResizeBilinear", {"x"}, FloatDTypes(), "Resizes [N,C,H,W] by bilinear interpolation."},
          Resize{true}),
  };
}

}  // namespace opserve
