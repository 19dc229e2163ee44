// Ops that read and write slices.

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

// Evenly spaced positions on one axis.
struct Steps {
  int64_t start, step, count;
};

// Python's slice, of which an end may be left open.
Steps SliceOf(int64_t size, std::optional<int64_t> begin, std::optional<int64_t> end,
              int64_t step) {
  const int64_t back = step < 0, low = -back, high = size - back;
  const auto place = [&](std::optional<int64_t> at, int64_t open) {
    return at ? std::clamp(*at < 0 ? *at + size : *at, low, high) : open;
  };
  const int64_t from = place(begin, step < 0 ? high : low), to = place(end, step < 0 ? low : high);
  const int64_t count =
      CeilDiv(std::max<int64_t>(step < 0 ? from - to : to - from, 0), std::abs(step));
  return {count > 0 ? from : 0, count > 1 ? step : 1, count};
}

// A part of a tensor.
struct Region {
  Expr Read(Expr x) const {
    for (int axis = 0; axis < x.rank(); ++axis) {
      x = x.StridedSlice(axis, axes[axis].start, axes[axis].step, axes[axis].count);
    }
    return x.Reshape(shape);
  }

  // Zeros of the `whole` shape, with `part` in this region.
  Expr Place(Expr part, const Dims& whole) const {
    if (part.is_empty()) return Full(part.builder(), {part.dtype(), whole}, 0);
    Dims counts, before, after, between;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const auto [start, step, count] = axes[axis];
      const int64_t last = start + (count - 1) * step;
      counts.push_back(count);
      before.push_back(std::min(start, last));
      after.push_back(whole[axis] - 1 - std::max(start, last));
      between.push_back(std::abs(step) - 1);
    }
    part = part.Reshape(counts);
    for (int axis = 0; axis < part.rank(); ++axis) {
      if (axes[axis].step < 0) part = Reverse(part, axis);
    }
    return part.Wrap(part.builder().Pad(part.value(), before, after, between));
  }

  absl::StatusOr<Expr> Gradient(Expr dy, const Dims& whole) const {
    RETURN_IF_ERROR(CheckShape("dy", dy, shape, "that of the slice"));
    return Place(dy, whole);
  }

  std::vector<Steps> axes;  // One for each axis of the whole.
  Dims shape;               // Of the part, which may gain and lose axes of size 1.
};

struct Box {
  Dims begin, size;

  void Attrs(AttrVisitor& v) {
    v.Required("begin", begin, Integers{{0}}, "The first position on each axis.");
    v.Required("size", size, Integers{{-1}}, "How many elements on each. -1 is all the rest.");
  }
  absl::StatusOr<Region> In(Expr x) const {
    if (std::ssize(begin) != x.rank() || std::ssize(size) != x.rank()) {
      return BadShape("begin {} and size {} need a value for each axis of {}", begin, size,
                      x.type());
    }
    Region region;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t rest = x.dim(axis) - begin[axis], count = size[axis] == -1 ? rest : size[axis];
      if (rest < 0 || count > rest) {
        return BadShape("begin {} and size {} reach past axis {} of {}", begin, size, axis,
                        x.type());
      }
      region.axes.push_back({begin[axis], 1, count});
      region.shape.push_back(count);
    }
    return region;
  }
};

struct Slice : Box {
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Region region, In(x));
    return region.Read(x);
  }
};

struct SliceGrad : Box {
  absl::StatusOr<Expr> Lower(Expr dy, Expr x) const {
    ASSIGN_OR_RETURN(const Region region, In(x));
    return region.Gradient(dy, x.shape());
  }
};

// Integers of any size, since callers write the largest int64 for "to the end".
struct Bounds {
  AttrType Type() const { return Integers().Type(); }
  std::optional<Dims> Parse(const Attr& attr) const {
    const std::optional<std::vector<double>> numbers = Reals().Parse(attr);
    if (!numbers) return std::nullopt;
    Dims bounds;
    for (const double number : *numbers) {
      if (number != std::trunc(number)) return std::nullopt;
      bounds.push_back(static_cast<int64_t>(std::clamp(number, -0x1p53, 0x1p53)));
    }
    return bounds;
  }
};

// The items of an index such as [1:5:2, ..., None, 3], with a bit for each in the masks.
struct Subscript {
  int64_t begin_mask = 0, end_mask = 0, ellipsis_mask = 0, new_axis_mask = 0, shrink_axis_mask = 0;
  Dims begin, end, strides;

  void Attrs(AttrVisitor& v) {
    v.Optional("begin_mask", begin_mask, Integer{0}, "Bit i leaves the start of item i open.");
    v.Optional("end_mask", end_mask, Integer{0}, "Bit i leaves its end open.");
    v.Optional("ellipsis_mask", ellipsis_mask, Integer{0}, "Bit i makes it all unnamed axes.");
    v.Optional("new_axis_mask", new_axis_mask, Integer{0}, "Bit i makes it a new axis of size 1.");
    v.Optional("shrink_axis_mask", shrink_axis_mask, Integer{0},
               "Bit i makes it the index begin[i], whose axis is dropped.");
    v.Required("begin", begin, Bounds(), "Where each item starts, as in Python.");
    v.Required("end", end, Bounds(), "Where it stops.");
    v.Required("strides", strides, Bounds(), "Its step, which may be negative.");
  }
  absl::Status Check() const {
    if (end.size() != begin.size() || strides.size() != begin.size()) {
      return BadAttribute("begin", "{}, end {} and strides {} must be equally long", begin, end,
                          strides);
    }
    if (std::ranges::count(strides, 0) > 0)
      return BadAttribute("strides", "must not hold 0, got {}", strides);
    if (std::popcount<uint64_t>(ellipsis_mask) <= 1) return absl::OkStatus();
    return BadAttribute("ellipsis_mask", "may have only one bit set, got {}", ellipsis_mask);
  }

  static bool Has(int64_t mask, int64_t item) { return item < 32 && ((mask >> item) & 1) != 0; }

  absl::StatusOr<Region> In(const TensorType& whole) const {
    int64_t unnamed = whole.rank();
    for (int64_t i = 0; i < std::ssize(begin); ++i)
      unnamed -= !Has(ellipsis_mask | new_axis_mask, i);
    if (unnamed < 0) return BadAttribute("begin", "{} indexes more axes than {} has", begin, whole);
    Region region;
    const auto next_size = [&] { return whole.shape[region.axes.size()]; };
    const auto keep = [&](const Steps& steps) {
      region.axes.push_back(steps);
      region.shape.push_back(steps.count);
    };
    const auto keep_unnamed = [&] {
      for (; unnamed > 0; --unnamed) keep({0, 1, next_size()});
    };
    for (int64_t i = 0; i < std::ssize(begin); ++i) {
      if (Has(ellipsis_mask, i)) {
        keep_unnamed();
      } else if (Has(new_axis_mask, i)) {
        region.shape.push_back(1);
      } else if (!Has(shrink_axis_mask, i)) {
        keep(SliceOf(next_size(), Has(begin_mask, i) ? std::nullopt : std::optional(begin[i]),
                     Has(end_mask, i) ? std::nullopt : std::optional(end[i]), strides[i]));
      } else if (begin[i] >= -next_size() && begin[i] < next_size()) {
        region.axes.push_back({begin[i] < 0 ? begin[i] + next_size() : begin[i], 1, 1});
      } else {
        return Error(Reason::kIndexOutOfRange, "index {} is out of range for axis {} of {}",
                     begin[i], region.axes.size(), whole);
      }
    }
    keep_unnamed();
    return region;
  }
};

struct StridedSlice : Subscript {
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Region region, In(x.type()));
    return region.Read(x);
  }
};

struct StridedSliceGrad : Subscript {
  Dims shapex;

  void Attrs(AttrVisitor& v) {  // NOLINT(bugprone-derived-method-shadowing-base-method)
    Subscript::Attrs(v);
    v.Required("shapex", shapex, Integers{{0}}, "The shape of what was sliced.");
  }
  absl::StatusOr<Expr> Lower(Expr dy) const {
    RETURN_IF_ERROR(ValidateType({dy.dtype(), shapex}));
    ASSIGN_OR_RETURN(const Region region, In({dy.dtype(), shapex}));
    return region.Gradient(dy, shapex);
  }
};

struct TensorCopySlices : Subscript {
  absl::StatusOr<Expr> Lower(Expr x, Expr value) const {
    ASSIGN_OR_RETURN(const Region region, In(x.type()));
    while (value.rank() > std::ssize(region.shape) && value.dim(0) == 1) value = value.Squeeze({0});
    RETURN_IF_ERROR(CheckBroadcastsTo("value", value, region.shape));
    const Expr is_inside =
        region.Place(Full(x.builder(), {DType::kBool, region.shape}, 1), x.shape());
    return Where(is_inside, region.Place(value.Broadcast(region.shape), x.shape()), x);
  }
};

}  // namespace

std::vector<OpDef> SliceOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
  constexpr std::string_view kBox = R"({"begin": [1, 0], "size": [2, -1]})";
  constexpr std::string_view kSteps = R"({"begin": [1, -1], "end": [3, 0], "strides": [1, -2]})";
  return {
      DefineOp({.name = "Slice",
                .inputs = {Shaped("x", "4B")},
                .dtypes = any,
                .doc = "Consecutive elements on each axis.",
                .call = {"x", "begin", "size"},
                .example = kBox},
               Slice()),
      DefineOp({.name = "SliceGrad",
                .inputs = {Shaped("dy", "2B"), Shaped("x", "4B")},
                .dtypes = any,
                .doc = "The gradient of Slice: dy among zeros, in the shape of x.",
                .call = {"dy", "x", "begin", "size"},
                .example = kBox},
               SliceGrad()),
      DefineOp({.name = "StridedSlice",
                .inputs = {Shaped("x", "45*")},
                .dtypes = any,
                .doc = "NumPy's basic indexing.",
                .call = {"x", "begin", "end", "strides"},
                .example = kSteps},
               StridedSlice()),
      DefineOp(
          {.name = "StridedSliceGrad",
           .inputs = {Shaped("dy", "22")},
           .dtypes = any,
           .doc = "The gradient of StridedSlice: dy among zeros.",
           .call = {"dy", "shapex", "begin", "end", "strides"},
           .example = R"({"shapex": [4, 5], "begin": [1, -1], "end": [3, 0], "strides": [1, -2]})"},
          StridedSliceGrad()),
      DefineOp({.name = "TensorCopySlices",
                .inputs = {Shaped("x", "45*"), Shaped("value", "22*")},
                .dtypes = any,
                .doc = "x with value broadcast into the part that StridedSlice would read.",
                .call = {"x", "value", "begin", "end", "strides"},
                .example = kSteps},
               TensorCopySlices()),
  };
}

}  // namespace opserve::ops::mindspore
