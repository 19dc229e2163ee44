// Vmap and Grad, which turn a function of tensors into another. They nest in any order.
//
//   const auto loss = [](Tensor w, Tensor x) { return ops::ReduceSum(ops::Tanh(w * x)); };
//   const Tensor per_sample = ops::Vmap(ops::Grad(loss), {std::nullopt, 0})(w, batch);
#pragma once

#include <concepts>
#include <optional>
#include <utility>
#include <vector>

#include "opserve/argument.h"

namespace opserve::client {
namespace internal {

template <size_t kCount>
auto Spread(const auto& function, const std::vector<Tensor>& inputs) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return function(inputs[kIndex]...);
  }(std::make_index_sequence<kCount>());
}

}  // namespace internal

namespace ops {

// Runs `function`, which gives one Tensor, on each slice along an axis, and stacks the results.
// `in_axes` has an axis for each input, or nullopt to share it. By default all are mapped on 0.
auto Vmap(auto function, std::vector<std::optional<int64_t>> in_axes = {}, int64_t out_axis = 0) {
  return [=](const Tensor& first, const std::same_as<Tensor> auto&... rest) {
    constexpr size_t kCount = 1 + sizeof...(rest);
    client::Vmap axes{in_axes, {out_axis}};
    if (in_axes.empty()) axes.in_axes.assign(kCount, 0);
    const auto body = [&](const std::vector<Tensor>& slices) {
      return std::vector<Tensor>{internal::Spread<kCount>(function, slices)};
    };
    return first.client().Map(axes, {first, rest...}, body, Scope::options()).front();
  };
}

// Gives the gradient of the sum of `function`'s result, for the input at `position`.
auto Grad(auto function, size_t position = 0) {
  return [=](const Tensor& first, const std::same_as<Tensor> auto&... rest) {
    std::vector<Tensor> inputs{first, rest...};
    const auto objective = [&](const std::vector<Tensor>& watched) -> Tensor {
      inputs[position] = watched.front();
      return internal::Spread<1 + sizeof...(rest)>(function, inputs);
    };
    return first.client()
        .Differentiate({inputs.at(position)}, objective, Scope::options())
        .gradients.front();
  };
}

// For training: `loss()`, and its gradient for each of the tensors that it reads through
// `parameters`. Those are replaced while it runs, so no other thread may use them meanwhile.
ValueAndGradients ValueAndGrad(const std::invocable auto& loss,
                               const std::vector<Tensor*>& parameters) {
  struct Restorer {
    ~Restorer() {
      for (size_t i = 0; i < values.size(); ++i) *parameters[i] = values[i];
    }
    const std::vector<Tensor*>& parameters;
    std::vector<Tensor> values = {};
  } original{parameters};
  for (const Tensor* parameter : parameters) original.values.push_back(*parameter);
  const auto objective = [&](const std::vector<Tensor>& watched) -> Tensor {
    for (size_t i = 0; i < watched.size(); ++i) *parameters[i] = watched[i];
    return loss();
  };
  return original.values.at(0).client().Differentiate(original.values, objective, Scope::options());
}

}  // namespace ops
}  // namespace opserve::client
