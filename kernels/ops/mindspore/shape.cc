#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

struct Identity {
  static constexpr bool kTakesDynamicSizes = true;

  Exprs Lower(std::span<const Expr> x) const { return Exprs(x.begin(), x.end()); }
};

struct Padding {
  static constexpr bool kTakesDynamicSizes = true;

  int64_t pad_dim_size = 8;

  void Attrs(AttrVisitor& v) {
    v.Optional("pad_dim_size", pad_dim_size, Integer{1}, "The size of the result's last axis.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    if (x.rank() < 2 || !MayEqual(x.dim(-1), 1)) {
      return BadShape("x must have rank 2 or more and a last axis of size 1, got {}", x.type());
    }
    RETURN_IF_ERROR(CheckSizeFits(x.type().WithDim(-1, pad_dim_size)));
    Dims after(x.rank());
    after.back() = pad_dim_size - 1;
    return x.Reshape(x.type().WithDim(-1, 1).shape).Pad(Dims(x.rank()), std::move(after));
  }
};

struct Pad {
  static constexpr bool kTakesDynamicSizes = true;

  std::vector<Dims> paddings;

  void Attrs(AttrVisitor& v) {
    v.Required("paddings", paddings, IntegerPairs{{0}}, "[before, after] for each axis in turn.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    if (std::ssize(paddings) != x.rank()) {
      return BadAttribute("paddings", "needs a pair for each axis of {}, got {}", x.type(),
                          paddings);
    }
    Dims before, after;
    for (const Dims& pair : paddings) {
      before.push_back(pair[0]);
      after.push_back(pair[1]);
    }
    return x.Pad(std::move(before), std::move(after));
  }
};

struct Concat {
  static constexpr bool kTakesDynamicSizes = true;

  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis to join along."); }
  absl::StatusOr<Expr> Lower(std::span<const Expr> inputs) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, inputs[0]));
    RETURN_IF_ERROR(CheckJoinable(inputs, static_cast<int>(axis)));
    return ops::Concat(inputs, along);
  }
};

struct Split {
  static constexpr bool kTakesDynamicSizes = true;

  int64_t axis = 0, output_num = 1;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to cut along.");
    v.Optional("output_num", output_num, Integer{1, 65536}, "How many equal parts.");
  }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    if (x.dim(along) == kDynamic) return Exprs(output_num, x);
    if (x.dim(along) % output_num != 0) {
      return BadAttribute("output_num", "must divide axis {} of {}, got {}", axis, x.type(),
                          output_num);
    }
    return ops::Split(x, along, Dims(output_num, x.dim(along) / output_num));
  }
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

template <typename Rules>
OpDef Define(std::string_view name, const InputSchema& input, std::string_view doc) {
  return DefineOp({name, {input}, AnyDTypes(), doc}, Rules());
}

}  // namespace

std::vector<OpDef> ShapeOps() {
  return {
      Define<Identity>("Identity", OneOrMore(Mixed("x")), "Returns each of its inputs."),
      Define<Padding>("Padding", "x", "Extends a last axis of size 1 with zeros."),
      Define<Pad>("Pad", "x", "Puts zeros before and after each axis."),
      Define<Concat>("Concat", OneOrMore("x"), "Joins tensors along an axis."),
      Define<Split>("Split", "x", "Cuts x into equal parts, with one output for each."),
      Define<Reshape>("Reshape", "x", "The same elements in another shape."),
      Define<Flatten>("Flatten", "x", "Merges all axes after the first into one."),
      Define<Transpose>("Transpose", "x", "Reorders the axes."),
  };
}

}  // namespace opserve::ops::mindspore
