// Ops that give a sparse tensor, in coordinate form.
#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/distinct.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/scan.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/sparse_parts.h"

namespace opserve::ops::mindspore {
namespace {

using prim::Reduction;

Expr ShapeOf(const Coo& x) { return Ints(x.keys.builder(), x.shape); }

struct Coalesce : OfSparse {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr indices, Expr values) const {
    RETURN_IF_ERROR(CheckRank("indices", indices, 2));
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "the transpose of indices",
                                          indices.Transpose({1, 0}), values, shape));
    ASSIGN_OR_RETURN(const Coo y, x.Coalesced(lowering));
    return Exprs{y.Indices().Transpose({1, 0}), y.values, ShapeOf(y)};
  }
};

struct Reorder : OfSparse {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr indices, Expr values) const {
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "indices", indices, values, shape));
    const Coo y = x.Sorted();
    return Exprs{y.Indices(), y.values};
  }
};

struct Reshape : OfSparse {
  Dims new_shape;

  void Attrs(AttrVisitor& v) {
    OfSparse::Attrs(v);
    v.Required("new_shape", new_shape, Integers{{-1, kLargestDenseSize}},
               "The result's sizes. One may be -1, for what is left.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr indices) const {
    RETURN_IF_ERROR(CheckRank("indices", indices, 2));
    ASSIGN_OR_RETURN(
        Coo x, Coo::Of(lowering, "indices", indices, Arange(lowering, indices.dim(0)), shape));
    x.shape = new_shape;
    const auto open = std::ranges::find(x.shape, -1);
    if (open != x.shape.end()) *open = 1;
    RETURN_IF_ERROR(CheckDenseShape(x.shape));
    if (open != x.shape.end() && Product(x.shape) > 0) *open = Product(shape) / Product(x.shape);
    if (Product(x.shape) == Product(shape) && std::ranges::min(x.shape) >= 0)
      return Exprs{x.Indices(), ShapeOf(x)};
    return BadAttribute("new_shape", "{} does not hold the elements of the shape {}", new_shape,
                        shape);
  }
};

// Its rows follow from the indices alone, so the sizes of `shape` do not matter.
struct Softmax : OfSparse {
  absl::StatusOr<Expr> Lower(Expr indices, Expr values) const {
    RETURN_IF_ERROR(CheckRank("values", values, 1));
    if (shape.size() < 2)
      return BadAttribute("shape", "must have at least two sizes, got {}", shape);
    RETURN_IF_ERROR(CheckShape("indices", indices, {values.count(), std::ssize(shape)},
                               "a coordinate on each axis for each value"));
    const Expr order = OrderOfSlices(indices), x = values.Widen().Gather(order, 0);
    const Expr rows = Runs::Of(indices.Gather(order, 0).Slice(1, 0, indices.dim(1) - 1)).numbers;
    const Expr lowest = Full(x.builder(), x.type(), -INFINITY);
    ASSIGN_OR_RETURN(const Expr largest, Scatter(lowest, {lowest, rows}, x, Reduction::kMax));
    const Expr weights = (x - largest.Gather(rows, 0)).Apply(Opcode::kExp);
    const Expr sums = SumAt(weights, 0, rows, x.dim(0));
    return (weights / sums.Gather(rows, 0)).Cast(values.dtype());
  }
};

void VisitStart(AttrVisitor& v, Dims& start) {
  v.Required("start", start, Integers{{0}}, "The slice's corner.");
}

struct Slice : OfSparse {
  Dims start, size;

  void Attrs(AttrVisitor& v) {
    OfSparse::Attrs(v);
    VisitStart(v, start);
    v.Required("size", size, Integers{{0}}, "The slice's sizes, which are cut to fit the shape.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr indices, Expr values) const {
    if (start.size() != shape.size() || size.size() != shape.size()) {
      return BadAttribute("start", "and size must be as long as shape {}, got {} and {}", shape,
                          start, size);
    }
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "indices", indices, values, shape));
    Dims fitted = size;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      fitted[axis] = std::clamp<int64_t>(shape[axis] - start[axis], 0, size[axis]);
    }
    const Expr moved = x.Indices() - Ints(lowering, start), sizes = Ints(lowering, fitted);
    const Expr is_inside = (AtMost(0, moved) * Less(moved, sizes)).Reduce(Reduction::kMin, {1});
    ASSIGN_OR_RETURN(const Expr kept, FindNonZero(lowering, is_inside));
    return Exprs{moved.Gather(kept, 0), x.values.Gather(kept, 0), sizes};
  }
};

struct Split : OfSparse {
  int64_t split_dim = 0, num_split = 1;

  void Attrs(AttrVisitor& v) {
    OfSparse::Attrs(v);
    v.Required("split_dim", split_dim, Integer(), "The axis to split.");
    v.Optional("num_split", num_split, Integer{1, kMaxKnownValues},
               "How many parts. The first ones take what is left over.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr indices, Expr values) const {
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "indices", indices, values, shape));
    ASSIGN_OR_RETURN(const Dims axes,
                     ResolveAxes("split_dim", {split_dim}, static_cast<int>(shape.size())));
    const auto axis = static_cast<int>(axes[0]);
    if (num_split > shape[axis])
      return BadAttribute("num_split", "must be at most the size {}, got {}", shape[axis],
                          num_split);
    Dims ends(num_split);
    for (int64_t i = 1; i <= num_split; ++i)
      ends[i - 1] = shape[axis] / num_split * i + std::min(i, shape[axis] % num_split);
    const Ranked parts =
        Sort(SearchSorted(Ints(lowering, ends), x.Coordinate(axis), /*right=*/true), 0);
    ASSIGN_OR_RETURN(
        const Dims lasts,
        KnownInts(lowering, "the counts",
                  SearchSorted(parts.values, Arange(lowering, num_split), /*right=*/true)));
    const Coo grouped = x.Picked(parts.positions);
    const Expr coordinates = grouped.Indices();
    Exprs results(3 * num_split, values);
    Dims corner(shape.size()), sizes = shape;
    for (int64_t i = 0, first = 0; i < num_split; first = lasts[i++]) {
      sizes[axis] = ends[i] - corner[axis];
      results[i] = coordinates.Slice(0, first, lasts[i] - first) - Ints(lowering, corner);
      results[num_split + i] = grouped.values.Slice(0, first, lasts[i] - first);
      results[2 * num_split + i] = Ints(lowering, sizes);
      corner[axis] = ends[i];
    }
    return results;
  }
};

struct Add : OfTwoSparse {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x1_indices, Expr x1_values, Expr x2_indices,
                              Expr x2_values, Expr thresh) const {
    ASSIGN_OR_RETURN(thresh, AsScalar("thresh", thresh));
    ASSIGN_OR_RETURN(const Coo x1,
                     Coo::Of(lowering, "x1_indices", x1_indices, x1_values, x1_shape));
    ASSIGN_OR_RETURN(const Coo x2,
                     Coo::Of(lowering, "x2_indices", x2_indices, x2_values, x2_shape));
    const Coo both = x1.Followed(x2).Sorted();
    ASSIGN_OR_RETURN(const Coo sum, both.Coalesced(lowering));
    const Expr terms = SearchSorted(both.keys, sum.keys, /*right=*/true) -
                       SearchSorted(both.keys, sum.keys, /*right=*/false);
    const Expr size =
        Magnitude(IsComplex(sum.values.dtype()) ? sum.values : sum.values.Cast(DType::kFloat64));
    ASSIGN_OR_RETURN(
        const Expr kept,
        FindNonZero(lowering,
                    WhereElse(Less(1, terms), Not(Less(size, thresh.Cast(size.dtype()))), 1)));
    const Coo y = sum.Picked(kept);
    return Exprs{y.Indices(), y.values, ShapeOf(y)};
  }
};

struct Extreme : OfTwoSparse {
  Opcode opcode;

  // For each of `own`, the position in `other` of the entry for its place, or else the count of
  // those. Where a place repeats, the first pairs with the first, and so on.
  static Expr Partners(Expr own, Expr other) {
    const Ranked mine = Sort(own, 0), theirs = Sort(other, 0);
    const Expr turn = Arange(own.builder(), own.count()) -
                      SearchSorted(mine.values, mine.values, /*right=*/false);
    const Expr place = SearchSorted(theirs.values, mine.values, /*right=*/false) + turn;
    const Expr is_paired = Less(place, SearchSorted(theirs.values, mine.values, /*right=*/true));
    const Expr positions = Concat(Exprs{theirs.positions, Ints(own.builder(), {other.count()})}, 0);
    return Unpermute(
        positions.Gather(WhereElse(is_paired, place, static_cast<double>(other.count())), 0),
        mine.positions);
  }

  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x1_indices, Expr x1_values, Expr x2_indices,
                              Expr x2_values) const {
    ASSIGN_OR_RETURN(Coo x1, Coo::Of(lowering, "x1_indices", x1_indices, x1_values, x1_shape));
    ASSIGN_OR_RETURN(Coo x2, Coo::Of(lowering, "x2_indices", x2_indices, x2_values, x2_shape));
    ASSIGN_OR_RETURN(const Expr alone,
                     FindNonZero(lowering, Equal(Partners(x2.keys, x1.keys),
                                                 static_cast<double>(x1.keys.count()))));
    x1.values =
        x1.values.Apply(opcode, x2.values.Pad({0}, {1}).Gather(Partners(x1.keys, x2.keys), 0));
    x2.values = x2.values.Apply(opcode, 0);
    // A merge, in which an entry that is out of order stays behind the one before it.
    const auto reached = [](Expr keys) {
      return keys.is_empty() ? keys : CumExtreme(Reduction::kMax, keys, 0)[0];
    };
    const Expr turns = Concat(Exprs{reached(x1.keys), reached(x2.keys).Gather(alone, 0)}, 0);
    const Coo y = x1.Followed(x2.Picked(alone)).Picked(Sort(turns, 0).positions);
    return Exprs{y.Indices(), y.values};
  }
};

// For each row of `wanted`, the value of the equal row of `indices`, or else 0.
absl::StatusOr<Expr> LookUp(Expr indices, Expr values, Expr wanted) {
  RETURN_IF_ERROR(CheckRank("the gradient", values, 1));
  RETURN_IF_ERROR(CheckRank("each input of indices", wanted, 2));
  RETURN_IF_ERROR(CheckShape("the result's indices", indices, {values.count(), wanted.dim(1)},
                             "a coordinate on each axis for each value"));
  const Expr all = Concat(Exprs{indices.Cast(DType::kInt64), wanted.Cast(DType::kInt64)}, 0);
  const Expr order = OrderOfSlices(all),
             places = Unpermute(Runs::Of(all.Gather(order, 0)).numbers, order);
  return SumAt(values, 0, places.Slice(0, 0, values.count()), places.count())
      .Gather(places.Slice(0, values.count(), wanted.dim(0)), 0);
}

struct AddGrad {
  absl::StatusOr<Exprs> Lower(Expr grad, Expr x1_indices, Expr x2_indices, Expr sum_indices) const {
    ASSIGN_OR_RETURN(const Expr of_x1, LookUp(sum_indices, grad, x1_indices));
    ASSIGN_OR_RETURN(const Expr of_x2, LookUp(sum_indices, grad, x2_indices));
    return Exprs{of_x1, of_x2};
  }
};

struct SliceGrad {
  Dims start;

  void Attrs(AttrVisitor& v) { VisitStart(v, start); }
  absl::StatusOr<Expr> Lower(Expr grad, Expr indices, Expr new_indices) const {
    RETURN_IF_ERROR(CheckRank("indices", indices, 2));
    RETURN_IF_ERROR(CheckShape("indices", indices, {indices.dim(0), std::ssize(start)},
                               "a column for each of start"));
    return LookUp(new_indices, grad, indices.Cast(DType::kInt64) - Ints(grad.builder(), start));
  }
};

}  // namespace

std::vector<OpDef> SparseOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes()), numbers = WithComplex(NumberDTypes());
  const InputSchema indices = CooIndices("indices"), values = Shaped("values", "K"),
                    grad = Shaped("backprop_val_grad", "S");
  const std::vector<OutputSchema> entries = {{"y_indices"}, {"y_values"}},
                                  whole = {{"y_indices"}, {"y_values"}, {"y_shape"}};
  const std::vector<std::string_view> one = {"indices", "values", "shape"};
  OpSchema of_two = SparseSchema(
      "SparseSparseMaximum",
      {CooIndices("x1_indices"), Shaped("x1_values", "K"), CooIndices("x2_indices", "L2"),
       Shaped("x2_values", "L")},
      NumberDTypes(),
      "The larger of two sparse tensors, where either has an entry. It is in row-major order if "
      "they are.",
      entries, {"x1_indices", "x1_values", "x1_shape", "x2_indices", "x2_values", "x2_shape"},
      R"({"x1_shape": [3, 3], "x2_shape": [3, 3]})");
  std::vector<OpDef> all = {
      DefineOp(SparseSchema(
                   "Coalesce", {CooIndices("indices", "2K"), values}, numbers,
                   "Sorts the entries, whose indices are [rank,K], and adds up those of one place.",
                   whole, one),
               Coalesce()),
      DefineOp(SparseSchema("SparseReorder", {indices, values}, any,
                            "Sorts the entries into row-major order.", entries, one),
               Reorder()),
      DefineOp(SparseSchema("SparseReshape", {indices}, IndexDTypes(),
                            "The indices of the entries under another dense shape.",
                            {{"y_indices"}, {"y_shape"}}, {"indices", "shape", "new_shape"},
                            R"({"shape": [3, 3], "new_shape": [-1, 1]})"),
               Reshape()),
      DefineOp(SparseSchema("SparseSlice", {indices, values}, any,
                            "The entries within a box, counted from its corner.", whole,
                            {"indices", "values", "shape", "start", "size"},
                            R"({"shape": [3, 3], "start": [0, 1], "size": [3, 2]})"),
               Slice()),
      DefineOp(
          SparseSchema("SparseSplit", {indices, values}, any,
                       "Splits an axis. It gives the indices of each part, then the values of "
                       "each, then the shape of each.",
                       {{"parts", Arity::kOneOrMore}}, {"split_dim", "indices", "values", "shape"},
                       R"({"shape": [3, 3], "split_dim": 1, "num_split": 2})"),
          Split()),
      DefineOp({.name = "SparseSoftmax",
                .inputs = {indices, values},
                .dtypes = FloatDTypes(),
                .doc = "The softmax over the entries of each row, in row-major order.",
                .domain = kSmall,
                .call = one,
                .example = R"({"shape": [3, 3]})"},
               Softmax()),
      DefineOp({.name = "SparseAddGrad",
                .inputs = {grad, CooIndices("x1_indices"), CooIndices("x2_indices", "L2"),
                           CooIndices("sum_indices", "S2")},
                .dtypes = numbers,
                .doc = "The gradients of SparseAdd's values.",
                .domain = kSmall,
                .outputs = {{"x1_val_grad"}, {"x2_val_grad"}}},
               AddGrad()),
      DefineOp({.name = "SparseSliceGrad",
                .inputs = {grad, indices, CooIndices("new_indices", "S2")},
                .dtypes = numbers,
                .doc = "The gradient of SparseSlice's values.",
                .domain = kSmall,
                .call = {"backprop_val_grad", "indices", "start", "new_indices"},
                .example = R"({"start": [0, 1]})"},
               SliceGrad()),
      DefineOp(of_two, Extreme{{}, Opcode::kMaximum}),
  };
  of_two.name = "SparseSparseMinimum";
  of_two.doc = "As SparseSparseMaximum, with the smaller.";
  all.push_back(DefineOp(of_two, Extreme{{}, Opcode::kMinimum}));
  of_two.name = "SparseAdd";
  of_two.doc =
      "The sum of two sparse tensors, in row-major order. It drops a sum of entries whose absolute "
      "value is under thresh.";
  of_two.inputs.push_back(Within(Shaped(Exact("thresh", NumberDTypes()), ""), kProbability));
  of_two.call.emplace_back("thresh");
  of_two.dtypes = numbers;
  of_two.outputs = whole;
  all.push_back(DefineOp(of_two, Add()));
  return all;
}

}  // namespace opserve::ops::mindspore
