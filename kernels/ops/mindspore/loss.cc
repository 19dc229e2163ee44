// Losses that compare each element with a target, and their gradients. They round once.

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/loss_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;
using OptionalExpr = std::optional<Expr>;

enum class Kind {
  kBinaryCrossEntropy,
  kSigmoidCrossEntropy,
  kKlDivergence,
  kSmoothL1,
  kSoftMargin
};

Expr SigmoidCrossEntropy(Expr x, Expr target, Expr positive_weight) {
  return (1 - target) * Softplus(x) + positive_weight * target * Softplus(-x);
}

absl::StatusOr<Expr> WeightFor(std::string_view name, OptionalExpr weight, Expr x) {
  if (!weight) return x.Scalar(1);
  RETURN_IF_ERROR(CheckBroadcastsTo(name, *weight, x.shape()));
  return weight->Cast(x.dtype());
}

struct Loss {
  explicit Loss(Kind kind) : kind(kind) {
    if (kind == Kind::kSmoothL1 || kind == Kind::kSigmoidCrossEntropy) reduction.name = "none";
  }

  Kind kind;
  LossReduction reduction;
  double beta = 1;

  void Attrs(AttrVisitor& v) {
    if (kind == Kind::kSmoothL1) {
      v.Optional("beta", beta, Real{.min = 0, .excludes_min = true},
                 "The distance at which the parabola becomes a line.");
    }
    if (kind != Kind::kSigmoidCrossEntropy) reduction.Visit(v, kind == Kind::kKlDivergence);
  }

  Expr OfElements(Expr x, Expr target) const {
    constexpr double kLeast = 1e-12;  // Keeps the logarithms finite.
    switch (kind) {
      case Kind::kBinaryCrossEntropy:
        return -(target * (x + kLeast).Apply(kLog) + (1 - target) * (1 - x + kLeast).Apply(kLog));
      case Kind::kSigmoidCrossEntropy: return SigmoidCrossEntropy(x, target, x.Scalar(1));
      case Kind::kKlDivergence: {
        const Expr is_void = AtMost(target, 0), safe = Where(is_void, x.Scalar(1), target);
        return Where(is_void, x.Scalar(0), safe * (safe.Apply(kLog) - x));
      }
      case Kind::kSmoothL1: {
        const Expr distance = (x - target).Apply(kAbs);
        return Where(Less(distance, beta), distance * distance * (0.5 / beta),
                     distance - 0.5 * beta);
      }
      case Kind::kSoftMargin: break;
    }
    return Softplus(-x * target);
  }

  // Only BinaryCrossEntropy has a weight.
  absl::StatusOr<Expr> Unrounded(Expr x, Expr target, OptionalExpr weight) const {
    RETURN_IF_ERROR(CheckShape("labels", target, x.shape(), "that of logits"));
    const Expr losses = OfElements(x.Widen(), target.Widen());
    ASSIGN_OR_RETURN(const Expr factor, WeightFor("weight", weight, losses));
    return reduction.Apply(weight ? losses * factor : losses);
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr target, OptionalExpr weight) const {
    ASSIGN_OR_RETURN(const Expr loss, Unrounded(x, target, weight));
    return loss.Cast(x.dtype());
  }
};

struct LossGrad : Loss {
  absl::StatusOr<Expr> Lower(Expr x, Expr target, Expr dout, OptionalExpr weight) const {
    return Pullback([&](Expr at) { return Unrounded(at, target, weight); }, x, "dout", dout);
  }
};

struct KlDivLossGrad : LossGrad {
  absl::StatusOr<Expr> Lower(Expr dout, Expr x, Expr target) const {
    return LossGrad::Lower(x, target, dout, std::nullopt);
  }
};

struct BceWithLogitsLoss {
  LossReduction reduction;

  void Attrs(AttrVisitor& v) { reduction.Visit(v); }
  absl::StatusOr<Expr> Lower(Expr logits, Expr label, OptionalExpr weight,
                             OptionalExpr pos_weight) const {
    RETURN_IF_ERROR(CheckShape("label", label, logits.shape(), "that of logits"));
    const Expr x = logits.Widen();
    ASSIGN_OR_RETURN(const Expr factor, WeightFor("weight", weight, x));
    ASSIGN_OR_RETURN(const Expr positive, WeightFor("pos_weight", pos_weight, x));
    return reduction.Apply(factor * SigmoidCrossEntropy(x, label.Cast(x.dtype()), positive))
        .Cast(logits.dtype());
  }
};

struct L2Loss {
  Expr Lower(Expr x) const {
    return (SumOfSquares(x, Iota(x.rank())) * 0.5).Reshape({}).Cast(x.dtype());
  }
};

struct TripletMarginLoss {
  int64_t p = 2;
  bool swap = false;
  double eps = 1e-6;
  LossReduction reduction;

  void Attrs(AttrVisitor& v) {
    v.Optional("p", p, Integer{0}, "The degree of the norm.");
    v.Optional("swap", swap, Boolean(),
               "Whether positive stands in for x where it is nearer to negative.");
    v.Optional("eps", eps, Real(), "Added to each difference.");
    reduction.Visit(v);
  }

  Expr Distance(Expr a, Expr b) const {
    const int axis = std::min(a.rank() - 1, 1);
    return PNorm(a.Widen() - b.Widen() + eps, {axis}, static_cast<double>(p)).Squeeze({axis});
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr positive, Expr negative, Expr margin) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank));
    RETURN_IF_ERROR(CheckRank("positive", positive, x.rank()));
    RETURN_IF_ERROR(CheckRank("negative", negative, x.rank()));
    std::optional<Dims> shape = BroadcastShapes(x.shape(), positive.shape());
    if (shape) shape = BroadcastShapes(*shape, negative.shape());
    if (!shape) {
      return BadShape("x, positive and negative must broadcast, got {}, {} and {}", x.type(),
                      positive.type(), negative.type());
    }
    RETURN_IF_ERROR(ValidateType({DType::kFloat64, *shape}));
    ASSIGN_OR_RETURN(const Expr gap, AsScalar("margin", margin));
    Expr far = Distance(x, negative);
    if (swap) far = Min(far, Distance(positive, negative));
    const Expr losses = (Distance(x, positive) - far + gap.Cast(far.dtype())).Apply(kRelu);
    return reduction.Apply(losses).Cast(x.dtype());
  }
};

InputSchema MixedFloats(std::string_view name, std::string_view axes) {
  return Shaped({name, Role::kMixed, FloatDTypes()}, axes);
}

OpSchema SchemaOf(std::string_view name, Kind kind, bool is_grad, std::string_view doc) {
  OpSchema schema = LossSchema(name, {Shaped("logits", "*"), Shaped("labels", "*")}, doc);
  if (is_grad) {
    const bool is_first = kind == Kind::kKlDivergence,
               is_reduced = Loss(kind).reduction.name != "none";
    schema.inputs.insert(is_first ? schema.inputs.begin() : schema.inputs.end(),
                         Shaped("dout", is_reduced ? "" : "*"));
  }
  if (kind == Kind::kBinaryCrossEntropy) schema.inputs.push_back(Optional(Shaped("weight", "*")));
  if (kind == Kind::kBinaryCrossEntropy || kind == Kind::kKlDivergence)
    schema.domain = kProbability;
  return schema;
}

OpDef Define(std::string_view name, Kind kind, std::string_view doc) {
  return DefineOp(SchemaOf(name, kind, /*is_grad=*/false, doc), Loss(kind));
}

OpDef DefineGrad(std::string_view name, Kind kind) {
  OpSchema schema = SchemaOf(name, kind, /*is_grad=*/true, "The gradient of the loss's logits.");
  const LossGrad rules{Loss(kind)};
  return kind == Kind::kKlDivergence ? DefineOp(std::move(schema), KlDivLossGrad{rules})
                                     : DefineOp(std::move(schema), rules);
}

}  // namespace

std::vector<OpDef> LossOps() {
  using enum Kind;
  return {
      Define("BinaryCrossEntropy", kBinaryCrossEntropy,
             "-weight * (labels * log(logits) + (1 - labels) * log(1 - logits)), with 1e-12 added "
             "in each logarithm."),
      Define("SigmoidCrossEntropyWithLogits", kSigmoidCrossEntropy,
             "The binary cross entropy of sigmoid(logits), for each element."),
      Define("KLDivLoss", kKlDivergence,
             "labels * (log(labels) - logits), or 0 for a label of 0 or less."),
      Define("SmoothL1Loss", kSmoothL1,
             "For a distance d, d^2 / (2 * beta) below beta, and else d - beta / 2."),
      Define("SoftMarginLoss", kSoftMargin, "log(1 + exp(-labels * logits))."),
      DefineGrad("BinaryCrossEntropyGrad", kBinaryCrossEntropy),
      DefineGrad("SigmoidCrossEntropyWithLogitsGrad", kSigmoidCrossEntropy),
      DefineGrad("KLDivLossGrad", kKlDivergence),
      DefineGrad("SmoothL1LossGrad", kSmoothL1),
      DefineGrad("SoftMarginLossGrad", kSoftMargin),
      DefineOp(LossSchema(
                   "BCEWithLogitsLoss",
                   {Shaped("logits", "NC"), MixedFloats("label", "NC"),
                    Optional(MixedFloats("weight", "C")), Optional(MixedFloats("pos_weight", "C"))},
                   "The binary cross entropy of sigmoid(logits), times weight. pos_weight "
                   "also scales its positive term."),
               BceWithLogitsLoss()),
      DefineOp(LossSchema("L2Loss", {Shaped("x", "*")}, "Half the sum of the squares."), L2Loss()),
      DefineOp(LossSchema(
                   "TripletMarginLoss",
                   {Shaped("x", "NC"), Shaped("positive", "NC"), Shaped("negative", "NC"),
                    MixedFloats("margin", "")},
                   "max(margin + d(x, positive) - d(x, negative), 0), for distances along axis 1."),
               TripletMarginLoss()),
  };
}

}  // namespace opserve::ops::mindspore
