#include "kernels/ops/lib/backward.h"

#include <algorithm>

#include "kernels/ir/composites.h"
#include "kernels/ops/lib/conv.h"

namespace opserve::ops {
namespace {

using composites::Backward;
using prim::Pooling;

Expr PadAxis(Expr x, int axis, int64_t before, int64_t after) {
  Dims befores(x.rank()), afters(x.rank());
  befores[axis] = before;
  afters[axis] = after;
  return x.Pad(std::move(befores), std::move(afters));
}

// A body is given dy and the composite's last input.
using Body = Expr (*)(const Backward&, Expr dy, Expr other);

Expr DataBody(const Backward& conv, Expr dy, Expr weight) {
  TransposedConv transposed{conv.window.stride, conv.window.dilation, conv.groups};
  for (int axis = 0; axis < conv.window.rank(); ++axis) {
    transposed.extents.push_back({conv.window.pad_before[axis], conv.input_sizes[axis]});
    // A step that is never taken would only add zeros.
    if (dy.dim(2 + axis) == 1) transposed.stride[axis] = 1;
    if (conv.window.size[axis] == 1) transposed.dilation[axis] = 1;
  }
  return transposed.Apply(dy, weight, std::nullopt);
}

// dy slides over x as a filter, with the batch as their channels. So strides and dilations swap.
Expr FilterBody(const Backward& conv, Expr dy, Expr x) {
  const Window& forward = conv.window;
  const int64_t batch = x.dim(0), channels = x.dim(1) / conv.groups;
  Window window{SpatialSizes(dy), forward.dilation, forward.stride, forward.pad_before};
  for (int axis = 0; axis < forward.rank(); ++axis) {
    const int64_t reach = window.span(axis) + forward.span(axis) - 1 - forward.pad_before[axis];
    if (reach <= 0) {
      return Full(x.builder(), ImageType(x.dtype(), dy.dim(1), channels, forward.size), 0);
    }
    x = x.Slice(2 + axis, 0, std::min(reach, x.dim(2 + axis)));
    window.pad_after.push_back(reach - x.dim(2 + axis));
  }
  const Dims sizes = SpatialSizes(x);
  Dims apart = {batch, conv.groups, channels};
  apart.insert(apart.end(), sizes.begin(), sizes.end());
  const Expr images =
      x.Reshape(std::move(apart))
          .MoveAxis(0, 1)
          .MoveAxis(2, 0)
          .Reshape(ImageType(x.dtype(), channels, conv.groups * batch, sizes).shape);
  return Conv(images, dy.MoveAxis(0, 1), std::nullopt, window, conv.groups).MoveAxis(0, 1);
}

// The windows along one axis of a pool.
struct PoolAxis {
  PoolAxis(const Window& window, int spatial_axis, int64_t inputs, int64_t outputs)
      : axis(2 + spatial_axis),
        size(window.size[spatial_axis]),
        stride(window.stride[spatial_axis]),
        before(window.pad_before[spatial_axis]),
        after(window.pad_after[spatial_axis]),
        inputs(inputs),
        outputs(outputs) {}

  // Where each window starts in the input.
  Expr Starts(Builder& builder) const { return Arange(builder, outputs) * stride - before; }

  int axis;
  int64_t size, stride, before, after, inputs, outputs;
};

// What an average divides by along one axis.
Expr CountsAlong(const PoolAxis& a, Pooling pooling, Builder& builder) {
  const Expr starts = a.Starts(builder), ends = starts + a.size;
  return pooling == Pooling::kAverage ? Min(ends, a.inputs) - Max(starts, 0)
                                      : Min(ends, a.inputs + a.after) - starts;
}

// Element `i` is the sum of the `length` elements of dy that end at `first + i`, with zeros outside
// it. `first` is below `length`.
Expr RunningSums(Expr dy, int axis, int64_t length, int64_t first, int64_t count) {
  const int rank = dy.rank() - 2;
  const int64_t size = dy.dim(axis), reached = std::min(count, size + length - 1 - first);
  PlacedWindow runs{{Dims(rank, 1), Dims(rank, 1), Dims(rank, 1), Dims(rank), Dims(rank)},
                    SpatialSizes(dy)};
  runs.window.size[axis - 2] = length;
  runs.window.pad_before[axis - 2] = length - 1 - first;
  runs.window.pad_after[axis - 2] = std::max<int64_t>(first + reached - size, 0);
  runs.output_sizes[axis - 2] = reached;
  dy = dy.Slice(axis, 0, std::min(size, first + reached));
  return PadAxis(length == 1 ? dy : Pool(dy, Pooling::kSumOverDivisor, runs), axis, 0,
                 count - reached);
}

// For each input along an axis, the sum of dy over the windows that hold it. Those are a run of
// `size / stride`, which ends at the last window to start by then, and perhaps the one before.
Expr SumOverWindows(Expr dy, const PoolAxis& a) {
  if (a.outputs == 1) {
    const int64_t covered = std::min(a.inputs, a.size - a.before);
    return PadAxis(dy.Broadcast(dy.type().WithDim(a.axis, covered).shape), a.axis, 0,
                   a.inputs - covered);
  }
  const int64_t run = a.size / a.stride, rest = a.size % a.stride;
  const Expr padded = Arange(dy.builder(), a.inputs) + a.before, last = padded / a.stride;
  Exprs terms;
  if (run > 0) {
    const int64_t first = std::min(a.before / a.stride, run - 1);
    const int64_t count = (a.inputs - 1 + a.before) / a.stride - first + 1;
    const Expr sums = RunningSums(dy, a.axis, run, first, count);
    terms.push_back(a.stride == 1 ? sums : sums.Gather(last - first, a.axis));
  }
  if (rest > 0) {
    const Expr earlier = last - run;
    const Expr holds =
        Less(padded - last * a.stride, rest) * AtMost(0, earlier) * Less(earlier, a.outputs);
    terms.push_back(
        PadAxis(dy, a.axis, 0, 1).Gather(Where(holds, earlier, earlier.Scalar(a.outputs)), a.axis));
  }
  if (terms.size() == 1) return terms[0];
  // As a reduction, since kernels add in an order of their own and `compare` allows that of sums.
  for (Expr& term : terms) term = term.Wrap(term.builder().ExpandRank(term.value(), dy.rank() + 1));
  return Concat(terms, 0).Reduce(prim::Reduction::kSum, {0}).Squeeze({0});
}

Expr AverageBody(const Backward& pool, Expr dy, Expr /*dy*/) {
  std::vector<PoolAxis> axes;
  axes.reserve(pool.window.rank());
  for (int axis = 0; axis < pool.window.rank(); ++axis) {
    axes.emplace_back(pool.window, axis, pool.input_sizes[axis], dy.dim(2 + axis));
  }
  Expr dx = dy.Widen();
  const bool is_fixed = pool.pooling == Pooling::kSumOverDivisor;
  Expr divisors = dx.Scalar(is_fixed ? static_cast<double>(pool.divisor) : 1);
  for (const PoolAxis& a : axes) {
    if (is_fixed) break;
    const Expr counts = CountsAlong(a, pool.pooling, dy.builder()).Cast(dx.dtype());
    divisors = divisors * counts.AlongAxis(a.axis, dy.rank());
  }
  dx = dx / divisors;
  for (const PoolAxis& a : axes) dx = SumOverWindows(dx, a);
  return dx.Cast(dy.dtype());
}

// Numbers, and where they come from.
struct Candidates {
  Candidates Slice(int axis, int64_t start, int64_t size) const {
    return {values.Slice(axis, start, size), positions.Slice(axis, start, size)};
  }
  Candidates Gather(Expr indices, int axis) const {
    return {values.Gather(indices, axis), positions.Gather(indices, axis)};
  }
  Candidates OrBetter(const Candidates& later) const {
    const Expr stays = Max(AtMost(later.values, values), IsNaN(values));
    return {Max(values, later.values), Where(stays, positions, later.positions)};
  }

  Expr values, positions;
};

// The best of each window along an axis. With the end elements repeated, all windows have one
// length. The best of every run of that length takes one step for each doubling.
Candidates BestAlong(Candidates all, const PoolAxis& a) {
  Builder& builder = all.values.builder();
  const int64_t length = std::min(a.size, a.inputs);
  // A window that starts before the input is placed by its end.
  const auto start_of = [&](int64_t output) {
    const int64_t start = output * a.stride - a.before;
    return start < 0 ? std::min(start + a.size, a.inputs) - length : start;
  };
  const int64_t first = start_of(0);
  int64_t count = start_of(a.outputs - 1) + length - first;
  all = first == 0 && count <= a.inputs
            ? all.Slice(a.axis, 0, count)
            : all.Gather(Clamp(Arange(builder, count) + first, 0, a.inputs - 1), a.axis);
  for (int64_t covered = 1; covered < length;) {
    const int64_t shift = std::min(covered, length - covered);
    count -= shift;
    covered += shift;
    all = all.Slice(a.axis, 0, count).OrBetter(all.Slice(a.axis, shift, count));
  }
  const Expr starts = a.Starts(builder);
  return all.Gather(Where(Less(starts, 0), Min(starts + a.size, a.inputs) - length, starts) - first,
                    a.axis);
}

Expr MaxBody(const Backward& pool, Expr dy, Expr x) {
  const int64_t images = x.dim(0) * x.dim(1);
  const Expr starts = Arange(x.builder(), images).AlongAxis(0, 2) * Product(pool.input_sizes);
  const Expr best = ArgMaxPool(x, {pool.window, SpatialSizes(dy)});
  const Expr targets = best.Reshape({images, dy.count() / images}) + starts;
  const Expr zeros = Full(x.builder(), {AccumulatorOf(x.dtype()), {x.count(), 1}}, 0);
  return Emit(prim::Scatter{prim::Reduction::kSum},
              {zeros, targets.Flat(), dy.Widen().Reshape({dy.count(), 1})}, zeros.type())
      .Reshape(x.shape())
      .Cast(x.dtype());
}

// `inputs` start with dy.
Expr EmitBackward(Backward backward, Body body, Exprs inputs, const TensorType& result) {
  Builder& builder = inputs[0].builder();
  if (std::ranges::any_of(inputs, &Expr::is_empty) || result.element_count() == 0) {
    return Full(builder, result, 0);
  }
  TensorType type = result;
  if (backward.window.rank() == 1) {
    backward.window = WithHeight(backward.window);
    backward.input_sizes.insert(backward.input_sizes.begin(), 1);
    type.shape.insert(type.shape.begin() + 2, 1);
    for (Expr& input : inputs) input = WithHeight(input);
  }
  prim::Composite composite = backward.ToComposite();
  composite.body = [backward, body](Builder& target, std::span<const Value> values) {
    return Values{body(backward, {target, values.front()}, {target, values.back()}).value()};
  };
  return Expr(builder, builder.Add(std::move(composite), ValuesOf(inputs), std::move(type)))
      .Reshape(result.shape);
}

}  // namespace

Expr ConvBackwardData(Expr dy, Expr weight, const Dims& input_sizes, const Window& window,
                      int64_t groups) {
  return EmitBackward({composites::kConvBackwardData, window, input_sizes, groups}, DataBody,
                      {dy, weight},
                      ImageType(dy.dtype(), dy.dim(0), weight.dim(1) * groups, input_sizes));
}

Expr ConvBackwardFilter(Expr dy, Expr x, const Window& window, int64_t groups) {
  return EmitBackward({composites::kConvBackwardFilter, window, SpatialSizes(x), groups},
                      FilterBody, {dy, x},
                      ImageType(dy.dtype(), dy.dim(1), x.dim(1) / groups, window.size));
}

Expr PoolBackward(Expr dy, Expr x, const prim::Pool& pool) {
  const Backward backward{.name = composites::kPoolBackward,
                          .window = pool.window,
                          .input_sizes = SpatialSizes(x),
                          .pooling = pool.pooling,
                          .divisor = pool.divisor};
  return pool.pooling == Pooling::kMax ? EmitBackward(backward, MaxBody, {dy, x}, x.type())
                                       : EmitBackward(backward, AverageBody, {dy}, x.type());
}

// The last axis goes first, so that the first row with a maximum wins, and then its first column.
Expr ArgMaxPool(Expr x, const PlacedWindow& placed) {
  const TensorType result = ImageType(DType::kInt64, x.dim(0), x.dim(1), placed.output_sizes);
  if (x.is_empty()) return Full(x.builder(), result, 0);
  const Dims sizes = SpatialSizes(x);
  // Floats are several times faster than int64, and count exactly this far.
  const DType dtype = Product(sizes) <= 1 << 24 ? DType::kFloat32 : DType::kFloat64;
  const Expr positions = Arange(x.builder(), Product(sizes)).Cast(dtype).Reshape(sizes);
  Candidates best{x, positions.Broadcast(x.shape())};
  for (int axis = placed.window.rank() - 1; axis >= 0; --axis) {
    best = BestAlong(best, {placed.window, axis, sizes[axis], placed.output_sizes[axis]});
  }
  return best.positions.Cast(DType::kInt64);
}

}  // namespace opserve::ops
