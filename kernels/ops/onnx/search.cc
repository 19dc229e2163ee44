// Ops that find positions.

#include "kernels/ops/lib/search.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/distinct.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

using prim::Reduction;

struct ArgExtreme {
  Reduction extreme;
  int64_t axis = 0;
  bool keepdims = true, select_last_index = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to search.");
    v.Optional("keepdims", keepdims, Flag(), "Whether it stays, with size 1.");
    v.Optional("select_last_index", select_last_index, Flag(), "Whether the last of equals wins.");
  }
  absl::StatusOr<Expr> Lower(Expr data) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, data));
    if (data.dim(along) == 0)
      return BadShape("data is empty along axis {}: {}", along, data.type());
    const Expr found = ops::ArgExtreme(extreme, data, along, select_last_index);
    return keepdims ? found : found.Squeeze({along});
  }
};

struct TopK {
  int64_t axis = -1;
  bool largest = true, sorted = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to search.");
    v.Optional("largest", largest, Flag(), "Whether to find the largest, or the smallest.");
    v.Optional("sorted", sorted, Flag(), "With 0 any order would do, and it is still sorted.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x, Expr k) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    ASSIGN_OR_RETURN(const int64_t count, KnownInt(lowering, "K", k));
    const int64_t size = x.dim(along);
    if (count < 0 || count > size) return BadShape("K must be in [0, {}], got {}", size, count);
    const auto [values, positions] = ops::TopK(x, along, count, largest);
    return Exprs{values, positions};
  }
};

struct NonZero {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x) const {
    return CoordinatesOfNonZero(lowering, x);
  }
};

struct Hardmax {
  int64_t axis = -1;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis to search."); }
  absl::StatusOr<Expr> Lower(Expr input) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, input));
    if (input.is_empty()) return input;
    const Expr best = ops::ArgExtreme(Reduction::kMax, input, along, /*prefers_last=*/false);
    return Equal(Coordinate(input, along), best).Cast(input.dtype());
  }
};

struct Compress {
  std::optional<int64_t> axis;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to select on. By default input is flat.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr input, Expr condition) const {
    RETURN_IF_ERROR(CheckRank("condition", condition, 1));
    const Expr whole = axis ? input : input.Flat();
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis.value_or(0), whole));
    ASSIGN_OR_RETURN(const Expr kept, FindNonZero(lowering, condition));
    return Gather(whole, kept, along);
  }
};

struct Unique {
  std::optional<int64_t> axis;
  bool sorted = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(),
               "The axis whose slices are compared. By default X is flat.");
    v.Optional("sorted", sorted, Flag(),
               "Whether Y ascends, or has the order of first occurrence.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x) const {
    const Expr whole = axis ? x : x.Flat();
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis.value_or(0), whole));
    const Expr slices = whole.MoveAxis(along, 0), order = OrderOfSlices(slices);
    const Runs runs = Runs::Of(slices.Gather(order, 0));
    ASSIGN_OR_RETURN(const Expr starts, FindNonZero(lowering, runs.starts));
    Expr firsts = order.Gather(starts, 0), counts = runs.Lengths(starts);
    Expr inverse = Unpermute(runs.numbers, order);
    if (!sorted) {
      const auto [ascending, earliest] = Sort(firsts, 0);
      firsts = ascending;
      counts = counts.Gather(earliest, 0);
      inverse = Unpermute(Arange(lowering, firsts.count()), earliest).Gather(inverse, 0);
    }
    return Exprs{whole.Gather(firsts, along), firsts, inverse, counts};
  }
};

}  // namespace

std::vector<OpDef> SearchOps() {
  const std::vector<DType> numbers = NumberDTypes();
  return {
      DefineOp({"onnx.ArgMax", {"data"}, numbers, "The index of the largest value. NaN wins."},
               ArgExtreme{Reduction::kMax}),
      DefineOp({"onnx.ArgMin", {"data"}, numbers, "The index of the smallest value. NaN wins."},
               ArgExtreme{Reduction::kMin}),
      DefineOp({.name = "onnx.TopK",
                .inputs = {"X", Index("K")},
                .dtypes = numbers,
                .doc = "The K most extreme values along an axis. Equal ones keep their order.",
                .outputs = {{"Values"}, {"Indices"}}},
               TopK()),
      DefineOp({"onnx.NonZero",
                {"X"},
                AnyDTypes(),
                "The coordinates of the elements that are not 0, with a row for each axis."},
               NonZero()),
      DefineOp({"onnx.Hardmax",
                {"input"},
                FloatDTypes(),
                "1 at the first largest value along an axis, and 0 elsewhere. NaN wins.",
                Family::kSoftmax},
               Hardmax()),
      DefineOp({.name = "onnx.Compress",
                .inputs = {Shaped("input", "N*"), Shaped(Mask("condition"), "N")},
                .dtypes = AnyDTypes(),
                .doc = "The slices for which condition holds. Those beyond its end are dropped.",
                .fails_on_data = true},
               Compress()),
      DefineOp({.name = "onnx.Unique",
                .inputs = {"X"},
                .dtypes = AnyDTypes(),
                .doc = "The distinct values or slices, where each first occurs, which of them each "
                       "of X is, and their counts. No NaN equals another.",
                .outputs = {{"Y"},
                            {"indices", Arity::kOptional},
                            {"inverse_indices", Arity::kOptional},
                            {"counts", Arity::kOptional}}},
               Unique()),
  };
}

}  // namespace opserve::ops::onnx
