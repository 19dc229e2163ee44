#include "kernels/ops/mindspore/sparse_parts.h"

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/distinct.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/mindspore/index_rules.h"

namespace opserve::ops::mindspore {
namespace {

// At least 1, so that they can divide.
Dims StridesOf(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

}  // namespace

void VisitDenseShape(AttrVisitor& v, std::string_view name, Dims& shape) {
  v.Required(name, shape, Integers{{0, kLargestDenseSize}},
             "The sizes of the dense tensor that the entries stand for.");
}

absl::Status CheckDenseShape(const Dims& shape) {
  int64_t count = 1;
  const auto overflows = [&](int64_t size) {
    return __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count);
  };
  if (!shape.empty() && std::ssize(shape) <= kMaxRank && std::ranges::none_of(shape, overflows))
    return absl::OkStatus();
  return BadShape("a dense shape must have 1 to {} sizes with a product under 2^63, got {}",
                  kMaxRank, shape);
}

Expr KeysOf(Expr indices, const Dims& shape) {
  return Sum(indices * Ints(indices.builder(), StridesOf(shape)), {1}).Flat();
}

absl::StatusOr<Coo> Coo::Of(Lowering& lowering, std::string_view name, Expr indices, Expr values,
                            const Dims& shape) {
  RETURN_IF_ERROR(CheckDenseShape(shape));
  RETURN_IF_ERROR(CheckRank("values", values, 1));
  RETURN_IF_ERROR(CheckShape(name, indices, {values.count(), std::ssize(shape)},
                             "a coordinate on each axis for each value"));
  indices = indices.Cast(DType::kInt64);
  ASSIGN_OR_RETURN(const bool fit,
                   IsNone(lowering, Max(Less(indices, 0), AtMost(Ints(lowering, shape), indices))));
  if (fit) return Coo{KeysOf(indices, shape), values, shape};
  return Error(Reason::kIndexOutOfRange, "{} must lie within the shape {}", name, shape);
}

Expr Coo::Indices() const {
  const Expr steps = keys.AlongAxis(0, 2) / Ints(keys.builder(), StridesOf(shape));
  return steps.Apply(Opcode::kRemainder, Ints(keys.builder(), shape));
}

Expr Coo::Coordinate(int axis) const { return Indices().Slice(1, axis, 1).Flat(); }

absl::StatusOr<Coo> Coo::Coalesced(Lowering& lowering) const {
  const Coo sorted = Sorted();
  const Runs runs = Runs::Of(sorted.keys);
  ASSIGN_OR_RETURN(const Expr firsts, FindNonZero(lowering, runs.starts));
  return Coo{sorted.keys.Gather(firsts, 0), SumAt(sorted.values, 0, runs.numbers, firsts.count()),
             shape};
}

OpSchema SparseSchema(std::string_view name, std::vector<InputSchema> inputs,
                      std::vector<DType> dtypes, std::string_view doc,
                      std::vector<OutputSchema> outputs, std::vector<std::string_view> call,
                      std::string_view example) {
  return {.name = name,
          .inputs = std::move(inputs),
          .dtypes = std::move(dtypes),
          .doc = doc,
          .domain = kSmall,
          .outputs = std::move(outputs),
          .call = std::move(call),
          .fails_on_data = true,
          .example = example,
          .shapes = OutputShapes::kFromValues};
}

Coo Coo::Followed(const Coo& by) const {
  return {Concat(Exprs{keys, by.keys}, 0), Concat(Exprs{values, by.values}, 0), shape};
}

}  // namespace opserve::ops::mindspore
