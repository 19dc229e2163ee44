// Ops that find distinct elements, or those that are not 0. No NaN equals another.

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/distinct.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"

namespace opserve::ops::mindspore {
namespace {

// That of the indices and counts that go with the distinct elements of `x`.
DType IndexTypeFor(Expr x) { return x.dtype() == DType::kInt64 ? DType::kInt64 : DType::kInt32; }

// The runs of a vector once it is sorted.
struct Distinct {
  static absl::StatusOr<Distinct> Of(Expr x) {
    RETURN_IF_ERROR(CheckRank("x", x, 0, 1));
    const auto [sorted, order] = Sort(x.Flat(), 0);
    const Runs runs = Runs::Of(sorted);
    const Expr numbers = Unpermute(runs.numbers, order);
    return Distinct{sorted, runs, numbers.Cast(IndexTypeFor(x)).Reshape(x.shape())};
  }

  Expr sorted;
  Runs runs;
  Expr idx;  // The run of each element of x.
};

struct Unique {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x) const {
    ASSIGN_OR_RETURN(const Distinct distinct, Distinct::Of(x));
    ASSIGN_OR_RETURN(const Expr firsts, FindNonZero(lowering, distinct.runs.starts));
    return Exprs{distinct.sorted.Gather(firsts, 0), distinct.idx};
  }
};

struct UniqueWithPad {
  absl::StatusOr<Exprs> Lower(Expr x, Expr pad_num) const {
    ASSIGN_OR_RETURN(const Distinct distinct, Distinct::Of(x));
    ASSIGN_OR_RETURN(const Expr pad, AsScalar("pad_num", pad_num));
    const Expr padding = pad.Broadcast({x.count()});
    ASSIGN_OR_RETURN(const Expr y, Scatter(padding, {padding, distinct.runs.numbers},
                                           distinct.sorted, std::nullopt));
    return Exprs{y, distinct.idx};
  }
};

struct UniqueConsecutive {
  bool return_idx = false, return_counts = false;
  std::optional<int64_t> axis;

  void Attrs(AttrVisitor& v) {
    v.Optional("return_idx", return_idx, Boolean(),
               "Whether idx has each element's run, or is empty.");
    v.Optional("return_counts", return_counts, Boolean(), "Likewise for the runs' lengths.");
    v.Optional("axis", axis, Integer(),
               "The axis whose slices are compared. By default x is flat.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x) const {
    const Expr whole = axis ? x : x.Flat();
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis.value_or(0), whole));
    const Runs runs = Runs::Of(whole.MoveAxis(along, 0));
    ASSIGN_OR_RETURN(const Expr firsts, FindNonZero(lowering, runs.starts));
    const Expr counts = runs.Lengths(firsts), none = Arange(lowering, 0);
    const Expr idx = axis ? runs.numbers : runs.numbers.Reshape(x.shape());
    return Exprs{whole.Gather(firsts, along), (return_idx ? idx : none).Cast(IndexTypeFor(x)),
                 (return_counts ? counts : none).Cast(IndexTypeFor(x))};
  }
};

struct ListDiff {
  DType out_idx = DType::kInt32;

  void Attrs(AttrVisitor& v) {
    v.Optional("out_idx", out_idx, DTypeAmong{IndexDTypes()}, "The dtype of idx.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x, Expr y) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1));
    RETURN_IF_ERROR(CheckRank("y", y, 1));
    if (y.is_empty()) return Exprs{x, Arange(lowering, x.count()).Cast(out_idx)};
    const Expr sorted = Sort(y, 0).values;
    const Expr places = Min(SearchSorted(sorted, x, /*right=*/false), y.count() - 1);
    ASSIGN_OR_RETURN(const Expr kept,
                     FindNonZero(lowering, Not(Equal(x, sorted.Gather(places, 0)))));
    return Exprs{x.Gather(kept, 0), kept.Cast(out_idx)};
  }
};

struct NonZero {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x) const {
    ASSIGN_OR_RETURN(const Expr coordinates, CoordinatesOfNonZero(lowering, x));
    return coordinates.Transpose({1, 0});
  }
};

}  // namespace

std::vector<OpDef> UniqueOps() {
  const std::vector<DType> any = AnyDTypes();
  const InputSchema vector = Shaped("x", "N");
  const std::vector<OutputSchema> with_idx = {{"output"}, {"idx"}};
  return {
      DefineOp(
          {.name = "Unique",
           .inputs = {vector},
           .dtypes = any,
           .doc =
               "The distinct values in ascending order, and the index among them of each element.",
           .outputs = with_idx,
           .shapes = OutputShapes::kFromValues},
          Unique()),
      DefineOp(
          {.name = "UniqueWithPad",
           .inputs = {vector, Shaped("pad_num", "")},
           .dtypes = any,
           .doc = "As Unique, with pad_num after the values, so that they are as many as x has.",
           .outputs = with_idx},
          UniqueWithPad()),
      DefineOp({.name = "UniqueConsecutive",
                .inputs = {Shaped("x", "N*")},
                .dtypes = any,
                .doc = "The first of each run of equal elements, or slices.",
                .outputs = {{"output"}, {"idx"}, {"counts"}},
                .shapes = OutputShapes::kFromValues},
               UniqueConsecutive()),
      DefineOp({.name = "ListDiff",
                .inputs = {vector, Shaped("y", "K")},
                .dtypes = NumberDTypes(),
                .doc = "The elements of x that are not in y, and their indices.",
                .outputs = with_idx,
                .shapes = OutputShapes::kFromValues},
               ListDiff()),
      DefineOp({.name = "NonZero",
                .inputs = {Shaped("x", "N*")},
                .dtypes = any,
                .doc = "A row of int64 coordinates for each element that is not 0.",
                .shapes = OutputShapes::kFromValues},
               NonZero()),
  };
}

}  // namespace opserve::ops::mindspore
