// Ops that join, cut, repeat and reorder.

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

constexpr int64_t kMaxParts = 65536;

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
    v.Optional("output_num", output_num, Integer{1, kMaxParts}, "How many equal parts.");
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

struct ParallelConcat {
  absl::StatusOr<Expr> Lower(std::span<const Expr> inputs) const {
    for (const Expr input : inputs) {
      if (input.rank() == 0 || input.dim(0) != 1) {
        return BadShape("each input must have a first axis of size 1, got {}", input.type());
      }
    }
    return Concat().Lower(inputs);
  }
};

struct ConcatOffset {
  std::optional<int64_t> count;
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("N", count, Integer{1}, "The number of inputs, if it is to be checked.");
    v.Optional("axis", axis, Integer(), "The axis to join along.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, std::span<const Expr> inputs) const {
    if (count && *count != std::ssize(inputs)) {
      return BadAttribute("N", "must be the number of inputs, {}, got {}", inputs.size(), *count);
    }
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, inputs[0]));
    RETURN_IF_ERROR(CheckJoinable(inputs, along));
    Dims all, offset(inputs[0].rank());
    for (const Expr input : inputs) {
      all.insert(all.end(), offset.begin(), offset.end());
      offset[along] += input.dim(along);
    }
    return Ints(lowering, all).Reshape({std::ssize(inputs), inputs[0].rank()});
  }
};

struct SplitV {
  Dims size_splits;
  int64_t split_dim = 0, num_split = 1;

  void Attrs(AttrVisitor& v) {
    v.Required("size_splits", size_splits, Integers{{-1}},
               "The sizes. One may be -1, for the rest.");
    v.Required("split_dim", split_dim, Integer(), "The axis to cut along.");
    v.Required("num_split", num_split, Integer{1, kMaxParts}, "How many sizes there are.");
  }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("split_dim", split_dim, x));
    Dims sizes = size_splits;
    const auto left = [&] { return x.dim(along) - std::reduce(sizes.begin(), sizes.end()); };
    if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) *rest += left();
    if (std::ssize(sizes) != num_split || left() != 0 || std::ranges::min(sizes) < 0) {
      return BadAttribute("size_splits", "must be {} sizes that add up to {}, got {}", num_split,
                          x.dim(along), size_splits);
    }
    return ops::Split(x, along, sizes);
  }
};

struct Stack {
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "Its place in the result."); }
  absl::StatusOr<Expr> Lower(std::span<const Expr> inputs) const {
    ASSIGN_OR_RETURN(const Dims added, ResolveAxes("axis", {axis}, inputs[0].rank() + 1));
    for (const Expr input : inputs) {
      RETURN_IF_ERROR(CheckShape("each input", input, inputs[0].shape(), "that of the first"));
    }
    return ops::Stack(inputs, static_cast<int>(added[0]));
  }
};

struct Unstack {
  int64_t axis = 0;
  std::optional<int64_t> num;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to take apart.");
    v.Optional("num", num, Integer{1, kMaxParts}, "Its size, if that is to be checked.");
  }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    const int64_t size = x.dim(along);
    if (num && *num != size) {
      return BadAttribute("num", "must be the size of axis {} of {}, got {}", axis, x.type(), *num);
    }
    if (size < 1 || size > kMaxParts) {
      return BadShape("axis {} of {} must have a size from 1 to {}", axis, x.type(), kMaxParts);
    }
    Exprs parts = ops::Split(x, along, Dims(size, 1));
    for (Expr& part : parts) part = part.Squeeze({along});
    return parts;
  }
};

struct Tile {
  Dims multiples;

  void Attrs(AttrVisitor& v) {
    v.Required("multiples", multiples, Integers{{0}},
               "How often, for each axis. Any more than x has axes add first ones.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    if (std::ssize(multiples) < x.rank() || std::ssize(multiples) > kMaxRank) {
      return BadAttribute("multiples", "must hold from {} to {} counts for {}, got {}", x.rank(),
                          kMaxRank, x.type(), multiples);
    }
    return ops::Tile(x.Reshape(Joined({Dims(multiples.size() - x.rank(), 1), x.shape()})),
                     multiples);
  }
};

struct ReverseV2 {
  Dims axis;

  void Attrs(AttrVisitor& v) { v.Required("axis", axis, Integers(), "The axes to reverse."); }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Dims axes, ResolveAxes("axis", axis, x.rank()));
    for (const int64_t along : axes) x = Reverse(x, static_cast<int>(along));
    return x;
  }
};

struct ReverseSequence {
  int64_t seq_dim = 0, batch_dim = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("seq_dim", seq_dim, Integer(), "The axis along which sequences run.");
    v.Optional("batch_dim", batch_dim, Integer(), "The axis that has a length for each index.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr seq_lengths) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("seq_dim", seq_dim, x));
    ASSIGN_OR_RETURN(const int batch, ResolveAxis("batch_dim", batch_dim, x));
    if (along == batch) return BadAttribute("seq_dim", "and batch_dim are both axis {}", along);
    RETURN_IF_ERROR(CheckShape("seq_lengths", seq_lengths, {x.dim(batch)}, "by batch_dim"));
    return ops::ReverseSequence(x, seq_lengths, along, batch);
  }
};

struct Roll {
  Dims shift, axis;

  void Attrs(AttrVisitor& v) {
    v.Required("shift", shift, Integers{.or_one = true}, "How far elements move toward the end.");
    v.Required("axis", axis, Integers{.or_one = true}, "The axis of each shift.");
  }
  absl::Status Check() const {
    if (!shift.empty() && shift.size() == axis.size()) return absl::OkStatus();
    return BadAttribute("shift", "needs a value for each of axis {}, and at least one, got {}",
                        axis, shift);
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    Dims totals(x.rank());
    for (size_t i = 0; i < axis.size(); ++i) {
      ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis[i], x));
      totals[along] += shift[i];
    }
    for (int along = 0; along < x.rank() && !x.is_empty(); ++along) {
      const int64_t size = x.dim(along), moved = (totals[along] % size + size) % size;
      const Exprs parts = ops::Split(x, along, {size - moved, moved});
      x = ops::Concat(std::array{parts[1], parts[0]}, along);
    }
    return x;
  }
};

}  // namespace

std::vector<OpDef> CopyOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
  const std::vector<OutputSchema> parts = {{"y", Arity::kOneOrMore}};
  return {
      DefineOp({"Concat", {OneOrMore("x")}, any, "Joins tensors along an axis."}, Concat()),
      DefineOp({"ParallelConcat",
                {OneOrMore(Shaped("values", "1*"))},
                any,
                "Joins tensors along their first axis, which has size 1."},
               ParallelConcat()),
      DefineOp({"ConcatOffset",
                {OneOrMore(Shaped("x", "AB"))},
                any,
                "An int64 row for each input: where Concat puts its first element."},
               ConcatOffset()),
      DefineOp({.name = "Split",
                .inputs = {"x"},
                .dtypes = any,
                .doc = "Cuts x into equal parts, with one output for each.",
                .outputs = parts},
               Split()),
      DefineOp({.name = "SplitV",
                .inputs = {Shaped("x", "A5")},
                .dtypes = any,
                .doc = "Cuts x into parts of given sizes, with one output for each.",
                .outputs = parts,
                .example = R"({"size_splits": [2, -1], "split_dim": 1, "num_split": 2})"},
               SplitV()),
      DefineOp({"Stack",
                {OneOrMore(Shaped("x", "*"))},
                any,
                "Joins tensors of one shape along a new axis."},
               Stack()),
      DefineOp({.name = "Unstack",
                .inputs = {Shaped("x", "3*")},
                .dtypes = any,
                .doc = "An output for each slice along an axis, without that axis.",
                .outputs = parts},
               Unstack()),
      DefineOp({.name = "Tile",
                .inputs = {Shaped("x", "AB")},
                .dtypes = any,
                .doc = "Repeats x along each axis.",
                .call = {"x", "multiples"},
                .example = R"({"multiples": [2, 1, 3]})"},
               Tile()),
      DefineOp({.name = "ReverseV2",
                .inputs = {Shaped("x", "ABC")},
                .dtypes = any,
                .doc = "Reverses axes.",
                .example = R"({"axis": [0, -1]})"},
               ReverseV2()),
      DefineOp({.name = "ReverseSequence",
                .inputs = {Shaped("x", "NT*"), Indexing(Shaped(Index("seq_lengths"), "N"), 'T')},
                .dtypes = any,
                .doc = "Reverses the first seq_lengths elements of each sequence.",
                .fails_on_data = true,
                .example = R"({"seq_dim": 1})"},
               ReverseSequence()),
      DefineOp(
          {.name = "Roll",
           .inputs = {Shaped("x", "AB")},
           .dtypes = any,
           .doc = "Shifts elements along axes. Those that leave at one end enter at the other.",
           .example = R"({"shift": [1, -2], "axis": [0, 1]})"},
          Roll()),
  };
}

}  // namespace opserve::ops::mindspore
