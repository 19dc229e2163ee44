#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"

namespace opserve::ops::mindspore {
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

  absl::StatusOr<Expr> Lower(Expr x, Expr y) const {
    const std::optional<DType> dtype = Promote(x.dtype(), y.dtype());
    if (!dtype) {
      return Error(Reason::kDtypeMismatch, "x and y have no number dtype in common: {} and {}",
                   x.dtype(), y.dtype());
    }
    x = x.Cast(*dtype);
    return x.Apply(opcode, y.Cast(*dtype));
  }
};

struct SoftShrink {
  double lambd = 0.5;

  void Attrs(AttrVisitor& v) { v.Optional("lambd", lambd, Real{.min = 0}, "The distance."); }
  Expr Lower(Expr x) const { return x - Min(Max(x, -lambd), lambd); }
};

struct Cast {
  static constexpr bool kTakesDynamicSizes = true;

  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) { v.Required("dtype", dtype, AnyDType(), "The result's dtype."); }
  Expr Lower(Expr x) const { return x.Cast(dtype); }
};

struct BiasAdd {
  static constexpr bool kTakesDynamicSizes = true;

  DataFormat format;

  void Attrs(AttrVisitor& v) {
    v.Optional("data_format", format.name, OneOf{{"NCHW", "NCDHW", "NHWC"}},
               "The channels are axis 1, or with NHWC the last.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr bias) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, 5));
    const int axis = format.ChannelAxis(x);
    RETURN_IF_ERROR(CheckShape("bias", bias, {x.dim(axis)}, "the channels of x"));
    return lowering.types_only() ? x : x + bias.AlongAxis(axis, x.rank());
  }
};

OpDef DefineBinary(std::string_view name, Opcode opcode, std::string_view doc, Domain domain = {}) {
  return DefineOp({name, {"x", Mixed("y")}, AnyDTypes(), doc, Family::kElementwise, domain},
                  Binary{opcode});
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
                   "x^-y as Div would.",
                   kSmall),
      DefineUnary("Abs", NumberDTypes(), "The absolute value.", kAbs),
      DefineUnary("Neg", NumberDTypes(), "-x.", kNeg),
      DefineUnary("Square", NumberDTypes(), "x * x.", [](Expr x) { return x * x; }),
      DefineUnary("ReLU", NumberDTypes(), "max(x, 0). NaN passes.", kRelu, {-8, 8}),
      DefineUnary("ReLU6", FloatDTypes(), "min(max(x, 0), 6). NaN passes.", kRelu6, {-8, 8}),
      DefineUnary("Sqrt", FloatDTypes(), "The square root.", kSqrt),
      DefineUnary("Exp", FloatDTypes(), "e to the power x.", kExp),
      DefineUnary("Log", FloatDTypes(), "The natural logarithm.", kLog),
      DefineUnary("Tanh", FloatDTypes(), "The hyperbolic tangent.", kTanh),
      DefineUnary("Sigmoid", FloatDTypes(), "1 / (1 + exp(-x)).", kSigmoid),
      DefineUnary("GeLU", FloatDTypes(), "The Gaussian error linear unit, in its tanh form.",
                  kGelu),
      DefineOp({"SoftShrink",
                {"x"},
                FloatDTypes(),
                "Moves x toward 0 by lambd, and stops at 0.",
                Family::kElementwise},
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

}  // namespace opserve::ops::mindspore
