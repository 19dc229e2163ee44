#include "kernels/ops/lib/distinct.h"

#include "kernels/ir/indexing_composites.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/search.h"

namespace opserve::ops {
namespace {

// Each round ranks the values in every column, and joins the ranks of neighbouring columns into one
// key. So the number of sorts is logarithmic in the width.
Expr OrderByRanks(const Exprs& inputs) {
  const int64_t size = inputs[0].dim(0);
  Expr columns = inputs[0].Transpose({1, 0});
  while (columns.dim(0) > 1) {
    const Expr ranks = SearchSorted(Sort(columns, 1).values, columns, /*right=*/false);
    const int64_t half = CeilDiv(columns.dim(0), 2);
    const Expr pairs = ranks.Pad({0, 0}, {columns.dim(0) % 2, 0}).Reshape({half, 2 * size});
    columns = pairs.Slice(1, 0, size) * size + pairs.Slice(1, size, size);
  }
  return Ranking(columns.Flat(), size, /*largest=*/false);
}

}  // namespace

Runs Runs::Of(Expr x) {
  const int64_t size = x.dim(0);
  if (size == 0) return {Arange(x.builder(), 0), Arange(x.builder(), 0)};
  const Expr rows = AsNumber(x).Reshape({size, x.count() / size});
  const Expr earlier = rows.Slice(0, 0, size - 1), later = rows.Slice(0, 1, size - 1);
  const Expr changes = Min(Sum(Not(Equal(earlier, later)).Cast(DType::kInt64), {1}), 1).Flat();
  const Expr starts = Concat(Exprs{Ints(x.builder(), {1}), changes}, 0);
  return {starts, Emit(prim::CumSum{0}, {starts}, starts.type()) - 1};
}

Expr Runs::Lengths(Expr firsts) const {
  const Expr bounds = Concat(Exprs{firsts, Ints(firsts.builder(), {starts.count()})}, 0);
  return bounds.Slice(0, 1, firsts.count()) - firsts;
}

Expr OrderOfSlices(Expr x) {
  const int64_t size = x.dim(0);
  if (x.is_empty()) return Arange(x.builder(), size);
  const Expr rows = AsNumber(x).Reshape({size, x.count() / size});
  if (rows.dim(1) == 1) return OrderByRanks({rows});
  return Composed(composites::kOrderOfRows, {}, {rows}, {DType::kInt64, {size}}, OrderByRanks);
}

Expr Unpermute(Expr values, Expr order) { return SumAt(values, 0, order, values.dim(0)); }

}  // namespace opserve::ops
