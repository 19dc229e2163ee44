// Pools that are told the size of their result, and place their windows to suit.

#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/pool.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/sampling.h"
#include "kernels/ops/mindspore/argmax.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

using Names = std::vector<std::string_view>;

// An adaptive pool's batch axis is optional.
absl::Status CheckAdaptive(std::string_view name, Expr x, int rank) {
  RETURN_IF_ERROR(CheckRank(name, x, rank + 1, rank + 2));
  return CheckNotEmpty(name, x);
}

struct AdaptivePool {
  int rank;
  bool is_max;
  Dims output_size;

  void Attrs(AttrVisitor& v) {
    v.Required("output_size", output_size, Integers{{-1}, rank, true},
               "The result's spatial sizes. -1 keeps that of x.");
  }

  static absl::StatusOr<Expr> Average(Expr x, const Dims& sizes) {
    PlacedWindow even{{{}, {}, Dims(sizes.size(), 1), Dims(sizes.size()), Dims(sizes.size())},
                      sizes};
    bool divides = true;
    for (int axis = 2; axis < x.rank(); ++axis) {
      divides = divides && x.dim(axis) % sizes[axis - 2] == 0;
      even.window.size.push_back(x.dim(axis) / sizes[axis - 2]);
    }
    even.window.stride = even.window.size;
    if (divides) return Pool(x, prim::Pooling::kAverage, even);
    Expr y = x.Widen();
    for (int axis = 2; axis < x.rank(); ++axis) {
      ASSIGN_OR_RETURN(const AxisWindows windows, AxisWindows::Adaptive(y, axis, sizes[axis - 2]));
      y = windows.Average(y, windows.IsReal());
    }
    return y.Cast(x.dtype());
  }

  absl::StatusOr<Exprs> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckAdaptive("x", x, rank));
    if (std::ranges::count(output_size, 0) > 0) {
      return BadAttribute("output_size", "must not hold 0, got {}", output_size);
    }
    Dims batched = x.shape(), shape = x.shape(), sizes = output_size;
    if (x.rank() == rank + 1) batched.insert(batched.begin(), 1);
    for (int axis = 0; axis < rank; ++axis) {
      if (sizes[axis] == -1) sizes[axis] = batched[2 + axis];
    }
    std::ranges::copy(sizes, shape.end() - rank);
    x = x.Reshape(batched);
    if (!is_max) {
      ASSIGN_OR_RETURN(const Expr y, Average(x, sizes));
      return Exprs{y.Reshape(shape)};
    }
    const auto windows_on = [&](Expr y, int axis) {
      return AxisWindows::Adaptive(y, axis, sizes[axis - 2]);
    };
    ASSIGN_OR_RETURN(const Maxima maxima, FindMaxima(x, windows_on));
    const Expr indices = maxima.indices.Reshape(shape);
    ASSIGN_OR_RETURN(const Expr argmax,
                     ArgmaxOf(x, 2, indices, rank == 2 ? DType::kInt64 : DType::kInt32));
    return Exprs{ValuesAt(x, indices), argmax};
  }
};

struct AdaptiveAvgPool : AdaptivePool {
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Exprs results, AdaptivePool::Lower(x));
    return results[0];
  }
};

struct AdaptiveAvgPoolGrad {
  int rank;
  Dims orig_input_shape;

  void Attrs(AttrVisitor& v) {
    v.Required("orig_input_shape", orig_input_shape, Integers{{1}}, "The result's shape.");
  }
  absl::StatusOr<Expr> Lower(Expr dy) const {
    RETURN_IF_ERROR(CheckAdaptive("y_grad", dy, rank));
    const Dims shape = dy.shape();
    const AdaptiveAvgPool pool{{rank, false, Dims(shape.end() - rank, shape.end())}};
    ASSIGN_OR_RETURN(const Expr x, StandIn(dy, orig_input_shape));
    return Pullback([&](Expr at) { return pool.Lower(at); }, x, "y_grad", dy);
  }
};

struct AdaptiveMaxPoolGrad {
  int rank;

  absl::StatusOr<Expr> Lower(Expr dy, Expr x, Expr argmax) const {
    RETURN_IF_ERROR(CheckAdaptive("x", x, rank));
    return WriteAt(x.shape(), x.rank() - rank, argmax, dy, prim::Reduction::kSum);
  }
};

struct FractionalMaxPool {
  explicit FractionalMaxPool(int rank) : rank(rank), format(rank) {}

  int rank;
  DataFormat format;
  Dims ksize, output_shape;

  void VisitFormat(AttrVisitor& v) {
    v.Optional("data_format", format.name, OneOf{{rank == 2 ? "NCHW" : "NCDHW"}},
               "Where the channel axis is.");
  }
  void Attrs(AttrVisitor& v) {
    v.Required("ksize", ksize, Integers{{1}, rank, true}, "The size of the window.");
    v.Required("output_shape", output_shape, Integers{{1}, rank, true},
               "The result's spatial sizes.");
    VisitFormat(v);
  }

  // The int64 [planes,count] starts of windows, the last at `last`, from samples [planes,1].
  static Expr Starts(Expr samples, int64_t last, int64_t count) {
    const Expr steps = Arange(samples.builder(), count).Cast(samples.dtype());
    const Expr pace = samples.Scalar(static_cast<double>(last)) / std::max<int64_t>(count - 1, 1);
    const Expr starts =
        ((steps + samples) * pace).Apply(Opcode::kFloor) - (samples * pace).Apply(Opcode::kFloor);
    return ClampedIndex(Where(Less(steps, count - 1), starts, starts.Scalar(INFINITY)), last + 1);
  }

  absl::StatusOr<Exprs> Lower(Expr x, Expr random_samples) const {
    RETURN_IF_ERROR(CheckAdaptive("x", x, rank));
    const int leading = x.rank() - rank;
    RETURN_IF_ERROR(CheckShape("random_samples", random_samples,
                               {leading == 2 ? x.dim(0) : 1, x.dim(leading - 1), rank},
                               "one for each image, channel and spatial axis"));
    const int64_t planes = random_samples.count() / rank;
    const Expr samples = random_samples.Widen().Reshape({planes, rank});
    Dims shape = x.shape();
    // [planes,windows,taps], in the flattened x.
    Expr places = Arange(x.builder(), planes).AlongAxis(0, 3);
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t size = shape[leading + axis], count = output_shape[axis], taps = ksize[axis];
      if (count + taps - 1 > size) {
        return BadAttribute("output_shape", "{} needs more windows of ksize {} than x {} has",
                            output_shape, ksize, x.type());
      }
      const int64_t windows = places.dim(1), earlier_taps = places.dim(2);
      RETURN_IF_ERROR(CheckSizeFits({DType::kInt64, {planes, windows, count, earlier_taps, taps}}));
      // In 2-D the width's sample comes first.
      const Expr starts =
          Starts(samples.Slice(1, rank == 2 ? 1 - axis : axis, 1), size - taps, count);
      places = (places.Reshape({planes, windows, 1, earlier_taps, 1}) * size +
                starts.Reshape({planes, 1, count, 1, 1}) + Arange(x.builder(), taps))
                   .Reshape({planes, windows * count, earlier_taps * taps});
      shape[leading + axis] = count;
    }
    const Expr best =
        ArgExtreme(prim::Reduction::kMax, x.Flat().Gather(places, 0), 2, /*prefers_last=*/false);
    const Expr indices =
        Sum(places * Equal(Arange(x.builder(), places.dim(2)), best), {2}).Reshape(shape);
    ASSIGN_OR_RETURN(const Expr argmax, ArgmaxOf(x, leading, indices, DType::kInt64));
    return Exprs{ValuesAt(x, indices), argmax};
  }
};

struct FractionalMaxPoolGrad {
  FractionalMaxPool pool;

  void Attrs(AttrVisitor& v) { pool.VisitFormat(v); }
  absl::StatusOr<Expr> Lower(Expr x, Expr dy, Expr argmax) const {
    return AdaptiveMaxPoolGrad{pool.rank}.Lower(dy, x, argmax);
  }
};

void DefineFractional(int rank, const Names& names, std::vector<OpDef>& ops) {
  const InputSchema samples =
      Shaped(Exact("random_samples", FloatDTypes()), rank == 2 ? "2C2" : "2C3");
  ops.push_back(DefineOp(
      {.name = names[0],
       .inputs = {Shaped("x", rank == 2 ? "2C56" : "2C345"), Within(samples, kProbability)},
       .dtypes = NumberDTypes(),
       .doc = "The maxima of windows whose uneven steps follow from samples in "
              "[0, 1), and their first positions in their channels.",
       .outputs = {{"y"}, {"argmax", Arity::kOptional}},
       .example = R"({"ksize": 2, "output_shape": 2})"},
      FractionalMaxPool(rank)));
  ops.push_back(DefineOp(
      {.name = names[1],
       .inputs = {Shaped(Mixed("origin_input"), Whole(rank)), Shaped("out_backprop", Pooled(rank)),
                  Argmax(rank)},
       .dtypes = NumberDTypes(),
       .doc = "The gradient of a fractional max pool: each of out_backprop is added at its argmax.",
       .domain = kSmall,
       .fails_on_data = true},
      FractionalMaxPoolGrad{FractionalMaxPool(rank)}));
}

void DefineAdaptive(int rank, const Names& names, std::vector<OpDef>& ops) {
  const std::string_view example = R"({"output_size": 3})";
  ops.push_back(DefineOp({.name = names[0],
                          .inputs = {Shaped("x", Whole(rank))},
                          .dtypes = FloatDTypes(),
                          .doc = "The means of windows that share out the spatial axes equally, "
                                 "rounded outward. The batch axis may be left out.",
                          .domain = kSmall,
                          .example = example},
                         AdaptiveAvgPool{{rank, false}}));
  ops.push_back(DefineOp({.name = names[1],
                          .inputs = {Shaped("y_grad", rank == 2 ? "233" : "2333")},
                          .dtypes = FloatDTypes(),
                          .doc = "The gradient of an adaptive average pool.",
                          .domain = kSmall,
                          .call = {"y_grad", "orig_input_shape"},
                          .example = rank == 2 ? R"({"orig_input_shape": [2, 4, 6]})"
                                               : R"({"orig_input_shape": [2, 2, 4, 6]})"},
                         AdaptiveAvgPoolGrad{rank}));
  ops.push_back(DefineOp({.name = names[2],
                          .inputs = {Shaped("x", Whole(rank))},
                          .dtypes = NumberDTypes(),
                          .doc = "The maxima of windows that share out the spatial axes equally, "
                                 "rounded outward, and their first positions in their channels.",
                          .outputs = {{"y"}, {"argmax", Arity::kOptional}},
                          .call = rank == 2 ? Names{"x"} : Names{"x", "output_size"},
                          .example = example},
                         AdaptivePool{rank, true}));
  ops.push_back(DefineOp(
      {.name = names[3],
       .inputs = {Shaped("y_grad", Pooled(rank)), Shaped("x", Whole(rank)), Argmax(rank)},
       .dtypes = NumberDTypes(),
       .doc = "The gradient of an adaptive max pool: each of y_grad is added at its argmax.",
       .domain = kSmall,
       .fails_on_data = true},
      AdaptiveMaxPoolGrad{rank}));
}

}  // namespace

std::vector<OpDef> PoolAdaptiveOps() {
  std::vector<OpDef> ops;
  DefineAdaptive(
      2,
      {"AdaptiveAvgPool2D", "AdaptiveAvgPool2DGrad", "AdaptiveMaxPool2D", "AdaptiveMaxPool2DGrad"},
      ops);
  DefineAdaptive(
      3,
      {"AdaptiveAvgPool3D", "AdaptiveAvgPool3DGrad", "AdaptiveMaxPool3D", "AdaptiveMaxPool3DGrad"},
      ops);
  DefineFractional(2, {"FractionalMaxPoolWithFixedKsize", "FractionalMaxPoolGradWithFixedKsize"},
                   ops);
  DefineFractional(
      3, {"FractionalMaxPool3DWithFixedKsize", "FractionalMaxPool3DGradWithFixedKsize"}, ops);
  return ops;
}

}  // namespace opserve::ops::mindspore
