// Ops that change a shape, and keep the elements as they are.

#include "kernels/ops/lib/shape.h"

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

struct Identity {
  static constexpr bool kTakesDynamicSizes = true;

  Exprs Lower(std::span<const Expr> x) const { return Exprs(x.begin(), x.end()); }
};

struct Reshape {
  static constexpr bool kTakesDynamicSizes = true;

  Dims shape;

  void Attrs(AttrVisitor& v) {
    v.Required("shape", shape, Integers{{-1}}, "The new sizes. One may be -1, for what is left.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    Dims given = shape, sizes = shape;
    const size_t left_open = Erase(given, -1);
    if (left_open > 1) return BadAttribute("shape", "may hold only one -1, got {}", shape);
    const int64_t count = ProductOrDynamic(x.shape()), known = ProductOrDynamic(given);
    if (count != kDynamic) {
      if (left_open == 1 ? known == 0 || count % known != 0 : count != known) {
        return BadAttribute("shape", "{} does not fit the {} elements of {}", shape, count,
                            x.type());
      }
      if (left_open == 1) *std::ranges::find(sizes, -1) = count / known;
    }
    RETURN_IF_ERROR(CheckSizeFits({x.dtype(), sizes}));
    return x.Reshape(std::move(sizes));
  }
};

struct Flatten {
  static constexpr bool kTakesDynamicSizes = true;

  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank));
    const Dims shape = x.shape();
    return x.Reshape({shape[0], ProductOrDynamic({shape.begin() + 1, shape.end()})});
  }
};

struct Transpose {
  static constexpr bool kTakesDynamicSizes = true;

  Dims perm;

  void Attrs(AttrVisitor& v) {
    v.Required("perm", perm, Integers(), "For each axis of the result, the axis of x that it is.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    Dims axes = perm;
    for (int64_t& axis : axes) {
      ASSIGN_OR_RETURN(axis, ResolveAxis("perm", axis, x));
    }
    if (!std::ranges::is_permutation(axes, Iota(x.rank()))) {
      return BadAttribute("perm", "must name each axis of {} once, got {}", x.type(), perm);
    }
    return x.Transpose(std::move(axes));
  }
};

struct ExpandDims {
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Required("axis", axis, Integer(), "Its place in the result."); }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Dims added, ResolveAxes("axis", {axis}, x.rank() + 1));
    return Unsqueeze(x, static_cast<int>(added[0]));
  }
};

struct Squeeze {
  Dims axis;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integers{.or_one = true}, "Which to remove. None stands for all.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    return axis.empty() ? ops::Squeeze(x) : ops::Squeeze(x, "axis", axis);
  }
};

struct BroadcastTo {
  Dims shape;

  void Attrs(AttrVisitor& v) {
    v.Required("shape", shape, Integers{{-1}}, "The result's sizes. -1 keeps that of x.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    Dims sizes = shape;
    const int64_t added = std::ssize(sizes) - x.rank();
    for (int64_t axis = std::max<int64_t>(added, 0); axis < std::ssize(sizes); ++axis) {
      if (sizes[axis] == -1) sizes[axis] = x.dim(axis - added);
    }
    if (std::ranges::count(sizes, -1) > 0 || BroadcastShapes(sizes, x.shape()) != sizes) {
      return BadAttribute("shape", "must be one that {} broadcasts to, got {}", x.type(), shape);
    }
    RETURN_IF_ERROR(ValidateType({x.dtype(), sizes}));
    return x.Broadcast(std::move(sizes));
  }
};

struct DynamicBroadcastGradientArgs {
  Dims s0, s1;

  void Attrs(AttrVisitor& v) {
    v.Required("s0", s0, Integers{{0}}, "The first shape.");
    v.Required("s1", s1, Integers{{0}}, "The second shape.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering) const {
    const std::optional<Dims> both = BroadcastShapes(s0, s1);
    if (!both) return BadShape("s0 {} and s1 {} do not broadcast", s0, s1);
    Exprs results;
    for (const Dims& shape : {s0, s1}) {
      const Dims sizes = Joined({Dims(both->size() - shape.size(), 1), shape});
      Dims axes = Iota(static_cast<int>(sizes.size()));
      EraseIf(axes, [&](int64_t axis) { return s0 == s1 || sizes[axis] != 1; });
      results.push_back(Ints(lowering, axes));
    }
    return results;
  }
};

struct Meshgrid {
  std::string indexing = "xy";

  void Attrs(AttrVisitor& v) {
    v.Optional("indexing", indexing, OneOf{{"xy", "ij"}}, "xy swaps the first two axes.");
  }
  absl::StatusOr<Exprs> Lower(std::span<const Expr> vectors) const {
    const int rank = static_cast<int>(vectors.size());
    Dims axes = Iota(rank), shape(rank);
    if (indexing == "xy" && rank > 1) std::swap(axes[0], axes[1]);
    for (int i = 0; i < rank; ++i) {
      RETURN_IF_ERROR(CheckRank("each input", vectors[i], 0, 1));
      shape[axes[i]] = vectors[i].count();
    }
    RETURN_IF_ERROR(ValidateType({vectors[0].dtype(), shape}));
    Exprs grids;
    for (int i = 0; i < rank; ++i) {
      grids.push_back(vectors[i].AlongAxis(static_cast<int>(axes[i]), rank).Broadcast(shape));
    }
    return grids;
  }
};

// What the two ops on orders of axes share.
struct Formats {
  std::string src_format = "NHWC", dst_format = "NCHW";

  void Attrs(AttrVisitor& v) {
    v.Optional("src_format", src_format, OneOf{{"NHWC", "NCHW"}}, "The order of the axes before.");
    v.Optional("dst_format", dst_format, OneOf{{"NHWC", "NCHW"}}, "Their order after.");
  }
  // For each axis of dst_format, its number in src_format.
  Expr Sources(Builder& builder) const {
    Dims axes;
    for (const char axis : dst_format) axes.push_back(static_cast<int64_t>(src_format.find(axis)));
    return Ints(builder, axes);
  }
};

struct DataFormatDimMap : Formats {
  Expr Lower(Expr x) const {
    return Sources(x.builder()).Cast(x.dtype()).Gather(x.Apply(Opcode::kRemainder, 4), 0);
  }
};

struct DataFormatVecPermute : Formats {
  absl::StatusOr<Expr> Lower(Expr x) const {
    if (x.shape() != Dims{4} && x.shape() != Dims{4, 2}) {
      return BadShape("x must have the shape [4] or [4,2], got {}", x.type());
    }
    return x.Gather(Sources(x.builder()), 0);
  }
};

}  // namespace

std::vector<OpDef> ShapeOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
  const std::vector<OutputSchema> several = {{"y", Arity::kOneOrMore}};
  return {
      DefineOp({.name = "Identity",
                .inputs = {OneOrMore(Mixed("x"))},
                .dtypes = any,
                .doc = "Returns each of its inputs.",
                .outputs = several},
               Identity()),
      DefineOp({.name = "Reshape",
                .inputs = {"x"},
                .dtypes = any,
                .doc = "The same elements in another shape.",
                .call = {"x", "shape"}},
               Reshape()),
      DefineOp({"Flatten", {"x"}, any, "Merges all axes after the first into one."}, Flatten()),
      DefineOp({.name = "Transpose",
                .inputs = {"x"},
                .dtypes = any,
                .doc = "Reorders the axes.",
                .call = {"x", "perm"}},
               Transpose()),
      DefineOp({.name = "ExpandDims",
                .inputs = {Shaped("x", "*")},
                .dtypes = any,
                .doc = "Inserts an axis of size 1.",
                .call = {"x", "axis"},
                .example = R"({"axis": -1})"},
               ExpandDims()),
      DefineOp({"Squeeze", {Shaped("x", "A1B1")}, any, "Removes axes of size 1."}, Squeeze()),
      DefineOp({.name = "BroadcastTo",
                .inputs = {Shaped("x", "A1")},
                .dtypes = any,
                .doc = "Repeats x along its axes of size 1, and along new first ones.",
                .example = R"({"shape": [2, -1, 3]})"},
               BroadcastTo()),
      DefineOp({.name = "DynamicBroadcastGradientArgs",
                .dtypes = {DType::kInt64},
                .doc = "For each of two shapes, the axes over which its gradient is summed when "
                       "they broadcast.",
                .outputs = {{"r0"}, {"r1"}},
                .call = {"s0", "s1"},
                .example = R"({"s0": [4, 2, 1], "s1": [2, 3]})"},
               DynamicBroadcastGradientArgs()),
      DefineOp({.name = "Meshgrid",
                .inputs = {OneOrMore(Shaped("x", "A"))},
                .dtypes = any,
                .doc = "Broadcasts each vector over a grid that has an axis for each.",
                .outputs = several},
               Meshgrid()),
      DefineOp({"DataFormatDimMap",
                {Shaped("x", "*")},
                IndexDTypes(),
                "The number in src_format of each axis of dst_format in x, modulo 4."},
               DataFormatDimMap()),
      DefineOp({"DataFormatVecPermute",
                {Shaped("x", "42")},
                IndexDTypes(),
                "Reorders four values, or pairs, from src_format to dst_format."},
               DataFormatVecPermute()),
  };
}

}  // namespace opserve::ops::mindspore
