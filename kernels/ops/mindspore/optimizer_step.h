// Makes an op of an optimiser's formula, for whole variables or for some of their rows.
#pragma once

#include <functional>
#include <string_view>
#include <tuple>
#include <vector>

#include "kernels/ops/lib/expr.h"
#include "kernels/ops/op.h"

namespace opserve::ops::mindspore {

// One of update_rules.h, on a list.
struct UpdateRule {
  template <typename... Parameters>
  UpdateRule(Exprs (*rule)(Parameters...))  // NOLINT(google-explicit-constructor)
      : apply([rule](const Exprs& all) {
          size_t next = 0;
          return std::apply(rule, std::tuple{Parameters(all[next++])...});
        }) {}

  std::function<Exprs(const Exprs&)> apply;
};

// An attribute that a rule takes as a scalar.
struct Setting {
  enum class Kind { kFlag, kOptional, kRequired };

  std::string_view name, doc;
  Kind kind;
  double number = 0;
  bool flag = false;
};

// Names are separated by spaces.
struct Optimizer {
  std::string_view name, doc;
  UpdateRule rule;
  // The rule's arguments, among the inputs and the settings. The first `slots` are updated, and
  // the next is the gradient.
  std::string_view arguments;
  size_t slots;
  // In MindSpore's order. With `indices`, the gradient has only those rows.
  std::string_view inputs;
  std::vector<Setting> settings;
  bool returns_state = true;
  // As in OpSchema.
  std::string_view constructor, example;
};

OpDef DefineOptimizer(const Optimizer& optimizer);

}  // namespace opserve::ops::mindspore
