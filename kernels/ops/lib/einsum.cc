#include "kernels/ops/lib/einsum.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

// A label is a letter, or for the axes of an ellipsis -1, -2 and so on, from its end.
using Labels = Dims;

bool Has(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

int64_t PositionOf(const Labels& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

absl::StatusOr<Labels> Parse(std::string_view text, int64_t ellipsis_rank) {
  const size_t dots = text.find("...");
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == dots) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else if (absl::ascii_isalpha(text[i])) {
      labels.push_back(text[i]);
    } else {
      return BadAttribute("equation", "takes letters and one ellipsis in a term, got {:?}", text);
    }
  }
  return labels;
}

// A tensor with a label for each axis.
struct Term {
  Expr x;
  Labels labels;

  Dims SizesOf(const Labels& some) const {
    Dims sizes;
    for (const int64_t label : some) sizes.push_back(x.dim(PositionOf(labels, label)));
    return sizes;
  }

  Expr InOrder(const Labels& order) const {
    Dims permutation;
    for (const int64_t label : order) permutation.push_back(PositionOf(labels, label));
    return x.Transpose(std::move(permutation));
  }

  // Sums over its other labels.
  Term Keeping(const Labels& wanted) const {
    Dims axes;
    Labels kept;
    for (int axis = 0; axis < x.rank(); ++axis) {
      Has(wanted, labels[axis]) ? kept.push_back(labels[axis]) : axes.push_back(axis);
    }
    return {Sum(x, axes).Squeeze(axes), kept};
  }
};

// Takes the diagonal of each label that comes twice.
absl::StatusOr<Term> Diagonals(Term term) {
  for (int second = term.x.rank() - 1; second > 0; --second) {
    const int first = static_cast<int>(PositionOf(term.labels, term.labels[second]));
    if (first == second) continue;
    const int64_t size = term.x.dim(first);
    if (term.x.dim(second) != size) {
      return BadShape("the axes with the label {:c} differ in {}", term.labels[first],
                      term.x.type());
    }
    term.labels.erase(term.labels.begin() + second);
    const Dims merged = [&] {
      Dims sizes = term.x.type().WithDim(first, size * size).shape;
      sizes.erase(sizes.begin() + second);
      return sizes;
    }();
    term.x =
        term.x.MoveAxis(second, first + 1).Reshape(merged).StridedSlice(first, 0, size + 1, size);
  }
  return term;
}

// Sums over the labels that are not `wanted`.
absl::StatusOr<Term> Contract(Term a, Term b, const Labels& wanted) {
  a = a.Keeping(Joined({wanted, b.labels}));
  b = b.Keeping(Joined({wanted, a.labels}));
  Labels batch, rows, inner, columns;
  for (const int64_t label : a.labels) {
    (!Has(b.labels, label) ? rows : Has(wanted, label) ? batch : inner).push_back(label);
  }
  for (const int64_t label : b.labels) {
    if (!Has(a.labels, label)) columns.push_back(label);
  }
  const Dims shape = Joined({a.SizesOf(batch), a.SizesOf(rows), b.SizesOf(columns)});
  RETURN_IF_ERROR(ValidateType({a.x.dtype(), shape}));
  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    return term.InOrder(Joined({batch, down, across}))
        .Reshape({Product(term.SizesOf(batch)), Product(term.SizesOf(down)),
                  Product(term.SizesOf(across))});
  };
  const Expr left = matrices(a, rows, inner), right = matrices(b, inner, columns);
  return Term{(inner.empty() ? left * right : MatMul(left, right)).Reshape(shape),
              Joined({batch, rows, columns})};
}

struct Use {
  int64_t size = 1;
  int count = 0;
  size_t last_operand = 0;
};
using Uses = std::map<int64_t, Use>;

// With no `text`, the ellipsis and then the letters that come once, in ASCII's order.
absl::StatusOr<Labels> ResultLabels(const std::string* text, const Uses& uses) {
  Labels labels;
  if (text == nullptr) {
    for (const auto& [label, use] : uses) {
      if (label < 0 || use.count == 1) labels.push_back(label);
    }
    return labels;
  }
  ASSIGN_OR_RETURN(labels, Parse(*text, uses.empty() ? 0 : -uses.begin()->first));
  for (const int64_t label : labels) {
    if (!uses.contains(label) || std::ranges::count(labels, label) > 1) {
      return BadAttribute("equation", "has {:c} in its result twice, or in no operand", label);
    }
  }
  return labels;
}

}  // namespace

absl::StatusOr<Expr> Einsum(std::string_view equation, std::span<const Expr> operands) {
  const std::string compact = absl::StrReplaceAll(equation, {{" ", ""}});
  const std::vector<std::string> sides = absl::StrSplit(compact, absl::MaxSplits("->", 1));
  const std::vector<std::string_view> texts = absl::StrSplit(sides[0], ',');
  if (texts.size() != operands.size()) {
    return BadAttribute("equation", "is for {} operands, got {}", texts.size(), operands.size());
  }
  std::vector<Term> terms;
  Uses uses;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Expr x = operands[i];
    ASSIGN_OR_RETURN(const Labels labels, Parse(texts[i], x.rank() + 3 - std::ssize(texts[i])));
    if (std::ssize(labels) != x.rank()) {
      return BadShape("the labels {:?} do not fit operand {}, {}", texts[i], i, x.type());
    }
    for (int axis = 0; axis < x.rank(); ++axis) {
      Use& use = uses[labels[axis]];
      if (use.size != 1 && x.dim(axis) != 1 && use.size != x.dim(axis)) {
        return BadShape("axis {} of operand {}, {}, must have the size {}", axis, i, x.type(),
                        use.size);
      }
      use = {use.size == 1 ? x.dim(axis) : use.size, use.count + 1, i};
    }
    ASSIGN_OR_RETURN(Term term, Diagonals({x.Widen(), labels}));
    terms.push_back(std::move(term));
  }
  ASSIGN_OR_RETURN(const Labels result, ResultLabels(sides.size() > 1 ? &sides[1] : nullptr, uses));
  // An axis of size 1 broadcasts, as if the operand lacked its label.
  for (Term& term : terms) {
    Labels kept = term.labels;
    EraseIf(kept, [&](int64_t label) { return term.SizesOf({label})[0] != uses[label].size; });
    term = term.Keeping(kept);
  }
  Term product = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels wanted = result;
    for (const auto& [label, use] : uses) {
      if (use.last_operand > i) wanted.push_back(label);
    }
    ASSIGN_OR_RETURN(product, Contract(product, terms[i], wanted));
  }
  return product.Keeping(result).InOrder(result).Cast(operands[0].dtype());
}

}  // namespace opserve::ops
