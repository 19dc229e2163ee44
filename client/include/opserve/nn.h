// Layers, with MindSpore's defaults. Each makes its parameters on the client of the current Scope.
//
//   nn::Conv2d conv(3, 8, {3, 3}, {.stride = 2, .weight_init = {"normal", {{"sigma", 0.1}}}});
//   const Tensor y = conv(x);
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "opserve/argument.h"

namespace opserve::client {

// Where a parameter's first values come from.
class OPSERVE_API Initializer {
 public:
  // NOLINTBEGIN(google-explicit-constructor): initializers are written as they are.
  // As in Init. Each parameter gets the next of the process's seeds.
  Initializer(const char* kind, std::map<std::string, double> fields = {})
      : source_(Init{.kind = kind, .fields = std::move(fields)}) {}
  Initializer(Array values) : source_(std::move(values)) {}
  Initializer(Tensor values) : source_(std::move(values)) {}
  // NOLINTEND(google-explicit-constructor)

  // Throws if given values have another type.
  Tensor Make(const TensorType& type) const;

 private:
  Operand source_;
};

// Waits for a tensor that is to replace a layer's state. Throws if its op fails, or if it is one
// slice of a vmap.
OPSERVE_API void RequireStorable(const Tensor& tensor);

namespace nn {

// The trainable tensors of several layers, for ops::ValueAndGrad.
std::vector<Tensor*> ParametersOf(auto&... layers) {
  std::vector<Tensor*> all;
  for (const std::vector<Tensor*>& some : {layers.parameters()...}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

// A weight whose first axis counts the outputs, and perhaps a bias for each.
struct Affine {
  Affine(const TensorType& type, const Initializer& weight_init, bool has_bias,
         const std::optional<Initializer>& bias_init)
      : weight(weight_init.Make(type)) {
    if (!has_bias) return;
    const double fan_in =
        std::accumulate(type.shape.begin() + 1, type.shape.end(), 1.0, std::multiplies());
    bias = bias_init.value_or(Initializer("uniform", {{"scale", 1 / std::sqrt(fan_in)}}))
               .Make({type.dtype, {type.shape[0]}});
  }

  static Initializer DefaultInit() { return {"he_uniform", {{"negative_slope", std::sqrt(5)}}}; }

  std::vector<Tensor*> parameters() {
    return bias ? std::vector{&weight, &*bias} : std::vector{&weight};
  }

  Tensor weight;
  std::optional<Tensor> bias;
};

struct DenseOptions {
  bool has_bias = true;
  Initializer weight_init = Affine::DefaultInit();
  std::optional<Initializer> bias_init = {};  // Uniform within 1 / sqrt(fan_in).
  DType dtype = DType::kFloat32;
};

// x times the transposed weight, plus the bias.
struct Dense : Affine {
  Dense(int64_t in_channels, int64_t out_channels, const DenseOptions& options = {})
      : Affine({options.dtype, {out_channels, in_channels}}, options.weight_init, options.has_bias,
               options.bias_init) {}

  Tensor operator()(const Argument& x) const {
    TypedCall call("Dense");
    call.Input(x).Input(weight);
    if (bias) call.Input(*bias);
    return call.Send<1>();
  }
};

struct ConvOptions {
  Ints stride = 1;
  std::string pad_mode = "same";  // Or "valid", or "pad" for `padding`.
  Ints padding = std::nullopt;
  Ints dilation = 1;
  int64_t group = 1;
  bool has_bias = false;
  Initializer weight_init = Affine::DefaultInit();
  std::optional<Initializer> bias_init = {};  // Uniform within 1 / sqrt(fan_in).
  DType dtype = DType::kFloat32;
};

template <size_t kRank>
class Conv : public Affine {
 public:
  Conv(int64_t in_channels, int64_t out_channels, const int64_t (&kernel_size)[kRank],
       const ConvOptions& options = {})
      : Conv(in_channels, out_channels, Shape(kernel_size, kernel_size + kRank), options, {}) {}
  Conv(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
       const ConvOptions& options = {})
      : Conv(in_channels, out_channels, Shape(kRank, kernel_size), options, {}) {}

  Tensor operator()(const Argument& x) const {
    TypedCall call = call_;
    call.Input(x).Input(weight);
    if (bias) call.Input(*bias);
    return call.Send<1>();
  }

 private:
  struct FromShape {};

  Conv(int64_t in_channels, int64_t out_channels, Shape kernel, const ConvOptions& options,
       FromShape)
      : Affine(WeightType(in_channels, out_channels, std::move(kernel), options),
               options.weight_init, options.has_bias, options.bias_init) {
    call_.Set("stride", options.stride).Set("dilation", options.dilation);
    call_.Set("pad_mode", options.pad_mode).Set("padding", options.padding);
    call_.Set("group", options.group);
  }

  static TensorType WeightType(int64_t in_channels, int64_t out_channels, Shape shape,
                               const ConvOptions& options) {
    if (options.group < 1 || in_channels % options.group != 0) {
      throw Error(Code::kInvalidArgument, "group must divide in_channels",
                  {{"reason", "INVALID_ATTRIBUTE"}, {"attribute", "group"}});
    }
    shape.insert(shape.begin(), {out_channels, in_channels / options.group});
    return {options.dtype, std::move(shape)};
  }

  TypedCall call_{kRank == 2 ? "Conv2D" : "Conv3D"};
};

using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.9;  // How much of the moving statistics each step keeps.
  DType dtype = DType::kFloat32;
};

// Over all axes but axis 1, for any rank. While `training`, a call waits, and moves the
// statistics.
class BatchNorm {
 public:
  explicit BatchNorm(int64_t channels, const BatchNormOptions& options = {})
      : gamma(Initializer("one").Make({options.dtype, {channels}})),
        beta(Initializer("zero").Make({options.dtype, {channels}})),
        moving_mean(beta),
        moving_variance(gamma),
        options_(options) {}

  std::vector<Tensor*> parameters() { return {&gamma, &beta}; }

  Tensor operator()(const Argument& x) {
    TypedCall call("BatchNorm");
    call.Input(Arguments{x, gamma, beta, moving_mean, moving_variance});
    call.Set("epsilon", options_.eps);
    if (!training) return call.Send<1>();
    const auto outputs =
        call.Set("is_training", true).Set("momentum", 1 - options_.momentum).Send<7>();
    RequireStorable(outputs[5]);
    moving_mean = outputs[5];
    moving_variance = outputs[6];
    return outputs[0];
  }

  bool training = false;
  Tensor gamma, beta, moving_mean, moving_variance;

 private:
  BatchNormOptions options_;
};

// Over the last axis.
struct LayerNorm {
  explicit LayerNorm(int64_t size, double epsilon = 1e-7, DType dtype = DType::kFloat32)
      : gamma(Initializer("one").Make({dtype, {size}})),
        beta(Initializer("zero").Make({dtype, {size}})),
        epsilon(epsilon) {}

  std::vector<Tensor*> parameters() { return {&gamma, &beta}; }

  Tensor operator()(const Argument& x) const {
    TypedCall call("LayerNorm");
    call.Input(Arguments{x, gamma, beta}).Set("epsilon", epsilon);
    return call.Set("begin_norm_axis", -1).Set("begin_params_axis", -1).Send<1>();
  }

  Tensor gamma, beta;
  double epsilon;
};

// A row of a table for each index.
struct Embedding {
  Embedding(int64_t vocab_size, int64_t embedding_size, const Initializer& init = "normal",
            DType dtype = DType::kFloat32)
      : table(init.Make({dtype, {vocab_size, embedding_size}})) {}

  std::vector<Tensor*> parameters() { return {&table}; }

  Tensor operator()(const Argument& indices) const {
    return TypedCall("Gather").Input(table).Input(indices.As(DType::kInt64)).Send<1>();
  }

  Tensor table;
};

}  // namespace nn
}  // namespace opserve::client
