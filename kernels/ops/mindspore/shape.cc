#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve {
namespace {

struct Identity {
  absl::StatusOr<Types> Infer(std::span<const TensorType> x) const {
    return Types(x.begin(), x.end());
  }
  Values Lower(Builder&, std::span<const Value> x) const { return {x.begin(), x.end()}; }
};

struct Padding {
  int64_t pad_dim_size = 8;

  void Attrs(AttrVisitor& v) {
    v.Optional("pad_dim_size", pad_dim_size, Integer{1}, "The size of the result's last axis.");
  }
  absl::StatusOr<TensorType> Infer(const TensorType& x) const {
    if (x.rank() < 2 || !MayEqual(x.dim(-1), 1)) {
      return BadShape("x must have rank 2 or more and a last axis of size 1, got {}", x);
    }
    return x.WithDim(-1, pad_dim_size);
  }
  Value Lower(Builder& b, Value x) const {
    Dims before(b.type(x).rank()), after = before;
    after.back() = pad_dim_size - 1;
    return b.Pad(x, before, after);
  }
};

struct Pad {
  std::vector<Dims> paddings;

  void Attrs(AttrVisitor& v) {
    v.Required("paddings", paddings, IntegerPairs{{0}}, "[before, after] for each axis in turn.");
  }
  absl::StatusOr<TensorType> Infer(TensorType x) const {
    if (paddings.size() != x.shape.size()) {
      return BadAttribute("paddings", "needs a pair for each axis of {}, got {}", x, paddings);
    }
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis) != kDynamic) x.shape[axis] += paddings[axis][0] + paddings[axis][1];
    }
    return x;
  }
  Value Lower(Builder& b, Value x) const {
    Dims before, after;
    for (const Dims& pair : paddings) {
      before.push_back(pair[0]);
      after.push_back(pair[1]);
    }
    return b.Pad(x, before, after);
  }
};

struct Concat {
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis to join along."); }
  absl::StatusOr<TensorType> Infer(std::span<const TensorType> inputs) const {
    RETURN_IF_ERROR(CheckAxis("axis", axis, inputs[0]));
    TensorType result = inputs[0].WithDim(axis, kDynamic);
    int64_t total = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorType& x = inputs[i];
      if (!MayEqual(x.shape, result.shape)) {
        return BadShape(
            "the shapes may differ only on axis {}, but input 0 is {} and input {} is {}", axis,
            inputs[0], i, x);
      }
      const bool is_known = total != kDynamic && x.dim(axis) != kDynamic;
      total = is_known ? Narrow(WideSize{total} + x.dim(axis)) : kDynamic;
    }
    return result.WithDim(axis, total);
  }
  Value Lower(Builder& b, std::span<const Value> inputs) const {
    return b.Concat({inputs.begin(), inputs.end()}, FromFront(axis, b.type(inputs[0]).rank()));
  }
};

struct Split {
  int64_t axis = 0, output_num = 1;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to cut along.");
    v.Optional("output_num", output_num, Integer{1, 65536}, "How many equal parts.");
  }
  absl::StatusOr<Types> Infer(const TensorType& x) const {
    RETURN_IF_ERROR(CheckAxis("axis", axis, x));
    if (x.dim(axis) == kDynamic) return Types(output_num, x);
    if (x.dim(axis) % output_num != 0) {
      return BadAttribute("output_num", "must divide axis {} of {}, got {}", axis, x, output_num);
    }
    return Types(output_num, x.WithDim(axis, x.dim(axis) / output_num));
  }
  Values Lower(Builder& b, Value x) const {
    const int along = FromFront(axis, b.type(x).rank());
    const int64_t size = b.type(x).dim(along) / output_num;
    Values parts(output_num);
    for (int64_t i = 0; i < output_num; ++i) parts[i] = b.Slice(x, along, i * size, size);
    return parts;
  }
};

struct Reshape {
  Dims shape;

  void Attrs(AttrVisitor& v) {
    v.Required("shape", shape, Integers{{-1}}, "The new sizes. One may be -1, for what is left.");
  }
  absl::StatusOr<TensorType> Infer(const TensorType& x) const {
    Dims given = shape;
    const size_t left_open = Erase(given, -1);
    if (left_open > 1) return BadAttribute("shape", "may hold only one -1, got {}", shape);
    TensorType result{x.dtype, shape};
    const int64_t count = ProductOrDynamic(x.shape), known = ProductOrDynamic(given);
    if (count == kDynamic) return result;
    if (left_open == 1 ? known == 0 || count % known != 0 : count != known) {
      return BadAttribute("shape", "{} does not fit the {} elements of {}", shape, count, x);
    }
    if (left_open == 1) *std::ranges::find(result.shape, -1) = count / known;
    return result;
  }
  Value Lower(Builder& b, Value x) const { return b.Reshape(x, Infer(b.type(x))->shape); }
};

struct Flatten {
  absl::StatusOr<TensorType> Infer(const TensorType& x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank));
    return TensorType{x.dtype, {x.dim(0), ProductOrDynamic({x.shape.begin() + 1, x.shape.end()})}};
  }
  Value Lower(Builder& b, Value x) const { return b.Reshape(x, Infer(b.type(x))->shape); }
};

struct Transpose {
  Dims perm;

  void Attrs(AttrVisitor& v) {
    v.Required("perm", perm, Integers(), "For each axis of the result, the axis of x that it is.");
  }
  Dims Permutation(int rank) const {
    Dims axes = perm;
    for (int64_t& axis : axes) axis = FromFront(axis, rank);
    return axes;
  }
  absl::StatusOr<TensorType> Infer(const TensorType& x) const {
    for (const int64_t axis : perm) RETURN_IF_ERROR(CheckAxis("perm", axis, x));
    if (!std::ranges::is_permutation(Permutation(x.rank()), Iota(x.rank()))) {
      return BadAttribute("perm", "must name each axis of {} once, got {}", x, perm);
    }
    TensorType result{x.dtype, {}};
    for (const int64_t axis : perm) result.shape.push_back(x.dim(axis));
    return result;
  }
  Value Lower(Builder& b, Value x) const { return b.Transpose(x, Permutation(b.type(x).rank())); }
};

template <typename Rules>
OpDef Define(std::string_view name, std::string_view input, std::string_view doc) {
  return DefineOp({name, {input}, AnyDTypes(), doc}, Rules());
}

}  // namespace

std::vector<OpDef> ShapeOps() {
  return {
      DefineOp(
          {"Identity", {"x..."}, AnyDTypes(), "Returns each of its inputs.", /*mixes_dtypes=*/true},
          Identity()),
      Define<Padding>("Padding", "x", "Extends a last axis of size 1 with zeros."),
      Define<Pad>("Pad", "x", "Puts zeros before and after each axis."),
      Define<Concat>("Concat", "x...", "Joins tensors along an axis."),
      Define<Split>("Split", "x", "Cuts x into equal parts, with one output for each."),
      Define<Reshape>("Reshape", "x", "The same elements in another shape."),
      Define<Flatten>("Flatten", "x", "Merges all axes after the first into one."),
      Define<Transpose>("Transpose", "x", "Reorders the axes."),
  };
}

}  // namespace opserve
