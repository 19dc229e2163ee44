// Random draws and Dropout. Their key comes from the run.

#include "kernels/ops/lib/random.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/random_source.h"

namespace opserve::ops::onnx {
namespace {

struct Seeded {
  std::optional<double> seed;

  void Attrs(AttrVisitor& v) {
    v.Optional("seed", seed, Real(), "Makes the draws repeatable where the run has no seed.");
  }
  // For draws of this shape.
  absl::StatusOr<Expr> Key(Lowering& lowering, const Dims& shape) const {
    RETURN_IF_ERROR(ValidateType({DType::kFloat64, shape}));
    ASSIGN_OR_RETURN(const Value key, RandomKeyFrom(lowering, seed));
    return Expr(lowering, key);
  }
};

struct Normal : Seeded {
  double mean = 0, scale = 1;

  void Attrs(AttrVisitor& v) {
    v.Optional("mean", mean, Real(), "Of the distribution.");
    v.Optional("scale", scale, Real(), "Its standard deviation.");
    Seeded::Attrs(v);
  }
  Expr Draw(Expr key, const TensorType& type) const {
    return RandomNormal(key, type) * scale + mean;
  }
};

struct Uniform : Seeded {
  double low = 0, high = 1;

  void Attrs(AttrVisitor& v) {
    v.Optional("low", low, Real(), "The lower end.");
    v.Optional("high", high, Real(), "The upper end.");
    Seeded::Attrs(v);
  }
  Expr Draw(Expr key, const TensorType& type) const {
    return RandomFraction(key, type) * (high - low) + low;
  }
};

template <typename Distribution>
absl::StatusOr<Expr> Sample(Lowering& lowering, const Distribution& from, const TensorType& type) {
  if (!IsFloat(type.dtype)) return BadAttribute("dtype", "must be a float, got {}", type.dtype);
  ASSIGN_OR_RETURN(const Expr key, from.Key(lowering, type.shape));
  return from.Draw(key, type).Cast(type.dtype);
}

template <typename Distribution>
struct OfShape {
  Distribution distribution;
  Dims shape;
  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) {
    v.Required("shape", shape, Integers{{0}}, "The result's.");
    v.Optional("dtype", dtype, NumberedDType(), "The result's, which is a float.");
    distribution.Attrs(v);
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering) const {
    return Sample(lowering, distribution, {dtype, shape});
  }
};

template <typename Distribution>
struct Like {
  Distribution distribution;
  std::optional<DType> dtype;

  void Attrs(AttrVisitor& v) {
    v.Optional("dtype", dtype, NumberedDType(), "The result's, a float. By default the input's.");
    distribution.Attrs(v);
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr input) const {
    return Sample(lowering, distribution, {dtype.value_or(input.dtype()), input.shape()});
  }
};

struct Bernoulli : Seeded {
  std::optional<DType> dtype;

  void Attrs(AttrVisitor& v) {
    v.Optional("dtype", dtype, NumberedDType(), "The result's. By default the input's.");
    Seeded::Attrs(v);
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr input) const {
    ASSIGN_OR_RETURN(const Expr key, Key(lowering, input.shape()));
    return RandomMask(key, input.shape(), input).Cast(dtype.value_or(input.dtype()));
  }
};

struct Multinomial : Seeded {
  int64_t sample_size = 1;
  DType dtype = DType::kInt32;

  void Attrs(AttrVisitor& v) {
    v.Optional("sample_size", sample_size, Integer{0}, "The draws from each row.");
    v.Optional("dtype", dtype, NumberedDType(), "The result's: int32 or int64.");
    Seeded::Attrs(v);
  }
  absl::Status Check() const {
    if (dtype == DType::kInt32 || dtype == DType::kInt64) return absl::OkStatus();
    return BadAttribute("dtype", "must be int32 or int64, got {}", dtype);
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr input) const {
    RETURN_IF_ERROR(CheckRank("input", input, 2));
    if (input.dim(1) == 0) return BadShape("input {} has no classes", input.type());
    if (!IsRepresentable(static_cast<double>(input.dim(1) - 1), dtype)) {
      return BadAttribute("dtype", "{} cannot number {} classes", dtype, input.dim(1));
    }
    ASSIGN_OR_RETURN(const Expr key, Key(lowering, {input.dim(0), sample_size}));
    const Expr weights = WeightsOfLogits(input.Cast(DType::kFloat64));
    return RandomClasses(key, weights, sample_size).Cast(dtype);
  }
};

struct Dropout : Seeded {
  // The chance of being dropped, which is 0 outside training.
  static absl::StatusOr<double> Ratio(Lowering& lowering, std::optional<Expr> ratio,
                                      std::optional<Expr> training_mode) {
    if (!training_mode) return 0;
    ASSIGN_OR_RETURN(const int64_t trains, KnownInt(lowering, "training_mode", *training_mode));
    if (trains == 0) return 0;
    if (!ratio) return 0.5;
    ASSIGN_OR_RETURN(const double known, KnownReal(lowering, "ratio", *ratio));
    if (known >= 0 && known < 1) return known;
    return Error(Reason::kInvalidRequest, "ratio must be at least 0 and below 1, got {}", known);
  }

  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr data, std::optional<Expr> ratio,
                              std::optional<Expr> training_mode) const {
    ASSIGN_OR_RETURN(const double dropped, Ratio(lowering, ratio, training_mode));
    if (dropped == 0) return Exprs{data, Full(lowering, data.type().WithDType(DType::kBool), 1)};
    ASSIGN_OR_RETURN(const Expr key, Key(lowering, data.shape()));
    const Expr mask = RandomMask(key, data.shape(), 1 - dropped);
    return Exprs{ScaleKept(data, mask, 1 - dropped), mask.Cast(DType::kBool)};
  }
};

template <typename Distribution>
OpDef DefineOfShape(std::string_view name, std::string_view doc) {
  return DefineOp(
      {.name = name, .dtypes = FloatDTypes(), .doc = doc, .example = R"({"shape": [2, 3]})"},
      OfShape<Distribution>());
}

template <typename Distribution>
OpDef DefineLike(std::string_view name, std::string_view doc) {
  return DefineOp({.name = name,
                   .inputs = {Shaped(Exact("input", AnyDTypes()), "*")},
                   .dtypes = AnyDTypes(),
                   .doc = doc,
                   .example = R"({"dtype": "float64"})"},
                  Like<Distribution>());
}

}  // namespace

std::vector<OpDef> RandomOps() {
  return {
      DefineOfShape<Normal>("onnx.RandomNormal", "Normal draws."),
      DefineOfShape<Uniform>("onnx.RandomUniform", "Uniform draws between low and high."),
      DefineLike<Normal>("onnx.RandomNormalLike", "Normal draws, in the shape of input."),
      DefineLike<Uniform>("onnx.RandomUniformLike",
                          "Uniform draws between low and high, in the shape of input."),
      DefineOp({.name = "onnx.Bernoulli",
                .inputs = {Within(Shaped(Exact("input", FloatDTypes()), "*"), kProbability)},
                .dtypes = FloatDTypes(),
                .doc = "1 with the chance in input, and otherwise 0."},
               Bernoulli()),
      DefineOp({.name = "onnx.Multinomial",
                .inputs = {Shaped("input", "NC")},
                .dtypes = FloatDTypes(),
                .doc = "Draws classes with the chances softmax(input), for input [N,C].",
                .domain = kSmall,
                .example = R"({"sample_size": 3})"},
               Multinomial()),
      DefineOp({.name = "onnx.Dropout",
                .inputs = {"data", Optional(Exact("ratio", FloatDTypes())),
                           Optional(Mask("training_mode"))},
                .dtypes = FloatDTypes(),
                .doc = "In training, zeroes each element with the chance ratio, by default 0.5, "
                       "and divides the others by 1 - ratio. Otherwise data itself. The mask is "
                       "true where data is kept.",
                .outputs = {{"output"}, {"mask", Arity::kOptional}}},
               Dropout()),
  };
}

}  // namespace opserve::ops::onnx
