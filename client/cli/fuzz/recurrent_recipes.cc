// Recurrent layers. Their weights are small, so that a step does not magnify rounding.

#include <cmath>

#include "client/cli/fuzz/recipes.h"

namespace opserve::fuzz {
namespace {

constexpr Range kUnit{-1, 1};

// A gate's activation is bounded. None jumps.
void SetActivations(Draft& d, int64_t directions, int64_t each) {
  if (!d.Chance("activations")) return d.KeepDefault("activations");
  client::Attr::List names;
  for (int64_t i = 0; i < directions * each; ++i) {
    std::vector<std::string> choices = {"Sigmoid", "Tanh", "HardSigmoid", "ScaledTanh", "Softsign"};
    if (each == 1 || i % each > 0) {
      choices.insert(choices.end(), {"Relu", "Affine", "LeakyRelu", "Elu", "Softplus"});
    }
    names.emplace_back(d.Among<std::string>("activation", choices));
  }
  d.Set("activations", names);
  if (d.Chance("alphas")) d.Set("activation_alpha", std::vector{0.5, 0.25});
  if (d.Chance("betas")) d.Set("activation_beta", std::vector{0.75});
}

void Recurrent(Draft& d) {
  const bool is_quantized = d.Is("onnx.microsoft.DynamicQuantizeLSTM");
  const int64_t gates = d.Is("onnx.RNN") ? 1 : d.Is("onnx.GRU") ? 3 : 4;
  const int64_t directions = d.Word("direction") == "bidirectional" ? 2 : 1;
  const bool is_batch_first = d.Flag("layout");
  const int64_t steps = d.Size("steps", 6), batch = d.Size("batch", 30);
  const int64_t features = d.Size("features", 12), units = d.Size("units", 80);
  const auto with_batch = [&](int64_t other, int64_t last) {
    return is_batch_first ? Dims{batch, other, last} : Dims{other, batch, last};
  };
  const auto optional = [&](std::string_view name, const TensorType& type, Range range) {
    d.Chance(name) ? d.Random(type, range) : d.LeaveOut();
  };
  const auto bound_for = [](int64_t terms) { return 1 / std::sqrt(static_cast<double>(terms)); };
  const DType bytes = is_quantized && d.Chance("signed") ? DType::kInt8 : DType::kUint8;

  d.Data(with_batch(steps, features), kUnit);
  for (const int64_t terms : {features, units}) {
    if (is_quantized) {
      d.Random({bytes, {directions, terms, gates * units}}, {-127, 127});
    } else {
      d.Data({directions, gates * units, terms}, {-bound_for(terms), bound_for(terms)});
    }
  }
  optional("B", {d.dtype(), {directions, 2 * gates * units}}, kUnit);
  optional("sequence_lens", {DType::kInt32, {batch}}, {0, static_cast<double>(steps)});
  optional("initial_h", {d.dtype(), with_batch(directions, units)}, kUnit);
  if (gates == 4) {
    optional("initial_c", {d.dtype(), with_batch(directions, units)}, kUnit);
    optional("P", {d.dtype(), {directions, 3 * units}}, kUnit);
  }
  if (is_quantized) {
    const Dims shape = d.Chance("per column") ? Dims{directions, gates * units} : Dims{directions};
    for (const int64_t terms : {features, units}) {
      d.Random({DType::kFloat32, shape}, {bound_for(terms) / 1024, bound_for(terms) / 512});
      d.Random({bytes, shape}, bytes == DType::kInt8 ? Range{-3, 3} : Range{125, 131});
    }
  }
  SetActivations(d, directions, std::max<int64_t>(gates - 1, 1));
  d.SetOutputCount(d.Between("outputs", 1, gates == 4 ? 3 : 2));
  // The least error may move a quantised state to its next level.
  d.SetMagnitude(is_quantized ? 500 : 4);
  d.FollowResult();
}

}  // namespace

std::vector<RecipeEntry> RecurrentRecipes() {
  return {{"onnx.RNN onnx.GRU onnx.LSTM onnx.microsoft.DynamicQuantizeLSTM", Recurrent}};
}

}  // namespace opserve::fuzz
