// Vector norms, and the distances that they measure.

#include "kernels/ops/lib/distance.h"

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/pointwise.h"
#include "kernels/ops/mindspore/reduced_axes.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

struct LpNorm {
  ReducedAxes over;
  double p = 2, epsilon = 1e-12;

  void Attrs(AttrVisitor& v) {
    over.Visit(v);
    v.Optional("p", p, Real(), "The order, which may be infinite. With 0 it counts what is not 0.");
    v.Optional("epsilon", epsilon, Real{.min = 0}, "The least result.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Dims axes, over.Resolve(x));
    return over.Finish(Max(PNorm(x, axes, p), epsilon).Cast(x.dtype()), axes);
  }
};

struct EuclideanNorm {
  std::optional<Dims> axis;
  bool keep_dims = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integers{.or_one = true},
               "The axes to reduce: by default all, and with an empty list none.");
    v.Optional("keep_dims", keep_dims, Boolean(), "Whether they stay, with size 1.");
    v.MindSporeName("axis", "axes");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    const ReducedAxes over{axis.value_or(Dims()), keep_dims};
    ASSIGN_OR_RETURN(Dims axes, over.Resolve(x));
    if (axis && axis->empty()) axes.clear();
    return over.Finish(L2Norm(x, axes).Cast(x.dtype()), axes);
  }
};

struct L2Normalize {
  Dims axis = {0};
  double epsilon = 1e-4;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integers{.count = 1, .or_one = true}, "The axis to normalise.");
    v.Optional("epsilon", epsilon, Real{.min = 0}, "The least sum of squares.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Dims axes, ReducedAxes{axis}.Resolve(x));
    return (x.Widen() / Max(SumOfSquares(x, axes), epsilon).Apply(kSqrt)).Cast(x.dtype());
  }
};

struct L2NormalizeGrad {
  L2Normalize forward;

  void Attrs(AttrVisitor& v) { forward.Attrs(v); }
  absl::StatusOr<Expr> Lower(Expr x, Expr out, Expr dout) const {
    RETURN_IF_ERROR(CheckShape("out", out, x.shape(), "that of x"));
    return GradientOf([&](Expr input) { return forward.Lower(input); }, x, dout);
  }
};

struct Renorm {
  double p = 2, maxnorm = 1;
  int64_t dim = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("p", p, Real{.min = 0, .excludes_min = true}, "The order of the norm.");
    v.Required("dim", dim, Integer(), "The axis that counts the slices.");
    v.Required("maxnorm", maxnorm, Real{.min = 0}, "The largest norm of a slice.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("dim", dim, x));
    Dims others = Iota(x.rank());
    Erase(others, along);
    const Expr norm = PNorm(x, others, p), exceeds = Less(maxnorm, norm);
    const Expr scale = WhereElse(exceeds, maxnorm / WhereElse(exceeds, norm, 1), 1);
    return (x.Widen() * scale.Cast(AccumulatorOf(x.dtype()))).Cast(x.dtype());
  }
};

struct Cdist {
  double p = 2;

  void Attrs(AttrVisitor& v) { v.Optional("p", p, Real{.min = 0}, "The order of the norm."); }
  absl::StatusOr<Expr> Lower(Expr x, Expr y) const {
    RETURN_IF_ERROR(CheckRank("input_x", x, 2, kMaxRank));
    RETURN_IF_ERROR(CheckRank("input_y", y, 2, kMaxRank));
    Dims rows = x.shape(), columns = y.shape();
    rows.insert(rows.end() - 1, 1);
    columns.insert(columns.end() - 2, 1);
    const std::optional<Dims> pairs = BroadcastShapes(rows, columns);
    if (!pairs || x.dim(-1) != y.dim(-1)) {
      return BadShape(
          "input_x and input_y must have the same last size, and batches that broadcast: {} and {}",
          x.type(), y.type());
    }
    RETURN_IF_ERROR(CheckSizeFits({AccumulatorOf(x.dtype()), *pairs}));
    if (p == 2) {
      const Dims batch(pairs->begin(), pairs->end() - 3);
      const auto stacked = [&](Expr points) {
        const Dims matrix = {points.dim(-2), points.dim(-1)};
        return points.Widen()
            .Broadcast(Joined({batch, matrix}))
            .Reshape(Joined({{Product(batch)}, matrix}));
      };
      return Root(SquaredDistances(stacked(x), stacked(y)), 2)
          .Cast(x.dtype())
          .Reshape(Joined({batch, {x.dim(-2), y.dim(-2)}}));
    }
    const Expr gaps = x.Widen().Reshape(rows) - y.Widen().Reshape(columns);
    const Dims last = {gaps.rank() - 1};
    return PNorm(gaps, last, p).Squeeze(last).Cast(x.dtype());
  }
};

struct CdistGrad {
  Cdist forward;

  void Attrs(AttrVisitor& v) { forward.Attrs(v); }
  absl::StatusOr<Expr> Lower(Expr grad, Expr x, Expr y, Expr cdist) const {
    RETURN_IF_ERROR(CheckShape("cdist", cdist, grad.shape(), "that of grad"));
    return GradientOf([&](Expr input) { return forward.Lower(input, y); }, x, grad);
  }
};

// The flat positions above the diagonal of a square matrix, row by row.
Expr UpperTriangle(Builder& builder, int64_t size) {
  const int64_t count = size * (size - 1) / 2;
  // From the end, the rows have 1, 2, 3 and so on elements.
  const Expr from_end = count - 1 - Arange(builder, count);
  const Expr shorter_rows =
      (((from_end * 8 + 1).Cast(DType::kFloat64).Apply(kSqrt) - 1) / 2).Cast(DType::kInt64);
  const Expr columns_after = from_end - shorter_rows * (shorter_rows + 1) / 2;
  return (size - 1 - shorter_rows) * size - 1 - columns_after;
}

struct Pdist {
  Cdist all;

  void Attrs(AttrVisitor& v) { all.Attrs(v); }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, kMaxRank));
    ASSIGN_OR_RETURN(const Expr square, all.Lower(x, x));
    const int64_t size = x.dim(-2);
    Dims flat = square.type().WithDim(-2, size * size).shape;
    flat.pop_back();
    return square.Reshape(flat).Gather(UpperTriangle(x.builder(), size), x.rank() - 2);
  }
};

struct PdistGrad {
  Pdist forward;

  void Attrs(AttrVisitor& v) { forward.Attrs(v); }
  absl::StatusOr<Expr> Lower(Expr y_grad, Expr x, Expr y) const {
    RETURN_IF_ERROR(CheckShape("y", y, y_grad.shape(), "that of y_grad"));
    return GradientOf([&](Expr input) { return forward.Lower(input); }, x, y_grad);
  }
};

}  // namespace

std::vector<OpDef> DistanceOps() {
  using enum Family;
  const std::vector<DType> floats = FloatDTypes();
  return {
      DefineOp({.name = "LpNorm",
                .inputs = {Shaped("x", "NCL")},
                .dtypes = floats,
                .doc = "The p-norm along axes.",
                .domain = kSmall,
                .constructor = {"axis", "p", "keep_dims", "epsilon"}},
               LpNorm()),
      DefineOp({.name = "EuclideanNorm",
                .inputs = {"x"},
                .dtypes = WithComplex(NumberDTypes()),
                .doc = "The 2-norm along axes. Integers truncate.",
                .family = kReduction,
                .domain = kSmall,
                .call = {"x", "axis"}},
               EuclideanNorm()),
      DefineOp({"L2Normalize",
                {Shaped("x", "NC")},
                floats,
                "x over its 2-norm along an axis.",
                kOther,
                kSmall},
               L2Normalize()),
      DefineOp({"L2NormalizeGrad",
                {Shaped("x", "NC"), Shaped("out", "NC"), Shaped("dout", "NC")},
                floats,
                "The gradient of L2Normalize.",
                kOther,
                kSmall},
               L2NormalizeGrad()),
      DefineOp({.name = "Renorm",
                .inputs = {Shaped("x", "NCL")},
                .dtypes = WithComplex(floats),
                .doc = "Scales down each slice whose p-norm exceeds maxnorm.",
                .domain = kSmall,
                .example = R"({"p": 2, "dim": 1, "maxnorm": 3})"},
               Renorm()),
      DefineOp({"Cdist",
                {Shaped("input_x", "BPM"), Shaped("input_y", "BRM")},
                floats,
                "The distance from each row of input_x to each of input_y.",
                kOther,
                kSmall},
               Cdist()),
      DefineOp({"CdistGrad",
                {Shaped("grad", "BPR"), Shaped("input_x", "BPM"), Shaped("input_y", "BRM"),
                 Shaped("cdist", "BPR")},
                floats,
                "The gradient of Cdist's input_x.",
                kOther,
                kSmall},
               CdistGrad()),
      DefineOp({"Pdist",
                {Shaped("x", "NM")},
                floats,
                "The distance from each row to each later one.",
                kOther,
                kSmall},
               Pdist()),
      DefineOp({"PdistGrad",
                {Shaped("y_grad", "6"), Shaped("x", "4M"), Shaped("y", "6")},
                floats,
                "The gradient of Pdist.",
                kOther,
                kSmall},
               PdistGrad()),
  };
}

}  // namespace opserve::ops::mindspore
