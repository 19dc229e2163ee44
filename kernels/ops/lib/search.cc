#include "kernels/ops/lib/search.h"

#include <bit>

#include "kernels/ir/indexing_composites.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {

Ranked TopK(Expr x, int axis, int64_t count, bool largest) {
  const int last = x.rank() - 1;
  const Expr rows = x.MoveAxis(axis, last), positions = Ranking(AsNumber(rows), count, largest);
  return {TakeFromRows(rows, positions).MoveAxis(last, axis), positions.MoveAxis(last, axis)};
}

Expr TakeFromRows(Expr x, Expr positions) {
  if (x.rank() == 1) return x.Gather(positions, 0);
  Dims column = SizesBefore(x, x.rank() - 1);
  column.resize(positions.rank(), 1);
  const Expr starts = Arange(x.builder(), Product(column)).Reshape(column) * x.dim(-1);
  return x.Flat().Gather(starts + positions, 0);
}

// A binary search, in which all values take each step together.
Expr SearchSorted(Expr sorted, Expr values, bool right) {
  const int64_t size = sorted.dim(-1);
  sorted = AsNumber(sorted);
  values = AsNumber(values);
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

absl::StatusOr<Expr> FindNonZero(Lowering& lowering, Expr x) {
  const Expr mask = AsNumber(x.Flat().Cast(DType::kBool));
  const Expr total = mask.Cast(DType::kInt64).Reduce(prim::Reduction::kSum, {0});
  ASSIGN_OR_RETURN(const int64_t count, KnownInt(lowering, "the count", total));
  if (count == 0) return Ints(lowering, {});
  const auto body = [count](Builder& builder, std::span<const Value> inputs) {
    return Values{Ranking({builder, inputs[0]}, count, /*largest=*/true).value()};
  };
  return Emit(
      prim::Composite{
          std::string(composites::kPositionsOfOnes), {static_cast<double>(count)}, body},
      {mask}, {DType::kInt64, {count}});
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
