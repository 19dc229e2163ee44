#include "kernels/ops/lib/search.h"

#include <bit>

#include "kernels/ir/indexing_composites.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

// A binary search, in which all values take each step together.
Expr SearchInSteps(Expr sorted, Expr values, bool right) {
  const int64_t size = sorted.dim(-1);
  Expr passed = Full(values.builder(), values.type().WithDType(DType::kInt64), 0);
  for (uint64_t step = std::bit_floor<uint64_t>(size); step > 0; step /= 2) {
    const Expr further = Min(passed + step, size), probe = TakeFromRows(sorted, further - 1);
    Expr passes = right ? AtMost(probe, values) : Less(probe, values);
    if (IsFloat(values.dtype())) {
      const Expr nan_passes = right ? probe.Scalar(1) : Equal(probe, probe);
      passes = Where(IsNaN(values), nan_passes, passes);
    }
    passed = Where(passes, further, passed);
  }
  return passed;
}

}  // namespace

Ranked TopK(Expr x, int axis, int64_t count, bool largest) {
  const int last = x.rank() - 1;
  const Expr rows = x.MoveAxis(axis, last), positions = Ranking(AsNumber(rows), count, largest);
  return {TakeFromRows(rows, positions).MoveAxis(last, axis), positions.MoveAxis(last, axis)};
}

Ranked AtRank(Expr rows, Expr ranks, bool largest) {
  const Expr positions =
      Composed(composites::kPositionAtRank, {largest}, {AsNumber(rows), ranks}, ranks.type(),
               [largest](const Exprs& inputs) {
                 return TakeFromRows(Ranking(inputs[0], inputs[0].dim(1), largest), inputs[1]);
               });
  return {TakeFromRows(rows, positions), positions};
}

Expr TakeFromRows(Expr x, Expr positions) {
  if (x.rank() == 1) return x.Gather(positions, 0);
  if (positions.is_empty()) return Full(x.builder(), positions.type().WithDType(x.dtype()), 0);
  const int last = x.rank() - 1;
  const Dims leading = SizesBefore(x, last), rest = SizesFrom(positions, last);
  const Dims shape = Joined({leading, rest});
  const Expr in_rows = positions.Broadcast(shape).Reshape(Joined({leading, {Product(rest)}}));
  return GatherElements(x, in_rows, last).value().Reshape(shape);
}

Expr SearchSorted(Expr sorted, Expr values, bool right) {
  return Composed(composites::kSearchSorted, {right}, {AsNumber(sorted), AsNumber(values)},
                  values.type().WithDType(DType::kInt64), [right](const Exprs& inputs) {
                    return SearchInSteps(inputs[0], inputs[1], right);
                  });
}

absl::StatusOr<Expr> CoordinatesOfNonZero(Lowering& lowering, Expr x) {
  const Expr mask = AsNumber(x.Cast(DType::kBool));
  const DType counter = x.count() <= INT32_MAX ? DType::kInt32 : DType::kInt64;
  const Expr total = mask.Cast(counter).Reduce(prim::Reduction::kSum, Iota(x.rank()));
  ASSIGN_OR_RETURN(const int64_t count, KnownInt(lowering, "the count", total.Flat()));
  const TensorType type{DType::kInt64, {x.rank(), count}};
  if (count == 0) return Full(lowering, type, 0);
  return Composed(
      composites::kPositionsOfOnes, {count}, {mask}, type, [count](const Exprs& inputs) {
        return Unravel(Ranking(inputs[0].Flat(), count, /*largest=*/true), inputs[0].shape());
      });
}

absl::StatusOr<Expr> FindNonZero(Lowering& lowering, Expr x) {
  ASSIGN_OR_RETURN(const Expr positions, CoordinatesOfNonZero(lowering, x.Flat()));
  return positions.Flat();
}

Expr Unravel(Expr positions, const Dims& shape) {
  positions = Unsqueeze(positions, 0);
  if (shape.empty()) return positions.Slice(0, 0, 0);
  Exprs coordinates;
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    const Expr outer = positions / shape[axis];
    coordinates.insert(coordinates.begin(), positions - outer * shape[axis]);
    positions = outer;
  }
  coordinates.insert(coordinates.begin(), positions);
  return Concat(coordinates, 0);
}

}  // namespace opserve::ops
