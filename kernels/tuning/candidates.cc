#include "kernels/tuning/candidates.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/diagnosis/subgraph.h"

namespace opserve::tuning {
namespace {

constexpr int kProfileRuns = 4;

std::string UnusedPrefix(const NetworkSpec& spec) {
  std::vector<std::string_view> names;
  names.reserve(spec.inputs.size() + spec.parameters.size() + spec.nodes.size());
  for (const NamedType& input : spec.inputs) names.push_back(input.name);
  for (const NamedTensor& parameter : spec.parameters) names.push_back(parameter.name);
  for (const NodeSpec& node : spec.nodes)
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase_if(names, [](std::string_view name) { return !name.starts_with("tuned"); });
  for (int round = 1;; ++round) {
    std::string prefix = round == 1 ? "tuned/" : fmt::format("tuned{}/", round);
    if (std::ranges::none_of(names,
                             [&](std::string_view name) { return name.starts_with(prefix); })) {
      return prefix;
    }
  }
}

}  // namespace

absl::StatusOr<Sample> Runner::Run(const Network& network, const Sample& inputs) const {
  ASSIGN_OR_RETURN(RunResult result, engine.Run(network, inputs, options, {request_context}));
  for (Tensor& output : result.outputs) {
    ASSIGN_OR_RETURN(output, output.To(engine.reference().device()));
    ASSIGN_OR_RETURN(output, output.WithContents());
  }
  return std::move(result.outputs);
}

absl::StatusOr<double> Runner::Time(const Network& network, const Sample& inputs) const {
  ASSIGN_OR_RETURN(const RunResult result, engine.Run(network, inputs, options, {request_context}));
  return result.compute_ms;
}

absl::StatusOr<std::shared_ptr<const Network>> PartOf(const Network& network,
                                                      std::vector<std::string> outputs,
                                                      bool keeps_inputs) {
  const NetworkSpec& whole = network.spec();
  NetworkSpec part{.outputs = std::move(outputs)};
  if (keeps_inputs) part.inputs = whole.inputs;
  if (part.outputs == whole.outputs) part.output_types = whole.output_types;
  absl::flat_hash_set<std::string_view> needed(part.outputs.begin(), part.outputs.end());
  std::vector<diagnosis::Stop> stops = diagnosis::WalkTo(network, part.outputs);
  std::ranges::sort(stops, {}, &diagnosis::Stop::node);
  for (const diagnosis::Stop& stop : stops) {
    const NodeSpec& node = whole.nodes[stop.node];
    needed.insert(node.inputs.begin(), node.inputs.end());
    part.nodes.push_back(node);
  }
  std::ranges::copy_if(
      whole.parameters, std::back_inserter(part.parameters),
      [&](const NamedTensor& parameter) { return needed.contains(parameter.name); });
  return Network::Create(std::move(part));
}

Candidates::Candidates(const Network& original, std::vector<Layer> layers, const Allocate& allocate)
    : original_(original),
      layers_(std::move(layers)),
      allocate_(allocate),
      prefix_(UnusedPrefix(original.spec())) {}

const Scales& Candidates::ScalesOf(size_t layer) {
  if (!scales_.contains(layer)) scales_.emplace(layer, Scales::For(layers_[layer]));
  return scales_.at(layer);
}

double Candidates::NoiseOf(size_t layer, Format format) {
  return ScalesOf(layer).NoiseOf(layers_[layer], format);
}

absl::StatusOr<Candidate> Candidates::Make(const Choice& choice) {
  NetworkSpec spec = original_.spec();
  // The results of ONNX's ops show their types only once they are compiled.
  spec.output_types.clear();
  for (const auto& [name, type] : original_.outputs()) {
    if (type) spec.output_types.push_back({name, *type});
  }
  Candidate candidate;
  candidate.layer_of_node.resize(spec.nodes.size());
  for (size_t i = 0; i < layers_.size(); ++i) {
    for (const Product& product : layers_[i].products) candidate.layer_of_node[product.node] = i;
    if (choice[i] == Format::kFloat32) continue;
    if (!conversions_.contains({i, choice[i]})) {
      ASSIGN_OR_RETURN(conversions_[std::pair(i, choice[i])],
                       Conversion::Of(layers_[i], ScalesOf(i), choice[i],
                                      fmt::format("{}{}/", prefix_, i), allocate_));
    }
    conversions_.at({i, choice[i]}).ApplyTo(spec, layers_[i]);
    candidate.layer_of_node.resize(spec.nodes.size(), i);
  }
  ASSIGN_OR_RETURN(candidate.network, Network::Create(std::move(spec)));
  return candidate;
}

absl::StatusOr<std::vector<double>> Candidates::Profile(const Candidate& candidate,
                                                        const Runner& runner,
                                                        const Sample& inputs) const {
  std::vector<double> fastest(layers_.size(), INFINITY);
  for (int run = 0; run < kProfileRuns; ++run) {
    std::vector<double> of_steps, of_layers(layers_.size());
    ASSIGN_OR_RETURN(
        const RunResult result,
        runner.engine.Run(*candidate.network, inputs, runner.options,
                          {.request_context = runner.request_context, .step_times = &of_steps}));
    auto ms = of_steps.begin();
    for (const Stage* stage : result.compiled.Stages()) {
      for (const Step& step : stage->steps) {
        // Products come before conversions, so one that also converts for the next layer is its
        // own.
        const auto node = std::ranges::find_if(
            step.origins, [&](int origin) { return candidate.layer_of_node[origin].has_value(); });
        if (node != step.origins.end()) of_layers[candidate.layer_of_node[*node].value()] += *ms;
        ++ms;
      }
    }
    std::ranges::transform(fastest, of_layers, fastest.begin(), std::ranges::min);
  }
  return fastest;
}

}  // namespace opserve::tuning
