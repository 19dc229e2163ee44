#include "kernels/ops/lib/index.h"

#include <algorithm>

#include "kernels/ir/indexing_composites.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

absl::StatusOr<Expr> Pick(Expr x, Expr indices, int axis) {
  if (x.dim(axis) != 0 || ProductOrDynamic(indices.shape()) <= 0) return x.Gather(indices, axis);
  return Error(Reason::kIndexOutOfRange, "indices point into axis {} of {}, which is empty", axis,
               x.type());
}

// With its first `depth` axes as one.
Expr AsRows(Expr data, int depth) {
  const Dims shape = data.shape();
  Dims rows(shape.begin() + depth, shape.end());
  rows.insert(rows.begin(), Product(Dims(shape.begin(), shape.begin() + depth)));
  return data.Reshape(std::move(rows));
}

// The first of the last axes, after `axis`, along which `indices` span all of `data` and are only
// broadcast.
int FirstRepeatedAxis(Expr data, Expr indices, int axis) {
  const Graph& graph = indices.builder().graph();
  const Node& node = graph[indices.value()];
  int first = data.rank();
  if (!Is<prim::Broadcast>(node.primitive) || indices.is_empty()) return first;
  const TensorType& source = graph[node.inputs[0]].type;
  while (first - 1 > axis && source.dim(first - 1) == 1 &&
         indices.dim(first - 1) == data.dim(first - 1)) {
    --first;
  }
  return first;
}

Expr CheckedByGathering(Expr indices, int64_t size) {
  constexpr int64_t kLongAxis = 1 << 16;
  if (size <= kLongAxis) return Arange(indices.builder(), size).Gather(indices, 0);
  // Zeros that take no memory check them just as well.
  const Expr zeros = Full(indices.builder(), {DType::kUint8, {size}}, 0).Gather(indices, 0);
  const Expr wide = indices.Cast(DType::kInt64) + zeros.Cast(DType::kInt64);
  return Where(Less(wide, 0), wide + size, wide);
}

absl::StatusOr<Expr> Checked(Expr indices, int64_t size, bool may_be_negative) {
  if (size <= 0 && !indices.is_empty()) {
    return Error(Reason::kIndexOutOfRange, "indices point into an axis that is empty");
  }
  return Composed(composites::kCheckedIndices, {size, may_be_negative}, {indices},
                  indices.type().WithDType(DType::kInt64), [=](const Exprs& inputs) {
                    if (may_be_negative) return CheckedByGathering(inputs[0], size);
                    const Expr wide = inputs[0].Cast(DType::kInt64);
                    return CheckedByGathering(Where(Less(wide, 0), wide.Scalar(size), wide), size);
                  });
}

// Weighted terms are many times the slices, so they are added in parts that share their memory.
Expr SpreadByScattering(const Exprs& inputs, int axis, const TensorType& type) {
  constexpr int64_t kElementsPerPart = 1 << 21, kMaxParts = 64;
  const Expr slices = inputs[0], positions = inputs[1];
  Expr sum = Full(slices.builder(), type, 0);
  if (inputs.size() == 2) return AddAlong(sum, axis, positions.Flat(), slices);
  if (slices.is_empty() || positions.is_empty()) return sum;
  const int64_t taps = positions.dim(0), count = positions.dim(1);
  const int64_t parts = slices.count() * taps / std::max(sum.count(), kElementsPerPart);
  const int64_t step = CeilDiv(count, std::clamp<int64_t>(parts, 1, kMaxParts));
  for (int64_t start = 0; start < count; start += step) {
    const int64_t size = std::min(step, count - start);
    const Expr weights = inputs[2]
                             .Slice(1, start, size)
                             .Reshape(Joined({{taps, size}, Dims(type.rank() - 1 - axis, 1)}));
    const Expr terms = Where(weights, Unsqueeze(slices.Slice(axis, start, size), axis) * weights,
                             weights.Scalar(0));
    sum = AddAlong(sum, axis, positions.Slice(1, start, size).Flat(),
                   terms.Reshape(type.WithDim(axis, taps * size).shape));
  }
  return sum;
}

Expr Spread(const Exprs& inputs, int axis, int64_t size) {
  const TensorType type = inputs[0].type().WithDim(axis, size);
  return Composed(composites::kSpread, {axis, size}, inputs, type,
                  [=](const Exprs& operands) { return SpreadByScattering(operands, axis, type); });
}

}  // namespace

absl::StatusOr<Expr> CheckedIndices(Expr indices, int64_t size) {
  return Checked(indices, size, /*may_be_negative=*/true);
}

absl::StatusOr<Expr> CheckedPositions(Expr positions, int64_t size) {
  if (positions.dtype() != DType::kInt32) positions = positions.Cast(DType::kInt64);
  return Checked(positions, size, /*may_be_negative=*/false);
}

absl::StatusOr<Expr> Gather(Expr x, Expr indices, int axis) {
  // A constant index is a slice, which costs nothing.
  const std::optional<double> index = indices.rank() == 0 ? Literal(indices) : std::nullopt;
  const int64_t size = x.dim(axis);
  if (!index || *index < -size || *index >= size) return Pick(x, indices, axis);
  const auto start = static_cast<int64_t>(*index < 0 ? *index + size : *index);
  return x.Slice(axis, start, 1).Squeeze({axis});
}

absl::StatusOr<Expr> GatherElements(Expr data, Expr indices, int axis) {
  ASSIGN_OR_RETURN(const Selection chosen, Selection::OfElements(data, indices, axis));
  const bool picks_slices = chosen.positions.rank() < data.rank();
  if (picks_slices || data.type().WithDim(axis, indices.dim(axis)).shape != indices.shape()) {
    return chosen.Read();
  }
  return Composed(composites::kGatherElements, {axis}, {data, indices},
                  indices.type().WithDType(data.dtype()), [axis](const Exprs& inputs) {
                    return Selection::OfElements(inputs[0], inputs[1], axis)->Read();
                  });
}

absl::StatusOr<Selection> Selection::OfRows(Expr data, Expr indices) {
  RETURN_IF_ERROR(CheckRank("data", data, 1, kMaxRank));
  ASSIGN_OR_RETURN(const Expr positions, CheckedIndices(indices, data.dim(0)));
  return Selection{data, positions};
}

absl::StatusOr<Selection> Selection::OfElements(Expr data, Expr indices, int axis) {
  RETURN_IF_ERROR(CheckRank("indices", indices, data.rank()));
  for (int i = 0; i < data.rank(); ++i) {
    if (i != axis && indices.dim(i) > data.dim(i)) {
      return BadShape("indices {} are larger than data {} on axis {}", indices.type(), data.type(),
                      i);
    }
  }
  // PyTorch's gather and scatter select whole slices with expanded indices.
  const int depth = FirstRepeatedAxis(data, indices, axis);
  const Dims all = indices.shape();
  for (int i = depth; i < data.rank(); ++i) indices = indices.Slice(i, 0, 1);
  indices = indices.Reshape(Dims(all.begin(), all.begin() + depth));

  ASSIGN_OR_RETURN(const Expr checked, CheckedIndices(indices, data.dim(axis)));
  Expr position = checked.Scalar(0);
  for (int i = 0; i < depth; ++i) {
    const Expr own = Arange(data.builder(), indices.dim(i)).AlongAxis(i, depth);
    position = position * data.dim(i) + (i == axis ? checked : own);
  }
  return Selection{AsRows(data, depth), position};
}

absl::StatusOr<Selection> Selection::OfSlices(Expr data, Expr indices, int batch_dims) {
  RETURN_IF_ERROR(CheckRank("indices", indices, batch_dims + 1, kMaxRank));
  const Dims shape = data.shape(), all = indices.shape(), tuples(all.begin(), all.end() - 1);
  if (batch_dims + indices.dim(-1) > data.rank() ||
      !std::equal(shape.begin(), shape.begin() + batch_dims, tuples.begin())) {
    return BadShape("indices {} do not fit data {}", indices.type(), data.type());
  }
  const int depth = batch_dims + static_cast<int>(indices.dim(-1)), last = indices.rank() - 1;
  Expr position = Ints(data.builder(), {0}).Reshape({});
  for (int i = 0; i < depth; ++i) {
    ASSIGN_OR_RETURN(
        const Expr coordinate,
        i < batch_dims
            ? Arange(data.builder(), shape[i]).AlongAxis(i, last)
            : CheckedIndices(indices.Slice(last, i - batch_dims, 1).Reshape(tuples), shape[i]));
    position = position * shape[i] + coordinate;
  }
  return Selection{AsRows(data, depth), position.Broadcast(tuples)};
}

absl::StatusOr<Expr> Scatter(Expr data, const Selection& target, Expr updates,
                             std::optional<prim::Reduction> reduction) {
  Dims shape = target.positions.shape();
  for (int i = 1; i < target.rows.rank(); ++i) shape.push_back(target.rows.dim(i));
  RETURN_IF_ERROR(CheckShape("updates", updates, shape, "by that of indices"));
  if (updates.is_empty()) return data;
  const int64_t width = updates.count() / target.positions.count();
  const Expr rows = AsNumber(data).Reshape({target.rows.dim(0), width});
  const Expr positions = target.positions.Flat();
  updates = AsNumber(updates).Reshape({positions.count(), width});
  return Emit(prim::Scatter{reduction}, {rows, positions, updates}, rows.type())
      .Reshape(data.shape())
      .Cast(data.dtype());
}

Expr AddAlong(Expr data, int axis, Expr positions, Expr updates) {
  const Expr rows = data.MoveAxis(axis, 0).Widen(), terms = updates.MoveAxis(axis, 0).Widen();
  const auto sum = data.dtype() == DType::kBool ? prim::Reduction::kMax : prim::Reduction::kSum;
  return Scatter(rows, {rows, positions}, terms, sum).value().Cast(data.dtype()).MoveAxis(0, axis);
}

Expr SumAt(Expr slices, int axis, Expr positions, int64_t size) {
  return Spread({slices.Widen(), Unsqueeze(positions, 0)}, axis, size).Cast(slices.dtype());
}

Expr WeightedSumAt(Expr slices, int axis, Expr positions, Expr weights, int64_t size) {
  return Spread({slices, positions, weights}, axis, size);
}

Expr SparseProduct(Expr dense, Expr columns, Expr rows, Expr values, int64_t row_count) {
  const TensorType type = dense.type().WithDim(0, row_count);
  return Composed(composites::kSparseProduct, {row_count}, {dense, columns, rows, values}, type,
                  [=](const Exprs& inputs) {
                    const Expr terms = inputs[3].AlongAxis(0, 2) * inputs[0].Gather(inputs[1], 0);
                    return AddAlong(Full(terms.builder(), type, 0), 0, inputs[2], terms);
                  });
}

Expr SampledProduct(Expr a, Expr rows_of_a, Expr b, Expr rows_of_b) {
  return Composed(composites::kSampledProduct, {}, {a, rows_of_a, b, rows_of_b},
                  rows_of_a.type().WithDType(a.dtype()), [](const Exprs& inputs) {
                    const Expr terms =
                        inputs[0].Gather(inputs[1], 0) * inputs[2].Gather(inputs[3], 0);
                    return terms.Reduce(prim::Reduction::kSum, {1}).Flat();
                  });
}

absl::StatusOr<Expr> OneHot(Expr indices, int64_t axis, int64_t depth, Expr on, Expr off) {
  ASSIGN_OR_RETURN(const Dims added, ResolveAxes("axis", {axis}, indices.rank() + 1));
  const int along = static_cast<int>(added[0]);
  const Expr hot = Unsqueeze(indices.Cast(DType::kInt64), along);
  RETURN_IF_ERROR(ValidateType(hot.type().WithDim(along, depth)));
  const DType dtype = PositionDTypeFor(on, depth);
  const Expr classes = Arange(hot.builder(), depth).Cast(dtype).AlongAxis(along, hot.rank());
  return Where(Equal(hot.Cast(dtype), classes), on, off);
}

absl::StatusOr<Expr> ReverseSequence(Expr x, Expr lengths, int time_axis, int batch_axis) {
  const Expr ends = lengths.Cast(DType::kInt64).AlongAxis(batch_axis, x.rank());
  const Expr step = Coordinate(x, time_axis);
  const Expr reversed = Where(Less(step, ends), ends - 1 - step, step);
  // A negative length points past the end, so that it fails as one that is too long does.
  const Expr sources = Where(Less(ends, 0), step.Scalar(x.dim(time_axis)), reversed);
  return GatherElements(x, sources.Broadcast(x.shape()), time_axis);
}

}  // namespace opserve::ops
