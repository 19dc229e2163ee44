// What the losses share.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "kernels/ops/define_op.h"

namespace opserve::ops::mindspore {

// The `reduction` attribute.
struct LossReduction {
  void Visit(AttrVisitor& v, bool has_batch_mean = false) {
    OneOf choices{{"none", "mean", "sum"}};
    if (has_batch_mean) choices.choices.emplace_back("batchmean");
    v.Optional("reduction", name, choices,
               has_batch_mean
                   ? "How the losses combine. `batchmean` is their sum over the first size."
                   : "How the losses combine.");
  }

  Expr Apply(Expr losses) const {
    if (name == "none") return losses;
    const auto how = name == "mean" ? prim::Reduction::kMean : prim::Reduction::kSum;
    const Expr all = losses.Reduce(how, Iota(losses.rank())).Reshape({});
    return name == "batchmean" && losses.rank() > 0 ? all / losses.dim(0) : all;
  }

  std::string name = "mean";
};

// A loss of floats, with moderate values in its checks.
inline OpSchema LossSchema(std::string_view name, std::vector<InputSchema> inputs,
                           std::string_view doc, std::vector<OutputSchema> outputs = {}) {
  const bool has_classes = std::ranges::any_of(inputs, &InputSchema::indexes);
  return {.name = name,
          .inputs = std::move(inputs),
          .dtypes = FloatDTypes(),
          .doc = doc,
          .domain = kSmall,
          .outputs = std::move(outputs),
          .fails_on_data = has_classes};
}

}  // namespace opserve::ops::mindspore
