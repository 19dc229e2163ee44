#include "kernels/ops/mindspore/optimizer_step.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"

namespace opserve::ops::mindspore {
namespace {

using Names = std::vector<std::string_view>;

Names Words(std::string_view text) { return absl::StrSplit(text, ' '); }

// Each repetition of an index costs a pass over the gradient.
constexpr int64_t kMaxRepeats = 256;

// Applies `step`, of the slots and the gradient, to the rows that `indices` names, one after
// another.
absl::StatusOr<Exprs> UpdateRows(Lowering& lowering, Exprs slots, Expr grad, Expr indices,
                                 const std::function<Exprs(const Exprs&, Expr)>& step) {
  RETURN_IF_ERROR(CheckRank("var", slots[0], 1, kMaxRank));
  RETURN_IF_ERROR(CheckRank("indices", indices, 1));
  const int64_t count = indices.count(), size = slots[0].dim(0);
  RETURN_IF_ERROR(CheckShape("the gradient", grad, slots[0].type().WithDim(0, count).shape,
                             "a row for each index"));
  if (count == 0) return slots;
  ASSIGN_OR_RETURN(const Expr named, CheckedIndices(indices, size));
  const Expr order = Ranking(named, count, /*largest=*/false), rows = named.Gather(order, 0);
  const Expr none = Full(lowering, {DType::kInt64, {size}}, 0);
  ASSIGN_OR_RETURN(const Expr uses, Scatter(none, {none, rows}, Full(lowering, rows.type(), 1),
                                            prim::Reduction::kSum));
  ASSIGN_OR_RETURN(const int64_t repeats,
                   KnownInt(lowering, "indices", uses.Reduce(prim::Reduction::kMax, {0})));
  if (repeats > kMaxRepeats) {
    return Error(Reason::kLimitExceeded,
                 "indices names a row {} times, and the fixed limit is {}; sum its gradients first",
                 repeats, kMaxRepeats);
  }
  // Sorted, a repeated row starts from the result before it, so pass k settles the kth repeats.
  const Expr previous = Max(Arange(lowering, count) - 1, 0);
  const Expr is_repeat = (Equal(rows, rows.Gather(previous, 0)) * Less(0, Arange(lowering, count)))
                             .AlongAxis(0, grad.rank());
  Exprs first;
  for (const Expr slot : slots) first.push_back(slot.Gather(rows, 0));
  grad = grad.Gather(order, 0);
  Exprs state = step(first, grad);
  for (int64_t pass = 1; pass < repeats; ++pass) {
    for (size_t i = 0; i < state.size(); ++i) {
      state[i] = Where(is_repeat, state[i].Gather(previous, 0), first[i]);
    }
    state = step(state, grad);
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    ASSIGN_OR_RETURN(slots[i], Scatter(slots[i], {slots[i], rows}, state[i], std::nullopt));
  }
  return slots;
}

struct Step {
  Optimizer optimizer;

  void Attrs(AttrVisitor& v) {
    for (Setting& setting : optimizer.settings) {
      switch (setting.kind) {
        case Setting::Kind::kFlag:
          v.Optional(setting.name, setting.flag, Boolean(), setting.doc);
          break;
        case Setting::Kind::kOptional:
          v.Optional(setting.name, setting.number, Real{.min = 0}, setting.doc);
          break;
        case Setting::Kind::kRequired:
          v.Required(setting.name, setting.number, Real(), setting.doc);
          break;
      }
    }
  }

  absl::StatusOr<Exprs> Lower(Lowering& lowering, std::span<const Expr> inputs) const {
    const Expr var = inputs[0];
    const DType wide = AccumulatorOf(var.dtype());
    std::map<std::string_view, Expr> named;
    for (const std::string_view name : Words(optimizer.inputs))
      named.emplace(name, inputs[named.size()]);
    for (const Setting& setting : optimizer.settings) {
      const double value = setting.kind == Setting::Kind::kFlag ? setting.flag : setting.number;
      named.emplace(setting.name, Full(lowering, {wide, {}}, value));
    }
    const Names arguments = Words(optimizer.arguments);
    const bool is_sparse = named.contains("indices");
    Exprs slots, scalars;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Expr x = named.at(arguments[i]);
      if (i > optimizer.slots) {
        ASSIGN_OR_RETURN(const Expr scalar, AsScalar(arguments[i], x));
        scalars.push_back(scalar.Cast(wide));
      } else if (i < optimizer.slots || !is_sparse) {
        RETURN_IF_ERROR(CheckShape(arguments[i], x, var.shape(), "that of the variable"));
      }
      if (i < optimizer.slots) slots.push_back(x);
    }
    const auto step = [&](const Exprs& state, Expr grad) {
      Exprs all;
      for (const Expr slot : state) all.push_back(slot.Cast(wide));
      all.push_back(grad.Cast(wide));
      all.insert(all.end(), scalars.begin(), scalars.end());
      Exprs next = optimizer.rule.apply(all);
      for (Expr& slot : next) slot = slot.Cast(var.dtype());
      return next;
    };
    const Expr grad = named.at(arguments[optimizer.slots]);
    if (is_sparse) return UpdateRows(lowering, slots, grad, named.at("indices"), step);
    return step(slots, grad);
  }
};

}  // namespace

OpDef DefineOptimizer(const Optimizer& optimizer) {
  const Names inputs = Words(optimizer.inputs), arguments = Words(optimizer.arguments);
  const bool is_sparse = std::ranges::count(inputs, "indices") > 0;
  OpSchema schema{.name = optimizer.name,
                  .dtypes = FloatDTypes(),
                  .doc = optimizer.doc,
                  .domain = kPositive,
                  .fails_on_data = is_sparse,
                  .example = optimizer.example};
  if (!optimizer.constructor.empty()) schema.constructor = Words(optimizer.constructor);
  if (is_sparse) schema.shapes = OutputShapes::kFromValues;
  for (const std::string_view name : inputs) {
    const size_t position = std::ranges::find(arguments, name) - arguments.begin();
    InputSchema input = Within(Shaped(Exact(name, FloatDTypes()), ""), kProbability);
    if (name == "indices") {
      input = Indexing(Shaped(Index(name), "K"), 'N');
    } else if (name == "global_step") {
      input = Within(Shaped(Index(name), ""), {1, 4, Domain::Edges::kNone});
    } else if (position == optimizer.slots) {
      input = Within(Shaped({name, Role::kMixed, FloatDTypes()}, is_sparse ? "KC" : "*"), kSmall);
    } else if (position < optimizer.slots) {
      input = Shaped({name, Role::kData}, is_sparse ? "NC" : "*");
      // The square of a mean is at most the mean square.
      if (name == "mean_gradient" || name == "mg") input.domain = {-0.4, 0.4, Domain::Edges::kNone};
    }
    schema.inputs.push_back(std::move(input));
  }
  for (size_t i = 0; i < optimizer.slots; ++i) {
    schema.outputs.push_back({.name = arguments[i],
                              .updates = arguments[i],
                              .is_hidden = i > 0 && !optimizer.returns_state});
  }
  return DefineOp(std::move(schema), Step{optimizer});
}

}  // namespace opserve::ops::mindspore
