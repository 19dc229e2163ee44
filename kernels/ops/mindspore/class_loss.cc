// Losses of scores for classes, and their gradients. They round once.

#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/norm.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/sampling.h"
#include "kernels/ops/lib/scan.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/loss_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;
using OptionalExpr = std::optional<Expr>;

// The classes of scores [N,C,...] or [C] are on this axis.
int ClassAxis(Expr scores) { return scores.rank() == 1 ? 0 : 1; }

// The int64 classes, in the shape of the scores with size 1 on their axis. One that is out of range
// fails the run when it is gathered.
absl::StatusOr<Expr> ClassesFor(Expr scores, std::string_view name, Expr labels) {
  RETURN_IF_ERROR(CheckRank("logits", scores, 1, kMaxRank));
  const int axis = ClassAxis(scores);
  if (scores.dim(axis) == 0) return BadShape("logits {} have no classes", scores.type());
  Dims shape = scores.shape();
  shape.erase(shape.begin() + axis);
  if (!shape.empty() || labels.count() != 1) {
    RETURN_IF_ERROR(CheckShape(name, labels, shape, "that of logits without the classes"));
  }
  return labels.Cast(DType::kInt64).Reshape(scores.type().WithDim(axis, 1).shape);
}

// Unlike an index, a class does not count from the end.
absl::StatusOr<Expr> ScoresOf(Expr scores, Expr classes) {
  const int axis = ClassAxis(scores);
  classes = Where(Less(classes, 0), classes - scores.dim(axis), classes);
  ASSIGN_OR_RETURN(const Selection chosen, Selection::OfElements(scores, classes, axis));
  return chosen.Read();
}

absl::StatusOr<Expr> ClassWeights(Expr scores, OptionalExpr weight) {
  const Dims shape = {scores.dim(ClassAxis(scores))};
  if (!weight) return scores.Scalar(1).Broadcast(shape);
  RETURN_IF_ERROR(CheckShape("weight", *weight, shape, "one for each class"));
  return weight->Cast(scores.dtype());
}

// A mask, for scores whose classes are last.
Expr IsClass(Expr scores, Expr classes) {
  return Equal(Arange(scores.builder(), scores.dim(-1)), classes).Cast(scores.dtype());
}

struct SoftmaxCrossEntropy {
  absl::StatusOr<Exprs> Lower(Expr logits, Expr labels) const {
    RETURN_IF_ERROR(CheckRank("logits", logits, 2));
    RETURN_IF_ERROR(CheckShape("labels", labels, logits.shape(), "that of logits"));
    const Expr logarithms = LogSoftmax(logits.Widen(), 1), wanted = labels.Widen();
    return Exprs{(-Sum(Weighted(logarithms, wanted), {1})).Flat().Cast(logits.dtype()),
                 (logarithms.Apply(kExp) - wanted).Cast(logits.dtype())};
  }
};

struct SparseSoftmaxCrossEntropyV2 {
  static absl::StatusOr<Exprs> Unrounded(Expr logits, Expr labels) {
    RETURN_IF_ERROR(CheckRank("logits", logits, 2));
    ASSIGN_OR_RETURN(const Expr classes, ClassesFor(logits, "labels", labels));
    const Expr logarithms = LogSoftmax(logits.Widen(), 1);
    ASSIGN_OR_RETURN(const Expr chosen, ScoresOf(logarithms, classes));
    // The gradient checks the labels too, since the loss may be dropped.
    ASSIGN_OR_RETURN(const Expr checked,
                     ScoresOf(Arange(logits.builder(), logits.dim(1)), classes.Flat()));
    const Expr is_label = IsClass(logarithms, checked.Reshape(classes.shape()));
    return Exprs{-chosen.Flat(), logarithms.Apply(kExp) - is_label};
  }
  absl::StatusOr<Exprs> Lower(Expr logits, Expr labels) const {
    ASSIGN_OR_RETURN(const Exprs results, Unrounded(logits, labels));
    return Exprs{results[0].Cast(logits.dtype()), results[1].Cast(logits.dtype())};
  }
};

struct SparseSoftmaxCrossEntropy {
  bool is_grad = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("is_grad", is_grad, Boolean(),
               "Whether it gives the gradient of the logits instead.");
  }
  absl::StatusOr<Expr> Lower(Expr logits, Expr labels) const {
    ASSIGN_OR_RETURN(const Exprs each, SparseSoftmaxCrossEntropyV2::Unrounded(logits, labels));
    return (is_grad ? each[1] / logits.dim(0) : LossReduction().Apply(each[0]))
        .Cast(logits.dtype());
  }
};

struct NllLoss {
  LossReduction reduction;
  int64_t ignore_index = -100;
  double label_smoothing = 0;

  void Attrs(AttrVisitor& v) {
    reduction.Visit(v);
    v.Optional("ignore_index", ignore_index, Integer(), "A label that has no loss and no weight.");
    v.Optional("label_smoothing", label_smoothing, Real{0, 1},
               "The share of each label that is spread over all classes.");
  }

  // The loss and the total weight, which is `given` if there is one.
  absl::StatusOr<Exprs> Unrounded(Expr logits, Expr labels, OptionalExpr weight,
                                  OptionalExpr given) const {
    ASSIGN_OR_RETURN(const Expr all, ClassesFor(logits, "labels", labels));
    const Expr x = logits.Widen(), counts = Not(Equal(all, ignore_index)), classes = all * counts;
    const int axis = ClassAxis(x);
    ASSIGN_OR_RETURN(const Expr weights, ClassWeights(x, weight));
    ASSIGN_OR_RETURN(const Expr chosen, ScoresOf(x, classes));
    const Expr own_weight = weight ? weights.Gather(classes, 0) : x.Scalar(1);
    Expr gains = chosen * own_weight;
    if (label_smoothing > 0) {
      gains = gains * (1 - label_smoothing) +
              Mean(x * weights.AlongAxis(axis, x.rank()), {axis}) * label_smoothing;
    }
    const Expr losses = Where(counts, -gains, x.Scalar(0)).Reshape(labels.shape());
    const LossReduction sum{"sum"};
    const Expr total =
        given ? given->Cast(x.dtype()) : sum.Apply(own_weight * counts.Cast(x.dtype()));
    return Exprs{reduction.name == "mean" ? sum.Apply(losses) / total : reduction.Apply(losses),
                 total};
  }

  absl::StatusOr<Exprs> Lower(Expr logits, Expr labels, OptionalExpr weight) const {
    ASSIGN_OR_RETURN(const Exprs results, Unrounded(logits, labels, weight, std::nullopt));
    return Exprs{results[0].Cast(logits.dtype()), results[1].Cast(weight.value_or(logits).dtype())};
  }
};

struct NllLossGrad : NllLoss {
  absl::StatusOr<Expr> Lower(Expr logits, Expr dloss, Expr labels, Expr weight,
                             Expr total_weight) const {
    ASSIGN_OR_RETURN(const Expr total, AsScalar("total_weight", total_weight));
    const auto loss = [&](Expr at) -> absl::StatusOr<Expr> {
      ASSIGN_OR_RETURN(const Exprs results, Unrounded(at, labels, weight, total));
      return results[0];
    };
    return Pullback(loss, logits, "loss_grad", dloss);
  }
};

struct MultiMarginLoss {
  int64_t p = 1;
  double margin = 1;
  LossReduction reduction;

  void Attrs(AttrVisitor& v) {
    v.Optional("p", p, Integer{1, 2}, "The power of each term.");
    v.Optional("margin", margin, Real(), "The lead that the target's score should have.");
    reduction.Visit(v);
  }
  absl::StatusOr<Expr> Lower(Expr logits, Expr target, OptionalExpr weight) const {
    RETURN_IF_ERROR(CheckRank("logits", logits, 1, 2));
    ASSIGN_OR_RETURN(const Expr classes, ClassesFor(logits, "target", target));
    const Expr x = logits.Widen();
    ASSIGN_OR_RETURN(const Expr weights, ClassWeights(x, weight));
    ASSIGN_OR_RETURN(const Expr chosen, ScoresOf(x, classes));
    const Expr terms = Where(IsClass(x, classes), x.Scalar(0), (margin - chosen + x).Apply(kRelu));
    const Expr losses =
        Mean(p == 1 ? terms : terms * terms, {ClassAxis(x)}) * weights.Gather(classes, 0);
    return reduction.Apply(losses.Reshape(target.shape())).Cast(logits.dtype());
  }
};

struct MultiMarginLossGrad : MultiMarginLoss {
  absl::StatusOr<Expr> Lower(Expr dy, Expr logits, Expr target, OptionalExpr weight) const {
    const auto loss = [&](Expr at) { return MultiMarginLoss::Lower(at, target, weight); };
    return Pullback(loss, logits, "y_grad", dy);
  }
};

struct MultilabelMarginLoss {
  LossReduction reduction;

  void Attrs(AttrVisitor& v) { reduction.Visit(v); }

  // The pairs are [N,targets,classes].
  absl::StatusOr<Exprs> Lower(Expr logits, Expr target) const {
    RETURN_IF_ERROR(CheckRank("logits", logits, 1, 2));
    RETURN_IF_ERROR(CheckNotEmpty("logits", logits));
    RETURN_IF_ERROR(CheckShape("target", target, logits.shape(), "that of logits"));
    const int64_t classes = logits.dim(-1), rows = logits.count() / classes;
    RETURN_IF_ERROR(CheckSizeFits({DType::kInt64, {rows, classes, classes}}));
    const Expr x = logits.Widen().Reshape({rows, classes});
    const Expr listed = target.Cast(DType::kInt64).Reshape({rows, classes});
    const Expr is_listed = Not(CumSum(Less(listed, 0), 1));
    ASSIGN_OR_RETURN(const Expr chosen, ScoresOf(x, listed * is_listed));
    const auto by_target = [&](Expr each) { return each.Reshape({rows, classes, 1}); };
    const Expr counts = by_target(is_listed).Cast(x.dtype());
    const Expr is_target =
        (IsClass(x, by_target(listed)) * counts).Reduce(prim::Reduction::kMax, {1});
    const Expr terms = (1 - by_target(chosen) + x.Reshape({rows, 1, classes})).Apply(kRelu);
    const Expr losses = Sum(Where(counts * Not(is_target), terms, x.Scalar(0)), {1, 2}) / classes;
    return Exprs{reduction.Apply(losses.Reshape(logits.rank() == 1 ? Dims() : Dims{rows}))
                     .Cast(logits.dtype()),
                 is_target.Reshape(logits.shape()).Cast(DType::kInt32)};
  }
};

struct MultilabelMarginLossGrad : MultilabelMarginLoss {
  absl::StatusOr<Expr> Lower(Expr dy, Expr logits, Expr target, Expr is_target) const {
    RETURN_IF_ERROR(CheckShape("is_target", is_target, logits.shape(), "that of logits"));
    const auto loss = [&](Expr at) -> absl::StatusOr<Expr> {
      ASSIGN_OR_RETURN(const Exprs results, MultilabelMarginLoss::Lower(at, target));
      return results[0];
    };
    return Pullback(loss, logits, "y_grad", dy);
  }
};

InputSchema Classes(std::string_view name, std::string_view axes) {
  return Indexing(Shaped(Index(name), axes), 'C');
}

InputSchema Weight(std::string_view name, std::string_view axes) {
  return Within(Shaped({name, Role::kMixed, FloatDTypes()}, axes), kPositive);
}

}  // namespace

std::vector<OpDef> ClassLossOps() {
  const InputSchema logits = Shaped("logits", "NC"), labels = Classes("labels", "N");
  const InputSchema weight = Weight("weight", "C"), y_grad = Shaped("y_grad", "");
  const std::vector<OutputSchema> with_backprop = {{"loss"}, {"backprop", Arity::kOptional}};
  const std::string_view grad_doc = "The gradient of the loss's logits.";
  return {
      DefineOp(LossSchema("SoftmaxCrossEntropyWithLogits",
                          {logits, Within(Shaped("labels", "NC"), kProbability)},
                          "For logits and probabilities [N,C], each row's -sum(labels * "
                          "log_softmax(logits)), and softmax(logits) - labels.",
                          with_backprop),
               SoftmaxCrossEntropy()),
      DefineOp(LossSchema("SparseSoftmaxCrossEntropyWithLogits", {logits, labels},
                          "The mean of -log_softmax(logits) [N,C] at each row's label."),
               SparseSoftmaxCrossEntropy()),
      DefineOp(LossSchema("SparseSoftmaxCrossEntropyWithLogitsV2", {logits, labels},
                          "-log_softmax(logits) [N,C] at each row's label, and its gradient.",
                          with_backprop),
               SparseSoftmaxCrossEntropyV2()),
      DefineOp(LossSchema("NLLLoss", {logits, labels, Optional(weight)},
                          "-weight * logits at each label, for logits [N,C,...] or [C]. The mean "
                          "is over the labels' total weight.",
                          {{"loss"}, {"total_weight", Arity::kOptional}}),
               NllLoss()),
      DefineOp(
          LossSchema("NLLLossGrad",
                     {logits, Shaped("loss_grad", ""), labels, weight, Weight("total_weight", "")},
                     grad_doc),
          NllLossGrad()),
      DefineOp(LossSchema("MultiMarginLoss", {logits, Classes("target", "N"), Optional(weight)},
                          "The sum of max(margin - logits[target] + logits[i], 0)^p over a row's "
                          "other classes, times weight[target] / C."),
               MultiMarginLoss()),
      DefineOp(LossSchema("MultiMarginLossGrad",
                          {y_grad, logits, Classes("target", "N"), Optional(weight)}, grad_doc),
               MultiMarginLossGrad()),
      DefineOp(
          LossSchema("MultilabelMarginLoss", {logits, Classes("target", "NC")},
                     "The sum of max(1 - logits[t] + logits[i], 0) / C over a row's targets t, "
                     "which end at a negative one, and its other classes i.",
                     {{"y"}, {"is_target", Arity::kOptional}}),
          MultilabelMarginLoss()),
      DefineOp(LossSchema("MultilabelMarginLossGrad",
                          {y_grad, logits, Classes("target", "NC"), Classes("is_target", "NC")},
                          grad_doc),
               MultilabelMarginLossGrad()),
  };
}

}  // namespace opserve::ops::mindspore
