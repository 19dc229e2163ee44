// Float ops between quantised inputs and a quantised result. Each rounds where ONNX Runtime's x86
// kernel does, so they differ in more than the op.

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/microsoft/families.h"
#include "kernels/ops/onnx/pool.h"
#include "kernels/ops/onnx/quantized.h"

namespace opserve::ops::microsoft {
namespace {

using enum DType;
using onnx::PerTensor;
using onnx::Scale;
using OptionalExpr = std::optional<Expr>;

absl::Status CheckBroadcast(std::string_view names, std::initializer_list<Expr> inputs) {
  Dims shape;
  for (const Expr input : inputs) {
    const std::optional<Dims> next = BroadcastShapes(shape, input.shape());
    if (!next) {
      return BadShape("the shapes of {} do not broadcast: {} and {}", names, shape, input.shape());
    }
    shape = *next;
  }
  return CheckSizeFits({kUint8, shape});
}

Expr ZeroPointOf(const Quantization& by) {
  return by.zero_point ? by.zero_point->Cast(kFloat32) : by.scale.Scalar(0);
}

// a * b + c with one rounding, where b is a float32 of at most 8 significant bits.
Expr FusedMultiplyAdd(Expr a, Expr b, Expr c) {
  return (a.Cast(kFloat64) * b.Cast(kFloat64) + c.Cast(kFloat64)).Cast(kFloat32);
}

// These two give steps of the result, with its zero point.

Expr QuantizedSum(const Quantized& a, const Quantized& b, const Quantization& c) {
  const Expr a_ratio = a.by.scale / c.scale, b_ratio = b.by.scale / c.scale;
  const Expr offset =
      ZeroPointOf(c) - FusedMultiplyAdd(a_ratio, ZeroPointOf(a.by), b_ratio * ZeroPointOf(b.by));
  return FusedMultiplyAdd(a_ratio, a.values, FusedMultiplyAdd(b_ratio, b.values, offset));
}

Expr QuantizedProduct(const Quantized& a, const Quantized& b, const Quantization& c) {
  const Expr product =
      Centred(a.values, a.by.zero_point, kFloat32) * Centred(b.values, b.by.zero_point, kFloat32);
  return product * (a.by.scale * b.by.scale / c.scale) + ZeroPointOf(c);
}

struct Binary {
  decltype(&QuantizedSum) formula;

  absl::StatusOr<Expr> Lower(Expr a, Expr a_scale, OptionalExpr a_zero_point, Expr b, Expr b_scale,
                             OptionalExpr b_zero_point, Expr c_scale,
                             OptionalExpr c_zero_point) const {
    RETURN_IF_ERROR(CheckBroadcast("A and B", {a, b}));
    ASSIGN_OR_RETURN(const Quantization of_a, PerTensor("A", {a_scale, a_zero_point}));
    ASSIGN_OR_RETURN(const Quantization of_b, PerTensor("B", {b_scale, b_zero_point}));
    ASSIGN_OR_RETURN(const Quantization of_c, PerTensor("C", {c_scale, c_zero_point}));
    return RoundTo(a.dtype(), formula({a, of_a}, {b, of_b}, of_c), std::nullopt);
  }
};

// `Rules` has Apply(const Quantized& x, const Quantization& y).
template <typename Rules>
struct Unary : Rules {
  absl::StatusOr<Expr> Lower(Expr x, Expr x_scale, OptionalExpr x_zero_point, Expr y_scale,
                             OptionalExpr y_zero_point) const {
    ASSIGN_OR_RETURN(const Quantization of_x, PerTensor("X", {x_scale, x_zero_point}));
    ASSIGN_OR_RETURN(const Quantization of_y, PerTensor("Y", {y_scale, y_zero_point}));
    return Rules::Apply({x, of_x}, of_y);
  }
};

struct Sigmoid {
  Expr Apply(const Quantized& x, const Quantization& y) const {
    return Quantize(Dequantize(x.values, x.by).Apply(Opcode::kSigmoid), y, x.values.dtype());
  }
};

struct LeakyRelu {
  double alpha = 0.01;

  void Attrs(AttrVisitor& v) { v.Optional("alpha", alpha, Real(), "The slope below 0."); }
  Expr Apply(const Quantized& x, const Quantization& y) const {
    return Quantize(ops::LeakyRelu(Dequantize(x.values, x.by), alpha), y, x.values.dtype());
  }
};

struct Softmax {
  static constexpr int64_t kFirstOpsetOfOneAxis = 13;

  int64_t opset = 0, axis = -1;

  void Attrs(AttrVisitor& v) {
    v.Required("opset", opset, Integer{1}, "Below 13, it works on all axes from `axis` on.");
    v.Optional("axis", axis, Integer(), "The axis whose values sum to 1.");
  }
  absl::StatusOr<Expr> Apply(const Quantized& x, const Quantization& y) const {
    ASSIGN_OR_RETURN(const int first, ResolveAxis("axis", axis, x.values));
    const Dims all = Iota(opset < kFirstOpsetOfOneAxis ? x.values.rank() : first + 1);
    const Dims axes(all.begin() + first, all.end());
    const Expr steps = x.values.Cast(kFloat32);
    const Expr terms =
        ((steps - steps.Reduce(prim::Reduction::kMax, axes)) * x.by.scale).Apply(Opcode::kExp);
    const Expr steps_of_one = (1 / y.scale).Apply(Opcode::kFloor);
    return RoundTo(x.values.dtype(), terms * steps_of_one / Sum(terms, axes), y.zero_point);
  }
};

// Keeps the axes.
Expr QuantizedMean(const Quantized& x, const Dims& axes, const Quantization& y) {
  const Expr sums = Sum(Centred(x.values, x.by.zero_point, kInt32), axes);
  const int64_t count = std::max<int64_t>(x.values.count() / std::max<int64_t>(sums.count(), 1), 1);
  return Requantize(sums, x.by.scale / (y.scale * count), y.zero_point, x.values.dtype());
}

struct ReduceMean {
  Dims axes;
  bool keepdims = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("axes", axes, Integers(), "All by default.");
    v.Optional("keepdims", keepdims, Flag(), "Whether the axes stay, with size 1.");
  }
  absl::StatusOr<Expr> Apply(const Quantized& x, const Quantization& y) const {
    const int rank = x.values.rank();
    ASSIGN_OR_RETURN(const Dims along, ResolveAxes("axes", axes.empty() ? Iota(rank) : axes, rank));
    const Expr mean = QuantizedMean(x, along, y);
    return keepdims ? mean : mean.Squeeze(along);
  }
};

struct ChannelOrder {
  bool is_last = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("channels_last", is_last, Flag(), "Whether images are [N,...,C].");
  }
  // Runs a function of [N,C,...] images.
  absl::StatusOr<Expr> Around(Expr x, absl::FunctionRef<absl::StatusOr<Expr>(Expr)> run) const {
    RETURN_IF_ERROR(CheckRank("X", x, 3, kMaxRank));
    const int axis = is_last ? x.rank() - 1 : 1;
    ASSIGN_OR_RETURN(const Expr y, run(x.MoveAxis(axis, 1)));
    return y.MoveAxis(1, axis);
  }
};

struct GlobalAveragePool : ChannelOrder {
  absl::StatusOr<Expr> Apply(const Quantized& x, const Quantization& y) const {
    return Around(x.values, [&](Expr image) -> absl::StatusOr<Expr> {
      RETURN_IF_ERROR(onnx::CheckImage("X", image));
      const Dims all = Iota(image.rank());
      return QuantizedMean({image, x.by}, {all.begin() + 2, all.end()}, y);
    });
  }
};

struct AveragePool {
  onnx::AveragePool pool;
  ChannelOrder order;

  void Attrs(AttrVisitor& v) {
    pool.Attrs(v);
    order.Attrs(v);
  }
  absl::Status Check() const { return pool.Check(); }
  absl::StatusOr<Expr> Apply(const Quantized& x, const Quantization& y) const {
    return order.Around(x.values, [&](Expr image) -> absl::StatusOr<Expr> {
      // Means are often ties, which float32 sums would break differently on each back end.
      ASSIGN_OR_RETURN(const Expr mean, pool.Lower(Centred(image, x.by.zero_point, kFloat64)));
      return RoundTo(image.dtype(), mean.Cast(kFloat32) * x.by.scale / y.scale + ZeroPointOf(y),
                     std::nullopt);
    });
  }
};

struct Conv {
  onnx::QLinearConv conv;
  ChannelOrder order;

  void Attrs(AttrVisitor& v) {
    conv.Attrs(v);
    order.Attrs(v);
  }
  absl::Status Check() const { return conv.Check(); }
  absl::StatusOr<Expr> Lower(Expr x, Expr x_scale, Expr x_zero_point, Expr w, Expr w_scale,
                             Expr w_zero_point, Expr y_scale, Expr y_zero_point,
                             OptionalExpr bias) const {
    return order.Around(x, [&](Expr image) {
      return conv.Lower(image, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale,
                        y_zero_point, bias);
    });
  }
};

// An input in the steps of the result.
absl::StatusOr<Expr> Rescaled(std::string_view name, const Quantized& x, const Quantization& y) {
  ASSIGN_OR_RETURN(const Quantization of_x, PerTensor(name, x.by));
  return Quantize(Dequantize(x.values, of_x), y, x.values.dtype());
}

struct Where {
  absl::StatusOr<Expr> Lower(Expr condition, Expr x, Expr x_scale, Expr x_zero_point, Expr y,
                             Expr y_scale, Expr y_zero_point, Expr z_scale,
                             Expr z_zero_point) const {
    RETURN_IF_ERROR(CheckBroadcast("condition, X and Y", {condition, x, y}));
    ASSIGN_OR_RETURN(const Quantization z, PerTensor("z", {z_scale, z_zero_point}));
    ASSIGN_OR_RETURN(x, Rescaled("x", {x, {x_scale, x_zero_point}}, z));
    ASSIGN_OR_RETURN(y, Rescaled("y", {y, {y_scale, y_zero_point}}, z));
    return ops::Where(condition, x, y);
  }
};

struct Concat {
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Required("axis", axis, Integer(), "The axis to join along."); }
  absl::StatusOr<Expr> Lower(Expr y_scale, Expr y_zero_point, std::span<const Expr> inputs) const {
    if (inputs.size() % 3 != 0) {
      return Error(Reason::kInvalidRequest,
                   "each tensor needs a scale and a zero point, but {} inputs follow Y_zero_point",
                   inputs.size());
    }
    ASSIGN_OR_RETURN(const Quantization y, PerTensor("Y", {y_scale, y_zero_point}));
    Exprs parts;
    for (size_t i = 0; i < inputs.size(); i += 3) {
      for (size_t j = i; j < i + 3; ++j) {
        const std::string name = fmt::format("input {}", 2 + j);
        RETURN_IF_ERROR(j == i + 1
                            ? onnx::CheckDTypeLike(name, inputs[j], "Y_scale", y_scale)
                            : onnx::CheckDTypeLike(name, inputs[j], "Y_zero_point", y_zero_point));
      }
      ASSIGN_OR_RETURN(const Expr part, Rescaled(fmt::format("tensor{}", i / 3),
                                                 {inputs[i], {inputs[i + 1], inputs[i + 2]}}, y));
      parts.push_back(part);
    }
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, parts[0]));
    RETURN_IF_ERROR(CheckJoinable(parts, along));
    return ops::Concat(parts, along);
  }
};

InputSchema ZeroPoint(std::string_view name) { return Shaped(InputSchema(name, Role::kData), ""); }

OpDef DefineBinary(std::string_view name, std::string_view doc, Binary binary) {
  return DefineOp({name,
                   {Shaped("A", "*"), Scale("A_scale"), Optional(ZeroPoint("A_zero_point")),
                    Shaped("B", "*"), Scale("B_scale"), Optional(ZeroPoint("B_zero_point")),
                    Scale("C_scale"), Optional(ZeroPoint("C_zero_point"))},
                   ByteDTypes(),
                   doc},
                  binary);
}

template <typename Rules>
OpDef Define(std::string_view name, std::string_view axes, std::string_view doc,
             std::string_view example = "") {
  return DefineOp(
      {.name = name,
       .inputs = {Shaped("X", axes), Scale("X_scale"), Optional(ZeroPoint("X_zero_point")),
                  Within(Scale("Y_scale"), kProbability), Optional(ZeroPoint("Y_zero_point"))},
       .dtypes = ByteDTypes(),
       .doc = doc,
       .example = example},
      Unary<Rules>());
}

}  // namespace

std::vector<OpDef> QLinearOps() {
  return {
      DefineBinary("onnx.microsoft.QLinearAdd", "onnx.Add, on quantised tensors.", {QuantizedSum}),
      DefineBinary("onnx.microsoft.QLinearMul", "onnx.Mul, on quantised tensors.",
                   {QuantizedProduct}),
      Define<Sigmoid>("onnx.microsoft.QLinearSigmoid", "*", "onnx.Sigmoid, on quantised tensors."),
      Define<LeakyRelu>("onnx.microsoft.QLinearLeakyRelu", "*",
                        "onnx.LeakyRelu, on quantised tensors."),
      Define<Softmax>("onnx.microsoft.QLinearSoftmax", "*C",
                      "onnx.Softmax, on quantised tensors. 1 / Y_scale is rounded down.",
                      R"({"opset": 13})"),
      Define<ReduceMean>("onnx.microsoft.QLinearReduceMean", "NC*",
                         "onnx.ReduceMean, on quantised tensors.", R"({"axes": [1]})"),
      Define<GlobalAveragePool>("onnx.microsoft.QLinearGlobalAveragePool", "NCHW",
                                "onnx.GlobalAveragePool, on quantised tensors."),
      Define<AveragePool>("onnx.microsoft.QLinearAveragePool", "NCHW",
                          "onnx.AveragePool, on quantised tensors.", R"({"kernel_shape": [2, 2]})"),
      DefineOp({.name = "onnx.microsoft.QLinearConv",
                .inputs = onnx::QLinearConv::Inputs(),
                .dtypes = ByteDTypes(),
                .doc = "onnx.QLinearConv, on images whose channels may come last.",
                .example = R"({"pads": [1, 0, 1, 1]})"},
               Conv()),
      DefineOp({"onnx.microsoft.QLinearWhere",
                {Shaped(Mask("condition"), "*"), Shaped("X", "*"), Scale("x_scale"),
                 ZeroPoint("x_zero_point"), Shaped("Y", "*"), Scale("y_scale"),
                 ZeroPoint("y_zero_point"), Scale("z_scale"), ZeroPoint("z_zero_point")},
                ByteDTypes(),
                "onnx.Where, on quantised tensors."},
               Where()),
      DefineOp({"onnx.microsoft.QLinearConcat",
                {Exact("Y_scale", {kFloat32}), "Y_zero_point",
                 OneOrMore(Exact("inputs", {kInt8, kUint8, kFloat32}))},
                ByteDTypes(),
                "onnx.Concat, on quantised tensors. Each is followed by its scale and its zero "
                "point."},
               Concat()),
  };
}

}  // namespace opserve::ops::microsoft
