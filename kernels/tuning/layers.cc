#include "kernels/tuning/layers.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/diagnosis/difference.h"
#include "kernels/diagnosis/subgraph.h"

namespace opserve::tuning {
namespace {

constexpr int64_t kRowsPerSample = 32, kMaxRows = 512;

struct Kind {
  bool is_convolution;
  int output_axis;
};

// Whether the node gives that attribute a value other than `usual`. A flag may be a number.
bool Differs(const NodeSpec& node, std::string_view name,
             std::initializer_list<std::string_view> usual) {
  const auto found = node.attrs.find(name);
  return found != node.attrs.end() && std::ranges::count(usual, format_as(found->second)) == 0;
}

std::optional<Kind> KindOf(const NodeSpec& node) {
  const auto is_set = [&](std::string_view flag) { return Differs(node, flag, {"false", "0"}); };
  const auto is = [&](std::initializer_list<std::string_view> ops) {
    return std::ranges::count(ops, node.op) > 0;
  };
  if (is({"onnx.Conv", "Conv2D", "Conv3D"})) {
    if (Differs(node, "group", {"1"}) ||
        Differs(node, "data_format", {R"("NCHW")", R"("NCDHW")"})) {
      return std::nullopt;
    }
    return Kind{true, 0};
  }
  if (is({"Dense"})) return Kind{false, 0};
  if (!is({"onnx.MatMul", "onnx.Gemm", "MatMul", "BatchMatMul"}) || is_set("transA") ||
      is_set("transpose_a")) {
    return std::nullopt;
  }
  return Kind{false, is_set("transB") || is_set("transpose_b") ? 0 : 1};
}

bool Suits(const Tensor& weights, const Kind& kind) {
  const int rank = weights.type().rank();
  return weights.dtype() == DType::kFloat32 && (kind.is_convolution ? rank > 2 : rank == 2) &&
         weights.type().element_count() > 0 && diagnosis::IsFinite(weights);
}

}  // namespace

void Activations::Add(const Tensor& x, int channel_axis) {
  const int64_t channels = x.type().dim(channel_axis);
  const int64_t run = channel_axis < 0 ? 1 : opserve::Product(std::span(x.shape()).subspan(2));
  const std::span<const float> values = x.elements<float>();
  rank = x.type().rank();
  ++sample_count;
  lowest.resize(channels);
  highest.resize(channels);
  for (const float* value = values.data(); value < values.data() + values.size();) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (const float* end = value + run; value < end; ++value) {
        are_finite &= std::isfinite(*value);
        lowest[channel] = std::min(lowest[channel], *value);
        highest[channel] = std::max(highest[channel], *value);
      }
    }
  }
  const int64_t count = std::ssize(values) / channels, kept = std::min(count, kRowsPerSample);
  for (int64_t i = 0; i < kept && std::ssize(rows) < kMaxRows * channels; ++i) {
    // A step that shares no factor with an image's width visits all of its columns.
    const int64_t row = i * (count / kept | 1) % count;
    for (int64_t channel = 0; channel < channels; ++channel) {
      rows.push_back(values[(row / run * channels + channel) * run + row % run]);
    }
  }
}

absl::StatusOr<std::vector<Layer>> FindLayers(const Network& network, EvaluateConstants evaluate) {
  const NetworkSpec& spec = network.spec();
  absl::flat_hash_set<std::string_view> constants;
  for (const NamedTensor& parameter : spec.parameters) constants.insert(parameter.name);
  const auto is_constant = [&](const std::string& name) { return constants.contains(name); };
  // Weights that are quantised already stay so.
  const auto is_left_out = [](const NodeSpec& node) {
    return node.op.ends_with(".DequantizeLinear") || !node.subgraphs.empty() ||
           node.op.starts_with("onnx.Random") || node.op == "onnx.Bernoulli" ||
           node.op == "onnx.Dropout";
  };
  std::vector<std::pair<int, Kind>> nodes;
  std::map<std::string, size_t> places;  // Of the weights, among those that are evaluated.
  std::vector<std::string> names;
  for (const diagnosis::Stop& stop : diagnosis::WalkTo(network, spec.outputs)) {
    const NodeSpec& node = spec.nodes[stop.node];
    if (std::ranges::all_of(node.inputs, is_constant) && !is_left_out(node)) {
      constants.insert(node.outputs.begin(), node.outputs.end());
    } else if (const std::optional<Kind> kind = KindOf(node); kind && is_constant(node.inputs[1])) {
      nodes.emplace_back(stop.node, *kind);
      if (places.emplace(node.inputs[1], names.size()).second) names.push_back(node.inputs[1]);
    }
  }
  std::vector<Layer> layers;
  if (nodes.empty()) return layers;

  ASSIGN_OR_RETURN(const std::vector<Tensor> values, evaluate(names));
  std::map<std::pair<std::string, bool>, size_t> numbers;
  for (const auto& [node, kind] : nodes) {
    const std::vector<std::string>& inputs = spec.nodes[node].inputs;
    const Tensor& weights = values[places.at(inputs[1])];
    if (!Suits(weights, kind)) continue;
    const auto [entry, is_new] =
        numbers.try_emplace({inputs[0], kind.is_convolution}, layers.size());
    if (is_new) layers.push_back({inputs[0], kind.is_convolution});
    layers[entry->second].products.push_back({node, weights, kind.output_axis});
  }
  return layers;
}

}  // namespace opserve::tuning
