#include "kernels/diagnosis/subgraph.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <ranges>

#include "kernels/compiler/passes/vmap.h"
#include "kernels/compiler/run_keys.h"

namespace opserve::diagnosis {
namespace {

bool ReadsInputs(const Plan& plan) {
  const auto is_input = [&](const Operand& operand) {
    return plan.storages[operand.storage].kind == Storage::Kind::kInput;
  };
  const auto reads = [&](const Step& step) { return std::ranges::any_of(step.inputs, is_input); };
  return std::ranges::any_of(plan.outputs, is_input) || std::ranges::any_of(plan.steps, reads) ||
         std::ranges::any_of(plan.derivations, reads, &Derivation::step);
}

absl::StatusOr<Slicing> SlicingOf(const Vmap& vmap, std::span<const Tensor> inputs) {
  Types types(inputs.size());
  std::ranges::transform(inputs, types.begin(), &Tensor::type);
  return Slicing::Of(vmap, types);
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> Clone(std::span<const Tensor> tensors) {
  std::vector<Tensor> clones(tensors.begin(), tensors.end());
  for (Tensor& clone : clones) {
    if (!clone.device().is_host()) continue;
    const Tensor original = clone;
    ASSIGN_OR_RETURN(clone, Tensor::Allocate(original.type(), original.device()));
    std::copy_n(original.data(), original.type().byte_size(), clone.data());
  }
  return clones;
}

TensorType Held::slice_type() const {
  TensorType type = tensor.type();
  if (mapped_axis) type.shape.erase(type.shape.begin() + *mapped_axis);
  return type;
}

absl::StatusOr<Scope> ScopeOf(const Network& network, std::span<const Tensor> inputs,
                              const std::optional<Vmap>& vmap, Device& host) {
  std::vector<std::optional<int>> axes(inputs.size());
  if (vmap) {
    ASSIGN_OR_RETURN(const Slicing slicing, SlicingOf(*vmap, inputs));
    axes = slicing.in_axes;
  }
  Scope scope;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSIGN_OR_RETURN(Tensor input, inputs[i].To(host));
    scope.emplace(network.spec().inputs[i].name, Held{std::move(input), axes[i]});
  }
  for (const auto& [name, tensor] : network.spec().parameters) {
    scope.emplace(name, Held{.tensor = tensor, .is_constant = true});
  }
  return scope;
}

std::vector<Stop> WalkTo(const Network& network, std::span<const std::string> wanted) {
  absl::flat_hash_set<std::string_view> needed(wanted.begin(), wanted.end());
  std::vector<Stop> stops;
  for (const int index : network.schedule().order | std::views::reverse) {
    const NodeSpec& node = network.spec().nodes[index];
    Stop stop{index};
    std::ranges::copy_if(node.outputs, std::back_inserter(stop.outputs),
                         [&](const std::string& name) { return needed.contains(name); });
    if (stop.outputs.empty()) continue;
    for (const std::string& name : node.inputs) {
      if (needed.insert(name).second) stop.last_read.push_back(name);
    }
    stops.push_back(std::move(stop));
  }
  std::ranges::reverse(stops);
  return stops;
}

std::vector<std::string> BoundaryOf(const Network& network, std::span<const int> nodes) {
  absl::flat_hash_set<std::string_view> seen;
  for (const int node : nodes) {
    for (const std::string& name : network.spec().nodes[node].outputs) seen.insert(name);
  }
  std::vector<std::string> boundary;
  for (const int node : nodes) {
    for (const std::string& name : network.spec().nodes[node].inputs) {
      if (seen.insert(name).second) boundary.push_back(name);
    }
  }
  return boundary;
}

absl::StatusOr<Subnetwork> Subnetwork::Cut(const Subject& subject, std::span<const int> nodes,
                                           std::vector<std::string> outputs, const Scope& scope) {
  RETURN_IF_ERROR(subject.request_context.Check());
  Engine& engine = subject.engine;
  const Network& whole = subject.network;
  Vmap vmap{.out_axes = std::vector<int64_t>(outputs.size(), 0)};
  NetworkSpec spec{.outputs = std::move(outputs)};
  for (const int node : nodes) spec.nodes.push_back(whole.spec().nodes[node]);
  Types types;
  bool is_mapped = false;
  for (const std::string& name : nodes.empty() ? spec.outputs : BoundaryOf(whole, nodes)) {
    const Held& value = scope.at(name);
    if (value.is_constant) {
      ASSIGN_OR_RETURN(const std::vector<Tensor> clone, Clone({&value.tensor, 1}));
      spec.parameters.push_back({name, clone[0]});
    } else {
      spec.inputs.push_back({name, types.emplace_back(value.slice_type())});
      vmap.in_axes.emplace_back(value.mapped_axis);
      is_mapped |= value.mapped_axis.has_value();
    }
  }

  Subnetwork subnetwork(engine, subject.request_context);
  ASSIGN_OR_RETURN(subnetwork.network_, Network::Create(std::move(spec)));
  // There is no plan if shapes depend on the inputs. Any other error shows again in a run.
  const absl::StatusOr<CompiledPlan> slice = engine.GetPlan(
      *subnetwork.network_, types, {.backend = std::string(engine.reference().name())});
  const bool draws = slice.ok() ? Draws(*slice->plan) : MayDraw(subnetwork.network_->schedule());
  subnetwork.is_constant_ = !draws && (types.empty() || (slice.ok() && !ReadsInputs(*slice->plan)));
  if (draws) subnetwork.seed_ = subject.seed();
  if (draws && subject.options.vmap) {  // Each slice draws, even from inputs that all share.
    ASSIGN_OR_RETURN(const Slicing slicing, SlicingOf(*subject.options.vmap, subject.inputs));
    vmap.axis_size = slicing.count;
    is_mapped = true;
  }
  if (is_mapped && !subnetwork.is_constant_) subnetwork.vmap_ = std::move(vmap);
  return subnetwork;
}

absl::StatusOr<std::vector<Tensor>> Subnetwork::InputsFrom(const Scope& scope) const {
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : network_->spec().inputs) {
    const Held& value = scope.at(name);
    inputs.push_back(value.tensor);
    if (is_constant_ && value.mapped_axis) {  // It stands for a slice, and is never read.
      ASSIGN_OR_RETURN(inputs.back(), Tensor::Allocate(type, value.tensor.device()));
      std::fill_n(inputs.back().data(), type.byte_size(), std::byte{0});
    }
  }
  return Clone(inputs);
}

RunOptions Subnetwork::Adapt(RunOptions options) const {
  options.vmap = vmap_;
  options.seed = seed_;
  // ONNX's arithmetic on constants is never narrowed, though the outputs of a subnetwork would be.
  const auto is_onnx = [](const NodeSpec& node) { return node.op.starts_with("onnx."); };
  if (is_constant_ && std::ranges::all_of(network_->spec().nodes, is_onnx)) {
    options.precision = Precision::kStrict;
  }
  return options;
}

absl::StatusOr<RunResult> Subnetwork::Run(const Scope& scope, const RunOptions& options) const {
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, InputsFrom(scope));
  return Run(std::move(inputs), options);
}

absl::StatusOr<RunResult> Subnetwork::Run(std::vector<Tensor> inputs,
                                          const RunOptions& options) const {
  ASSIGN_OR_RETURN(RunResult result,
                   engine_->Run(*network_, std::move(inputs), Adapt(options), {*request_context_}));
  for (Tensor& output : result.outputs) {
    ASSIGN_OR_RETURN(output, output.To(engine_->reference().device()));
  }
  return result;
}

absl::StatusOr<RunResult> Subnetwork::RunReference(const Scope& scope, Precision precision) const {
  return Run(scope, {.backend = std::string(engine_->reference().name()), .precision = precision});
}

void Subnetwork::Store(std::span<const Tensor> outputs, Scope& scope) const {
  const std::optional<int> axis = vmap_ ? std::optional(0) : std::nullopt;
  for (size_t i = 0; i < outputs.size(); ++i) {
    scope.insert_or_assign(network_->spec().outputs[i], Held{outputs[i], axis, is_constant_});
  }
}

}  // namespace opserve::diagnosis
