#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve {
namespace {

// The dtype to which MindSpore converts both operands, if they mix.
std::optional<DType> Promote(DType a, DType b) {
  using enum DType;
  static constexpr std::array kOrder = {kBool,  kUint8,   kInt8,     kInt16,   kInt32,
                                        kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  if (a == b) return a == kBool ? std::nullopt : std::optional(a);
  const auto *lower = std::ranges::find(kOrder, a), *higher = std::ranges::find(kOrder, b);
  if (lower > higher) std::swap(lower, higher);
  if (higher == kOrder.end()) return std::nullopt;
  if (*lower == kUint8 && *higher == kInt8) return kInt16;
  if (*lower == kFloat16 && *higher == kBFloat16) return kFloat32;
  return *higher;
}

struct Binary {
  Opcode opcode;

  absl::StatusOr<TensorType> Infer(const TensorType& x, const TensorType& y) const {
    const std::optional<DType> dtype = Promote(x.dtype, y.dtype);
    if (!dtype) {
      return Error(Reason::kDtypeMismatch, "x and y have no number dtype in common: {} and {}",
                   x.dtype, y.dtype);
    }
    std::optional<Dims> shape = BroadcastShapes(x.shape, y.shape);
    if (!shape) return BadShape("the shapes of x and y do not broadcast: {} and {}", x, y);
    return TensorType{*dtype, *std::move(shape)};
  }
  Value Lower(Builder& b, Value x, Value y) const {
    const DType dtype = Promote(b.type(x).dtype, b.type(y).dtype).value();
    x = b.Cast(x, dtype);
    return b.Binary(opcode, x, b.Cast(y, dtype));
  }
};

struct Unary {
  Opcode opcode;

  absl::StatusOr<TensorType> Infer(const TensorType& x) const { return x; }
  Value Lower(Builder& b, Value x) const {
    return OperandCount(opcode) == 1 ? b.Unary(opcode, x) : b.Binary(opcode, x, x);
  }
};

struct SoftShrink {
  double lambd = 0.5;

  void Attrs(AttrVisitor& v) { v.Optional("lambd", lambd, Real(), "The distance, 0 or more."); }
  absl::StatusOr<TensorType> Infer(const TensorType& x) const {
    if (lambd < 0) return BadAttribute("lambd", "must be 0 or more, got {}", lambd);
    return x;
  }
  Value Lower(Builder& b, Value x) const {
    const DType dtype = b.type(x).dtype;
    const Value raised = b.Binary(Opcode::kMaximum, x, b.Scalar(dtype, -lambd));
    const Value clamped = b.Binary(Opcode::kMinimum, raised, b.Scalar(dtype, lambd));
    return b.Binary(Opcode::kSub, x, clamped);
  }
};

struct Cast {
  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) { v.Required("dtype", dtype, AnyDType(), "The result's dtype."); }
  absl::StatusOr<TensorType> Infer(const TensorType& x) const { return x.WithDType(dtype); }
  Value Lower(Builder& b, Value x) const { return b.Cast(x, dtype); }
};

struct BiasAdd {
  std::string data_format = "NCHW";

  void Attrs(AttrVisitor& v) {
    v.Optional("data_format", data_format, OneOf{{"NCHW", "NCDHW", "NHWC"}},
               "The channels are axis 1, or with NHWC the last.");
  }
  int ChannelAxis(int rank) const { return data_format == "NHWC" ? rank - 1 : 1; }

  absl::StatusOr<TensorType> Infer(const TensorType& x, const TensorType& bias) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, 5));
    RETURN_IF_ERROR(CheckShape("bias", bias, {x.dim(ChannelAxis(x.rank()))}, "the channels of x"));
    return x;
  }
  Value Lower(Builder& b, Value x, Value bias) const {
    const int rank = b.type(x).rank();
    return b.Binary(Opcode::kAdd, x, b.AlongAxis(bias, ChannelAxis(rank), rank));
  }
};

OpDef DefineBinary(std::string_view name, Opcode opcode, std::string_view doc) {
  return DefineOp({name, {"x", "y"}, AnyDTypes(), doc, /*mixes_dtypes=*/true}, Binary{opcode});
}

OpDef DefineUnary(std::string_view name, Opcode opcode, std::vector<DType> dtypes,
                  std::string_view doc) {
  return DefineOp({name, {"x"}, std::move(dtypes), doc}, Unary{opcode});
}

}  // namespace

std::vector<OpDef> ElementwiseOps() {
  using enum Opcode;
  return {
      DefineBinary("Add", kAdd, "x + y, broadcast."),
      DefineBinary("Sub", kSub, "x - y, broadcast."),
      DefineBinary("Mul", kMul, "x * y, broadcast."),
      DefineBinary("Div", kDiv,
                   "x / y, broadcast. Integers truncate toward zero, and over 0 give the largest "
                   "value, the smallest or 0, by the sign of x."),
      DefineBinary("Maximum", kMaximum, "The larger of x and y, broadcast. NaN wins."),
      DefineBinary("Minimum", kMinimum, "The smaller of x and y, broadcast. NaN wins."),
      DefineBinary("Pow", kPow,
                   "x to the power y, broadcast. Exact for integers, where a negative y gives 1 / "
                   "x^-y as Div would."),
      DefineUnary("Abs", kAbs, NumberDTypes(), "The absolute value."),
      DefineUnary("Neg", kNeg, NumberDTypes(), "-x."),
      DefineUnary("Square", kMul, NumberDTypes(), "x * x."),
      DefineUnary("ReLU", kRelu, NumberDTypes(), "max(x, 0). NaN passes."),
      DefineUnary("ReLU6", kRelu6, FloatDTypes(), "min(max(x, 0), 6). NaN passes."),
      DefineUnary("Sqrt", kSqrt, FloatDTypes(), "The square root."),
      DefineUnary("Exp", kExp, FloatDTypes(), "e to the power x."),
      DefineUnary("Log", kLog, FloatDTypes(), "The natural logarithm."),
      DefineUnary("Tanh", kTanh, FloatDTypes(), "The hyperbolic tangent."),
      DefineUnary("Sigmoid", kSigmoid, FloatDTypes(), "1 / (1 + exp(-x))."),
      DefineUnary("GeLU", kGelu, FloatDTypes(),
                  "The Gaussian error linear unit, in its tanh form."),
      DefineOp({"SoftShrink", {"x"}, FloatDTypes(), "Moves x toward 0 by lambd, and stops at 0."},
               SoftShrink()),
      DefineOp({"Cast",
                {"x"},
                AnyDTypes(),
                "Converts x. Floats round to nearest even, integers wrap, and bool is x != 0. "
                "Floats to integers truncate and saturate, and NaN gives 0."},
               Cast()),
      DefineOp({"BiasAdd", {"x", "bias"}, NumberDTypes(), "Adds one value to each channel."},
               BiasAdd()),
  };
}

}  // namespace opserve
