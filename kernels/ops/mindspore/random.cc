// Dropout and random draws. Each is a pure function of its key.

#include "kernels/ops/lib/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;
using Names = std::vector<std::string_view>;

absl::Status CheckDraw(Expr key, const TensorType& type) {
  RETURN_IF_ERROR(CheckKey(key));
  return ValidateType(type.WithDType(DType::kFloat64));
}

absl::Status BadDType(std::string_view wanted, DType dtype) {
  return Error(Reason::kDtypeMismatch, "dtype must be {}, got {}", wanted, dtype);
}

// Whether `dtype` can number `count` things.
absl::Status CheckCounts(DType dtype, int64_t count) {
  if (dtype == DType::kBool) return BadDType("a number", dtype);
  if (count == 0 || IsRepresentable(static_cast<double>(count - 1), dtype)) return absl::OkStatus();
  return BadAttribute("dtype", "{} cannot hold {}", dtype, count - 1);
}

void VisitShape(AttrVisitor& v, Dims& shape) {
  v.Required("shape", shape, Integers{{0}}, "The result's.");
}

// MindSpore gives a count as a number or as a tensor of one.
void VisitCount(AttrVisitor& v, std::string_view name, Dims& count, std::string_view doc) {
  v.Required(name, count, Integers{{0}, 1, true}, doc);
}

struct Dropout {
  int spatial_rank = 0;  // Whole channels of this rank are dropped.
  double keep_prob = 0.5;

  void Attrs(AttrVisitor& v) {
    v.Optional("keep_prob", keep_prob, Real{0, 1, spatial_rank == 0}, "The chance of being kept.");
  }

  absl::StatusOr<Exprs> Lower(Expr x, Expr key) const {
    RETURN_IF_ERROR(CheckKey(key));
    if (spatial_rank > 0) RETURN_IF_ERROR(CheckRank("x", x, spatial_rank + 2));
    Dims drawn = x.shape();
    std::fill(drawn.end() - spatial_rank, drawn.end(), 1);
    const Expr mask = RandomMask(key, drawn, keep_prob);
    return Exprs{ScaleKept(x, mask, keep_prob),
                 mask.Cast(spatial_rank > 0 ? DType::kBool : x.dtype()).Broadcast(x.shape())};
  }
};

struct DropoutGrad : Dropout {
  absl::StatusOr<Expr> Lower(Expr dy, Expr mask) const {
    RETURN_IF_ERROR(CheckShape("mask", mask, dy.shape(), "that of dy"));
    return ScaleKept(dy, mask, keep_prob);
  }
};

Expr RandomLaplace(Expr key, const TensorType& type) {
  const Expr centred = RandomUniform(key, type) * 2 - 1;
  return -Sign(centred) * (-centred.Apply(kAbs)).Apply(kLog1p);
}

// Inverts erf by Newton's method, which approaches from 0 because erf is concave.
Expr RandomTruncatedNormal(Expr key, const TensorType& type) {
  constexpr int kSteps = 7;
  const Expr wanted = (RandomUniform(key, type) * 2 - 1) * std::erf(std::numbers::sqrt2);
  Expr z = wanted.Scalar(0);
  for (int step = 0; step < kSteps; ++step) {
    z = z + (wanted - z.Apply(kErf)) * (z * z).Apply(kExp) * (0.5 / std::numbers::inv_sqrtpi);
  }
  return Clamp(z * std::numbers::sqrt2, -2, 2);
}

struct Standard {
  Expr (*draw)(Expr key, const TensorType& type);
  Dims shape;
  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) {
    VisitShape(v, shape);
    v.Optional("dtype", dtype, AnyDType(), "The result's, which is a float.");
  }
  absl::StatusOr<Expr> Lower(Expr key) const {
    if (!IsFloat(dtype)) return BadDType("a float", dtype);
    RETURN_IF_ERROR(CheckDraw(key, {dtype, shape}));
    return draw(key, {dtype, shape}).Cast(dtype);
  }
};

struct UniformInt {
  Dims shape;

  void Attrs(AttrVisitor& v) { VisitShape(v, shape); }
  absl::StatusOr<Expr> Lower(Expr minval, Expr maxval, Expr key) const {
    RETURN_IF_ERROR(CheckDraw(key, {minval.dtype(), shape}));
    ASSIGN_OR_RETURN(const Expr low, AsScalar("minval", minval));
    ASSIGN_OR_RETURN(const Expr high, AsScalar("maxval", maxval));
    const Expr width = Max(high.Cast(DType::kFloat64) - low.Cast(DType::kFloat64), 0);
    const Expr steps = (RandomUniform(key, {DType::kFloat64, shape}) * width).Cast(DType::kInt64);
    return (steps + low.Cast(DType::kInt64)).Cast(low.dtype());
  }
};

struct Uniform {
  double minval = 0, maxval = 1;

  void Attrs(AttrVisitor& v) {
    v.Optional("minval", minval, Real(), "The lower end.");
    v.Optional("maxval", maxval, Real(), "The upper end.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr key) const {
    if (minval > maxval)
      return BadAttribute("minval", "must be at most maxval, got {} and {}", minval, maxval);
    RETURN_IF_ERROR(CheckDraw(key, x.type()));
    return (RandomFraction(key, x.type()) * (maxval - minval) + minval).Cast(x.dtype());
  }
};

struct LogNormal {
  double mean = 1, deviation = 2;

  void Attrs(AttrVisitor& v) {
    v.Optional("mean", mean, Real(), "Of the logarithm.");
    v.Optional("stddev", deviation, Real{.min = 0}, "Of the logarithm.");
    v.MindSporeName("stddev", "std");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr key) const {
    RETURN_IF_ERROR(CheckDraw(key, x.type()));
    return (RandomNormal(key, x.type()) * deviation + mean).Apply(kExp).Cast(x.dtype());
  }
};

struct Bernoulli {
  absl::StatusOr<Expr> Lower(Expr x, Expr p, Expr key) const {
    RETURN_IF_ERROR(CheckDraw(key, x.type()));
    if (p.count() == 1) p = p.Reshape({});
    RETURN_IF_ERROR(CheckBroadcastsTo("p", p, x.shape()));
    return RandomMask(key, x.shape(), p).Cast(x.dtype());
  }
};

struct Categorical {
  bool takes_logits;
  DType dtype;
  Dims num_samples;
  bool replacement = true;

  void Attrs(AttrVisitor& v) {
    VisitCount(v, "num_samples", num_samples, "The draws from each row.");
    v.Optional("dtype", dtype, AnyDType(), "The result's, which is an integer.");
    if (!takes_logits)
      v.Optional("replacement", replacement, Boolean(), "Whether a class may come twice.");
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr key) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, 2));
    const int64_t classes = x.dim(-1), rows = x.rank() == 1 ? 1 : x.dim(0), count = num_samples[0];
    if (classes == 0) return BadShape("x {} has no classes", x.type());
    if (!IsInteger(dtype)) return BadDType("an integer", dtype);
    RETURN_IF_ERROR(CheckCounts(dtype, classes));
    RETURN_IF_ERROR(CheckDraw(key, {dtype, {rows, count}}));
    const Expr wide = x.Cast(DType::kFloat64).Reshape({rows, classes});
    const Expr weights = takes_logits ? WeightsOfLogits(wide) : Max(wide, 0);
    const Dims shape = x.type().WithDim(-1, count).shape;
    if (replacement) return RandomClasses(key, weights, count).Reshape(shape).Cast(dtype);
    if (count > classes) {
      return BadAttribute("num_samples",
                          "must be at most the {} classes without replacement, got {}", classes,
                          count);
    }
    // A race of exponential times, each with its class's weight as its rate.
    const Expr speeds = weights / -RandomUniform(key, weights.type()).Apply(kLog);
    return Ranking(speeds, count, /*largest=*/true).Reshape(shape).Cast(dtype);
  }
};

struct Randperm {
  bool is_padded;
  DType dtype;
  Dims n;
  int64_t max_length = 1, pad = -1;

  void Attrs(AttrVisitor& v) {
    VisitCount(v, "n", n, "How many numbers.");
    if (is_padded) {
      v.Optional("max_length", max_length, Integer{1}, "The result's size.");
      v.Optional("pad", pad, Integer(), "What follows the numbers.");
    }
    v.Optional("dtype", dtype, AnyDType(), "The result's.");
  }
  absl::StatusOr<Expr> Lower(Expr key) const {
    const int64_t count = n[0], spare = is_padded ? max_length - count : 0;
    if (spare < 0)
      return BadAttribute("n", "must be at most max_length, {}, got {}", max_length, count);
    RETURN_IF_ERROR(CheckKey(key));
    RETURN_IF_ERROR(CheckCounts(dtype, count));
    const Expr numbers = RandomPermutation(key, count);
    return Concat(Exprs{numbers, numbers.Scalar(static_cast<double>(pad)).Broadcast({spare})}, 0)
        .Cast(dtype);
  }
};

struct RandomShuffle {
  absl::StatusOr<Expr> Lower(Expr x, Expr key) const {
    RETURN_IF_ERROR(CheckDraw(key, x.type()));
    return x.rank() == 0 || x.is_empty() ? x : x.Gather(RandomPermutation(key, x.dim(0)), 0);
  }
};

struct RandomChoiceWithMask {
  int64_t count = 256;

  void Attrs(AttrVisitor& v) {
    v.Optional("count", count, Integer{1}, "The most elements to choose.");
  }
  absl::StatusOr<Exprs> Lower(Expr x, Expr key) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, 5));
    RETURN_IF_ERROR(CheckNotEmpty("x", x));
    RETURN_IF_ERROR(CheckDraw(key, x.type()));
    const int64_t taken = std::min(count, x.count());
    const Expr flags = x.Flat().Cast(DType::kInt64);
    const Expr draws = RandomUniform(key, {DType::kFloat64, {x.count()}});
    const Expr best = Ranking(draws * flags.Cast(DType::kFloat64), taken, /*largest=*/true);
    const Expr is_chosen = flags.Gather(best, 0);
    Dims strides(x.rank(), 1);
    for (int axis = x.rank() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * x.dim(axis);
    const Expr coordinates = ((best * is_chosen).AlongAxis(0, 2) / Ints(x.builder(), strides))
                                 .Apply(kRemainder, Ints(x.builder(), x.shape()));
    return Exprs{coordinates.Cast(DType::kInt32).Pad({0, 0}, {count - taken, 0}),
                 is_chosen.Pad({0}, {count - taken}).Cast(DType::kBool)};
  }
};

OpDef DefineDropout(std::string_view name, int rank) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("x", rank == 0   ? "*"
                                          : rank == 2 ? "NCHW"
                                                      : "NCDHW"),
                              RandomKey()},
                   .dtypes = rank == 0 ? FloatDTypes() : NumberDTypes(),
                   .doc = rank == 0 ? "Zeroes elements at random, and divides the others by "
                                      "keep_prob. The mask is 1 for those, in the dtype of x."
                                    : "Zeroes whole channels at random, and divides the others by "
                                      "keep_prob. The mask is true for their elements.",
                   .domain = kSmall,
                   .outputs = {{"y"}, {"mask", Arity::kOptional}}},
                  Dropout{rank});
}

OpDef DefineStandard(std::string_view name, Expr (*draw)(Expr, const TensorType&),
                     std::string_view doc) {
  return DefineOp({.name = name,
                   .inputs = {RandomKey()},
                   .dtypes = FloatDTypes(),
                   .doc = doc,
                   .call = {"shape", "key"},
                   .constructor = draw == RandomTruncatedNormal ? Names{"dtype", "seed", "seed2"}
                                                                : Names{"seed", "seed2"},
                   .example = R"({"shape": [2, 3]})"},
                  Standard{draw});
}

}  // namespace

std::vector<OpDef> RandomOps() {
  const InputSchema x = Shaped("x", "*");
  return {
      DefineDropout("Dropout", 0),
      DefineDropout("Dropout2D", 2),
      DefineDropout("Dropout3D", 3),
      DefineOp({"DropoutGrad",
                {Shaped("dy", "*"), Shaped(Mixed("mask"), "*")},
                FloatDTypes(),
                "dy / keep_prob where mask is not 0, and otherwise 0.",
                Family::kOther,
                kSmall},
               DropoutGrad()),
      DefineStandard("StandardNormal", RandomNormal, "Normal draws, of mean 0 and deviation 1."),
      DefineStandard("TruncatedNormal", RandomTruncatedNormal,
                     "Standard normal draws between -2 and 2."),
      DefineStandard("StandardLaplace", RandomLaplace, "Laplace draws, of mean 0 and scale 1."),
      DefineStandard("UniformReal", RandomFraction, "Uniform draws in [0, 1)."),
      DefineOp({.name = "UniformInt",
                .inputs = {Shaped("minval", ""), Shaped("maxval", ""), RandomKey()},
                .dtypes = IndexDTypes(),
                .doc = "Uniform integers in [minval, maxval), or minval if there are none.",
                .domain = kSmall,
                .call = {"shape", "minval", "maxval", "key"},
                .example = R"({"shape": [2, 3]})"},
               UniformInt()),
      DefineOp({"Uniform", {x, RandomKey()}, FloatDTypes(), "Uniform draws, in the type of x."},
               Uniform()),
      DefineOp({"LogNormalReverse",
                {x, RandomKey()},
                FloatDTypes(),
                "Log-normal draws, in the type of x."},
               LogNormal()),
      DefineOp({"Bernoulli",
                {x, Within(Shaped(Exact("p", FloatDTypes()), "*"), kProbability), RandomKey()},
                AnyDTypes(),
                "1 with the chance p, and otherwise 0, in the type of x."},
               Bernoulli()),
      DefineOp({.name = "Multinomial",
                .inputs = {Shaped("x", "NC"), RandomKey()},
                .dtypes = NumberDTypes(),
                .doc = "Draws classes in proportion to the weights x [N,C] or [C]. A negative "
                       "weight counts as 0, and a row needs one above 0.",
                .domain = kPositive,
                .call = {"x", "num_samples", "key"},
                .constructor = {"seed", "seed2", "dtype"},
                .example = R"({"num_samples": 1})"},
               Categorical{false, DType::kInt32}),
      DefineOp({.name = "RandomCategorical",
                .inputs = {Shaped("x", "NC"), RandomKey()},
                .dtypes = FloatDTypes(),
                .doc = "Draws classes with the chances softmax(x), for x [N,C] or [C].",
                .domain = kSmall,
                .call = {"x", "num_samples", "key"},
                .example = R"({"num_samples": 3})"},
               Categorical{true, DType::kInt64}),
      DefineOp({.name = "Randperm",
                .inputs = {RandomKey()},
                .dtypes = NumberDTypes(),
                .doc = "0 to n - 1, shuffled, then padding.",
                .call = {"n", "key"},
                .example = R"({"n": 5, "max_length": 7})"},
               Randperm{true, DType::kInt32}),
      DefineOp({.name = "RandpermV2",
                .inputs = {RandomKey()},
                .dtypes = NumberDTypes(),
                .doc = "0 to n - 1, shuffled.",
                .call = {"n", "key"},
                .example = R"({"n": 5})"},
               Randperm{false, DType::kInt64}),
      DefineOp(
          {"RandomShuffle", {x, RandomKey()}, WithComplex(AnyDTypes()), "Shuffles the first axis."},
          RandomShuffle()),
      DefineOp({.name = "RandomChoiceWithMask",
                .inputs = {Shaped("x", "NC"), RandomKey()},
                .dtypes = {DType::kBool},
                .doc = "The int32 coordinates of up to count true elements, chosen at random, "
                       "then zeros. The mask is true for the chosen.",
                .outputs = {{"index"}, {"mask"}}},
               RandomChoiceWithMask()),
  };
}

}  // namespace opserve::ops::mindspore
