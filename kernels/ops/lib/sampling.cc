#include "kernels/ops/lib/sampling.h"

#include <algorithm>
#include <cmath>

#include "kernels/ir/composites.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

using enum Opcode;

// Gathered elements are many times the result, so points are taken in parts that share their
// memory.
constexpr int64_t kElementsPerPart = 1 << 21;
constexpr int64_t kTapsPerPart = 1 << 20;
constexpr int64_t kMaxParts = 64;

// Moves the last axis to `place` among `count` last axes.
Expr AsTapAxis(Expr x, size_t place, size_t count) {
  Dims shape = x.shape();
  shape.insert(shape.end() - 1, place, 1);
  shape.insert(shape.end(), count - 1 - place, 1);
  return x.Reshape(std::move(shape));
}

// As Weighted, but a finite value of no weight still counts in the gradient of that weight.
Expr WeightedKeepingSlope(Expr values, Expr weights) {
  values = values.Cast(weights.dtype());
  const Expr counts = Max(Less(values.Apply(kAbs), INFINITY), Not(Not(weights)));
  return Where(counts, values, weights.Scalar(0)) * weights;
}

// Joins `make(start, size)` for about `parts` even parts of a first axis of `size`.
template <typename Make>
Expr InParts(int64_t size, int64_t parts, Make make) {
  const int64_t step = CeilDiv(size, std::min(parts, kMaxParts));
  Exprs results;
  for (int64_t start = 0; start < size; start += step) {
    results.push_back(make(start, std::min(step, size - start)));
  }
  return Concat(results, 0);
}

// x [N,C,...] as [pixels,C].
Expr PixelTable(Expr x) {
  return x.MoveAxis(1, x.rank() - 1).Reshape({Product(x.type().WithDim(1, 1).shape), x.dim(1)});
}

// Rows of that table.
Expr PixelNumbers(Expr x, Expr images, std::span<const Expr> elements) {
  Expr rows = images;
  for (int axis = 2; axis < x.rank(); ++axis) {
    rows = rows * x.dim(axis) + ClampedIndex(elements[axis - 2], x.dim(axis));
  }
  return rows;
}

// The operands are those of composites::kWeightedRows.
Expr ReduceGatheredRows(Expr table, Expr rows, Expr weights, prim::Reduction reduction) {
  const int64_t parts = CeilDiv(rows.count() * table.dim(1), kElementsPerPart);
  return InParts(rows.dim(0), parts, [&](int64_t start, int64_t size) {
    const Expr values = table.Gather(rows.Slice(0, start, size), 0);
    return WeightedKeepingSlope(values,
                                weights.Slice(0, start, size).Reshape({size, rows.dim(1), 1}))
        .Reduce(reduction, {1})
        .Squeeze({1});
  });
}

// The same from x itself, which is not laid out as a table for the sake of a few rows.
Expr ReduceFewRows(Expr x, Expr rows, Expr weights, prim::Reduction reduction) {
  const int64_t channels = x.dim(1), plane = x.count() / (x.dim(0) * channels);
  const Expr firsts = Unsqueeze(rows + rows / plane * (plane * (channels - 1)), 2);
  const Expr values = x.Flat().Gather(firsts + Arange(x.builder(), channels) * plane, 0);
  return WeightedKeepingSlope(values, Unsqueeze(weights, 2)).Reduce(reduction, {1}).Squeeze({1});
}

Expr ReduceRows(Expr table, Expr rows, Expr weights, prim::Reduction reduction) {
  if (reduction != prim::Reduction::kSum)
    return ReduceGatheredRows(table, rows, weights, reduction);
  return Composed(composites::kWeightedRows, {}, {table, rows, weights},
                  {weights.dtype(), {rows.dim(0), table.dim(1)}}, [](const Exprs& inputs) {
                    return ReduceGatheredRows(inputs[0], inputs[1], inputs[2],
                                              prim::Reduction::kSum);
                  });
}

}  // namespace

Expr CubicWeights(Expr distance, double a) {
  const Expr near = Min(distance, 1), far = Clamp(distance, 1, 2);
  return (near - 1) * ((near * (a + 2) - 1) * near - 1) + (far - 1) * (far - 2) * (far - 2) * a;
}

Expr CheckedImages(Expr x, Expr indices) {
  return Arange(x.builder(), x.dim(0)).Gather(indices, 0);
}

int64_t Filter::width() const {
  return 2 * static_cast<int64_t>(std::ceil((is_cubic ? 2 : 1) / scale));
}

Taps Filter::Around(Expr positions, int axis) const {
  const int64_t before = width() / 2 - 1;
  const Expr offsets = (Arange(positions.builder(), width()) - before).Cast(positions.dtype());
  const Expr steps = offsets.AlongAxis(axis, positions.rank()), floor = positions.Apply(kFloor);
  const Expr fraction = positions - floor;
  // In this form, the gradient at a whole position is that toward the next element.
  if (!is_cubic && scale == 1) return {floor + steps, Where(steps, fraction, 1 - fraction)};
  const Expr distance = (steps - fraction).Apply(kAbs) * scale;
  return {floor + steps, is_cubic ? CubicWeights(distance, cubic_a) : Max(1 - distance, 0)};
}

DType SamplingDType(DType dtype) {
  return dtype == DType::kFloat32 || ByteSize(dtype) <= 2 ? DType::kFloat32 : DType::kFloat64;
}

Expr IsInside(Expr positions, int64_t size) {
  return AtMost(0, positions) * AtMost(positions, size - 1);
}

Taps InsideOnly(Taps taps, int64_t size) {
  return {taps.elements,
          Where(IsInside(taps.elements, size), taps.weights, taps.weights.Scalar(0))};
}

Expr ClampedIndex(Expr elements, int64_t size) {
  const auto clamp = [&](Expr x) { return Clamp(x, 0, size - 1); };
  return clamp(clamp(elements).Cast(DType::kInt64));
}

Expr Weighted(Expr values, Expr weights) {
  return Where(weights, values.Cast(weights.dtype()), weights.Scalar(0)) * weights;
}

Expr ChannelsAt(Expr x, Expr images, std::span<const Expr> elements) {
  return PixelTable(x).Gather(PixelNumbers(x, images, elements), 0);
}

absl::StatusOr<Expr> Interpolate(Expr x, Expr images, std::span<const Taps> taps,
                                 prim::Reduction reduction) {
  const int point_rank = images.rank();
  Dims padded = images.shape();
  padded.resize(point_rank + taps.size(), 1);
  images = images.Reshape(padded);
  Exprs elements, weights;
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    elements.push_back(AsTapAxis(taps[axis].elements, axis, taps.size()));
    weights.push_back(AsTapAxis(taps[axis].weights, axis, taps.size()));
  }
  Dims shape;
  for (const Expr each : elements) shape = BroadcastShapes(shape, each.shape()).value();
  Dims gathered = shape, result(shape.begin(), shape.begin() + point_rank);
  gathered.push_back(x.dim(1));
  result.push_back(x.dim(1));
  RETURN_IF_ERROR(CheckSizeFits({x.dtype(), gathered}));
  if (Product(gathered) == 0) return Full(x.builder(), {weights[0].dtype(), result}, 0);

  constexpr int64_t kFew = 16;
  const bool reads_few = Product(gathered) < x.count() / kFew;
  const Expr source = reads_few ? x : PixelTable(x);
  const int64_t taps_each = Product(gathered) / Product(result);
  const auto interpolate = [&](int64_t start, int64_t size) {
    const auto part = [&](Expr all) { return all.Slice(0, start, size); };
    Exprs at = {part(elements[0])};
    Expr weight = part(weights[0]);
    for (size_t axis = 1; axis < taps.size(); ++axis) {
      at.push_back(part(elements[axis]));
      weight = weight * part(weights[axis]);
    }
    const Expr rows = PixelNumbers(x, part(images), at);
    const Dims by_point = {rows.count() / taps_each, taps_each};
    return (reads_few ? ReduceFewRows : ReduceRows)(source, rows.Reshape(by_point),
                                                    weight.Reshape(by_point), reduction);
  };
  return InParts(shape[0], CeilDiv(Product(shape), kTapsPerPart), interpolate)
      .Reshape(std::move(result));
}

Expr ImageOfEachPoint(Builder& builder, int64_t images, int64_t points_each) {
  return Arange(builder, images).AlongAxis(0, 2).Broadcast({images, points_each}).Flat();
}

}  // namespace opserve::ops
