// Connectionist temporal classification, and the decoding of sequences.
#include <cfloat>
#include <cmath>

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/distinct.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/norm.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/scan.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"
#include "kernels/ops/mindspore/loss_attrs.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;
using prim::Reduction;

// The graph has a step for each time.
constexpr int64_t kMaxTimes = 4096;
// Stands for the logarithm of 0, whose gradients would be NaN.
constexpr double kImpossible = -1e30;

Expr OrElse(Expr logarithm, double otherwise) {
  return WhereElse(Not(Less(logarithm, kImpossible / 2)), logarithm, otherwise);
}

// The columns of x, each moved on by `steps`.
Expr Earlier(Expr x, int64_t steps, double fill) {
  return Concat(Exprs{x.Scalar(fill).Broadcast({x.dim(0), steps}), x}, 1).Slice(1, 0, x.dim(1));
}

absl::Status CheckScores(std::string_view name, Expr scores) {
  RETURN_IF_ERROR(CheckRank(name, scores, 3));
  return CheckNotEmpty(name, scores);
}

// As a column. A length above `most` fails the run.
absl::StatusOr<Expr> Lengths(std::string_view name, Expr lengths, int64_t batch, int64_t most) {
  RETURN_IF_ERROR(CheckShape(name, lengths, {batch}, "one for each sequence"));
  return CheckedPositions(lengths.AlongAxis(0, 2), most + 1);
}

// The paths through time that spell some targets.
struct Paths {
  // For log_probs [T,N,C]: the logarithm of their chance [N], and of those of their beginnings.
  absl::StatusOr<Exprs> LogChances(Expr log_probs) const {
    const int64_t times = log_probs.dim(0), batch = log_probs.dim(1), longest = targets.dim(1);
    if (times > kMaxTimes) {
      return Error(Reason::kLimitExceeded, "the scores have {} times, and the fixed limit is {}",
                   times, kMaxTimes);
    }
    const int64_t states = 2 * longest + 1;
    RETURN_IF_ERROR(ValidateType({DType::kFloat64, {batch, states, times}}));

    // [N,states]: the labels, with blanks around and between them.
    Builder& builder = log_probs.builder();
    const Expr ends = lengths * 2, numbers = Arange(builder, states);
    const Expr spread =
        longest == 0 ? ends * 0
                     : targets.Wrap(builder.Pad((targets - blank).value(), {0, 1}, {0, 1}, {0, 1}));
    ASSIGN_OR_RETURN(const Expr labels,
                     CheckedPositions(spread * Less(numbers, ends) + blank, log_probs.dim(2)));
    const Expr is_label = numbers.Apply(kRemainder, 2);
    const Expr may_skip = merges_repeats ? Not(Equal(labels, Earlier(labels, 2, -1))) : is_label;
    const Expr x = log_probs.MoveAxis(0, 2), impossible = x.Scalar(kImpossible);
    ASSIGN_OR_RETURN(
        const Selection chosen,
        Selection::OfElements(
            x, labels.Reshape({batch, states, 1}).Broadcast({batch, states, times}), 1));
    const Expr scores = chosen.Read();

    Expr alpha = Where(numbers, impossible, x.Scalar(0)).Broadcast({batch, states});
    Exprs history;
    for (int64_t time = 0; time < times; ++time) {
      const Expr same = merges_repeats ? alpha : Where(is_label, impossible, alpha);
      const Expr one = Earlier(alpha, 1, kImpossible),
                 two = Where(may_skip, Earlier(alpha, 2, kImpossible), impossible);
      const Expr top = Max(same, Max(one, two));
      const Expr sum = (same - top).Apply(kExp) + (one - top).Apply(kExp) + (two - top).Apply(kExp);
      const Expr next =
          Max(top + sum.Apply(kLog) + scores.Slice(2, time, 1).Squeeze({2}), impossible);
      const Expr is_live = Less(time, durations) * AtMost(numbers, ends);
      alpha = Where(is_live, next, alpha);
      history.push_back(Where(is_live, next, impossible).Reshape({batch, 1, states}));
    }
    const Expr is_final = AtMost(ends - 1, numbers) * AtMost(numbers, ends);
    return Exprs{LogSumExp(Where(is_final, alpha, impossible), {1}).Flat(), Concat(history, 1)};
  }

  Expr targets;             // int64 [N,S]
  Expr lengths, durations;  // int64 [N,1], of the targets and of the inputs.
  int64_t blank;
  bool merges_repeats = true;
};

struct CtcLossV2 {
  int64_t blank = 0;
  std::string reduction = "none";
  bool zero_infinity = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("blank", blank, Integer{0}, "The class that stands for no label.");
    v.Optional("reduction", reduction, OneOf{{"none"}}, "The only one.");
    v.Optional("zero_infinity", zero_infinity, Boolean(), "Whether an impossible target costs 0.");
  }
  absl::StatusOr<Exprs> Lower(Expr log_probs, Expr targets, Expr input_lengths,
                              Expr target_lengths) const {
    RETURN_IF_ERROR(CheckScores("log_probs", log_probs));
    RETURN_IF_ERROR(CheckRank("targets", targets, 2));
    const int64_t batch = log_probs.dim(1), longest = targets.dim(1);
    RETURN_IF_ERROR(CheckShape("targets", targets, {batch, longest}, "a row for each sequence"));
    if (blank >= log_probs.dim(2)) {
      return BadAttribute("blank", "must be a class of log_probs {}, got {}", log_probs.type(),
                          blank);
    }
    ASSIGN_OR_RETURN(const Expr durations,
                     Lengths("input_lengths", input_lengths, batch, log_probs.dim(0)));
    ASSIGN_OR_RETURN(const Expr lengths, Lengths("target_lengths", target_lengths, batch, longest));
    const Paths paths{targets.Cast(DType::kInt64), lengths, durations, blank};
    ASSIGN_OR_RETURN(const Exprs chances, paths.LogChances(log_probs.Widen()));
    return Exprs{-OrElse(chances[0], zero_infinity ? 0 : -INFINITY).Cast(log_probs.dtype()),
                 OrElse(chances[1], -INFINITY).Cast(log_probs.dtype())};
  }
};

// As a column, with a message for one that is too long.
absl::StatusOr<Expr> SequenceLengths(Lowering& lowering, Expr lengths, Expr scores) {
  RETURN_IF_ERROR(CheckShape("sequence_length", lengths, {scores.dim(1)}, "one for each sequence"));
  ASSIGN_OR_RETURN(const int64_t above, IdCount(lowering, "sequence_length", lengths));
  if (above - 1 <= scores.dim(0)) return lengths.Cast(DType::kInt64).AlongAxis(0, 2);
  return Error(Reason::kIndexOutOfRange,
               "sequence_length should be less than or equal to the {} times, got {}",
               scores.dim(0), above - 1);
}

struct CtcLoss {
  bool collapses_targets = false, merges_repeats = true, ignores_longer = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("preprocess_collapse_repeated", collapses_targets, Boolean(),
               "Whether a run of one label in a target counts as one.");
    v.Optional("ctc_merge_repeated", merges_repeats, Boolean(),
               "Whether a run of one label in a path counts as one.");
    v.Optional(
        "ignore_longer_outputs_than_inputs", ignores_longer, Boolean(),
        "Whether a target that is longer than its input costs 0, rather than being an error.");
  }

  // From the labels at `indices`, which are each a sequence and a place in it.
  absl::StatusOr<Paths> PathsOf(Lowering& lowering, Expr indices, Expr values, Expr durations,
                                int64_t blank) const {
    const int64_t batch = durations.count();
    const Expr order = OrderOfSlices(indices);
    ASSIGN_OR_RETURN(const Expr rows,
                     CheckedPositions(indices.Gather(order, 0).Slice(1, 0, 1).Flat(), batch));
    ASSIGN_OR_RETURN(const Expr labels, CheckedPositions(values.Gather(order, 0), blank));
    const Expr counts = collapses_targets
                            ? Runs::Of(rows * blank + labels).starts.Cast(DType::kInt64)
                            : Full(lowering, rows.type(), 1);
    const Expr lengths = SumAt(counts, 0, rows, batch);
    ASSIGN_OR_RETURN(const int64_t width, IdCount(lowering, "the targets' lengths", lengths));
    RETURN_IF_ERROR(ValidateType({DType::kInt64, {batch, width}}));
    const Expr places =
        CumSum(counts, 0) - 1 - CumSum(lengths, 0, {.exclusive = true}).Gather(rows, 0);
    const Expr targets = SumAt(labels * counts, 0, rows * width + places, batch * width);
    return Paths{targets.Reshape({batch, width}), lengths.AlongAxis(0, 2), durations, blank,
                 merges_repeats};
  }

  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x, Expr indices, Expr values,
                              Expr sequence_length) const {
    RETURN_IF_ERROR(CheckScores("x", x));
    RETURN_IF_ERROR(CheckRank("labels_values", values, 1));
    RETURN_IF_ERROR(CheckShape("labels_indices", indices, {values.count(), 2},
                               "a sequence and a place for each label"));
    ASSIGN_OR_RETURN(const Expr durations, SequenceLengths(lowering, sequence_length, x));
    ASSIGN_OR_RETURN(const Paths paths,
                     PathsOf(lowering, indices, values, durations, x.dim(2) - 1));
    const Expr fits = AtMost(paths.lengths, durations).Flat();
    if (!ignores_longer) {
      ASSIGN_OR_RETURN(const bool all_fit, IsNone(lowering, Not(fits)));
      if (!all_fit)
        return Error(Reason::kIndexOutOfRange, "a target is longer than its sequence_length");
    }
    const auto loss = [&](Expr logits) -> absl::StatusOr<Expr> {
      ASSIGN_OR_RETURN(const Exprs chances, paths.LogChances(LogSoftmax(logits, 2)));
      return WhereElse(fits, -OrElse(chances[0], -INFINITY), 0);
    };
    ASSIGN_OR_RETURN(const Expr y, loss(x.Widen()));
    ASSIGN_OR_RETURN(const Expr gradient, GradientOf(loss, x.Widen(), Full(lowering, y.type(), 1)));
    return Exprs{y.Cast(x.dtype()), gradient.Cast(x.dtype())};
  }
};

struct GreedyDecoder {
  bool merge_repeated = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("merge_repeated", merge_repeated, Boolean(),
               "Whether a run of one class counts as one.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr inputs, Expr sequence_length) const {
    RETURN_IF_ERROR(CheckScores("inputs", inputs));
    ASSIGN_OR_RETURN(const Expr durations, SequenceLengths(lowering, sequence_length, inputs));
    const int64_t times = inputs.dim(0);
    const Expr x = inputs.Widen().MoveAxis(0, 1),
               is_live = Less(Arange(lowering, times), durations);
    const Expr best = ArgExtreme(Reduction::kMax, x, 2, /*prefers_last=*/false).Squeeze({2});
    Expr is_kept = is_live * Less(best, x.dim(2) - 1);
    if (merge_repeated) is_kept = is_kept * Not(Equal(best, Earlier(best, 1, -1)));
    ASSIGN_OR_RETURN(const Expr kept, FindNonZero(lowering, is_kept));
    const Expr counts = CumSum(is_kept, 1).Flat();
    return Exprs{
        Concat(Exprs{(kept / times).AlongAxis(0, 2), (counts.Gather(kept, 0) - 1).AlongAxis(0, 2)},
               1),
        best.Flat().Gather(kept, 0),
        Concat(Exprs{Ints(lowering, {x.dim(0)}), counts.Reduce(Reduction::kMax, {0})}, 0),
        -Sum(WhereElse(is_live, x.Reduce(Reduction::kMax, {2}).Squeeze({2}), 0), {1})
             .Cast(inputs.dtype())};
  }
};

struct NoRepeatNgram {
  int64_t ngram_size = 1;

  void Attrs(AttrVisitor& v) {
    v.Optional("ngram_size", ngram_size, Integer{1},
               "How many tokens may not come together twice.");
  }
  absl::StatusOr<Expr> Lower(Expr tokens, Expr log_probs) const {
    RETURN_IF_ERROR(CheckRank("log_probs", log_probs, 3));
    RETURN_IF_ERROR(CheckRank("state_seq", tokens, 3));
    const int64_t length = tokens.dim(2), count = length - ngram_size + 1;
    RETURN_IF_ERROR(CheckShape("state_seq", tokens, log_probs.type().WithDim(2, length).shape,
                               "a row for each of log_probs"));
    if (count < 1 || log_probs.is_empty()) return log_probs;
    Builder& builder = tokens.builder();
    RETURN_IF_ERROR(
        ValidateType({DType::kInt64, {tokens.dim(0), tokens.dim(1), count, ngram_size}}));
    const Expr steps = Arange(builder, ngram_size - 1);
    const Expr prefixes = tokens.Gather(Arange(builder, count).AlongAxis(0, 2) + steps, 2);
    const Expr differences = Not(Equal(prefixes, tokens.Gather(steps.AlongAxis(1, 2) + count, 2)));
    const Expr is_repeat = Not(Sum(differences, {3}).Squeeze({3})).Cast(DType::kInt32);
    ASSIGN_OR_RETURN(const Expr next,
                     CheckedPositions(tokens.Slice(2, ngram_size - 1, count), log_probs.dim(2)));
    const Expr none = Full(builder, {DType::kInt32, log_probs.shape()}, 0);
    ASSIGN_OR_RETURN(const Selection places, Selection::OfElements(none, next, 2));
    ASSIGN_OR_RETURN(const Expr is_banned, Scatter(none, places, is_repeat, Reduction::kMax));
    return WhereElse(Not(is_banned), log_probs,
                     -std::min<double>(LargestFinite(log_probs.dtype()), FLT_MAX));
  }
};

InputSchema Below(char bound, std::string_view name, std::string_view axes) {
  return Indexing(Shaped(Index(name), axes), bound);
}

OpSchema ReadingValues(OpSchema op, std::string_view example = "") {
  op.shapes = OutputShapes::kFromValues;
  op.example = example;
  return op;
}

}  // namespace

std::vector<OpDef> CtcOps() {
  const InputSchema sequence_length = Below('6', "sequence_length", "3");
  return {
      DefineOp(LossSchema("CTCLossV2",
                          {Shaped("log_probs", "5NC"), Below('C', "targets", "N2"),
                           Below('6', "input_lengths", "N"), Below('3', "target_lengths", "N")},
                          "For log_probs [T,N,C], -log of the chance of all the paths that spell "
                          "each of targets [N,S]. T is at most 4096.",
                          {{"neg_log_likelihood"}, {"log_alpha", Arity::kOptional}}),
               CtcLossV2()),
      DefineOp(
          ReadingValues(LossSchema("CTCLoss",
                                   {Shaped("x", "534"), Below('3', "labels_indices", "K2"),
                                    Below('3', "labels_values", "K"), sequence_length},
                                   "As CTCLossV2, for logits x whose last class is the blank and "
                                   "targets in sparse form. It also gives the gradient of x.",
                                   {{"loss"}, {"gradient"}}),
                        R"({"ignore_longer_outputs_than_inputs": true})"),
          CtcLoss()),
      DefineOp(
          ReadingValues(LossSchema(
              "CTCGreedyDecoder", {Shaped("inputs", "53C"), sequence_length},
              "The best class at each time of inputs [T,N,C], in sparse form and without the last "
              "class, which is the blank. It also gives minus the sum of the best scores.",
              {{"decoded_indices"}, {"decoded_values"}, {"decoded_shape"}, {"log_probability"}})),
          GreedyDecoder()),
      DefineOp(
          LossSchema("NoRepeatNGram", {Below('V', "state_seq", "BWL"), Shaped("log_probs", "BWV")},
                     "log_probs, with the lowest float for each token that would repeat an n-gram "
                     "of state_seq."),
          NoRepeatNgram()),
  };
}

}  // namespace opserve::ops::mindspore
