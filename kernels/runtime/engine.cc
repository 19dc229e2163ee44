#include "kernels/runtime/engine.h"

#include <algorithm>
#include <chrono>

#include "kernels/passes/vmap.h"

namespace opserve {
namespace {

Types TypesOf(const std::vector<Tensor>& tensors) {
  Types types(tensors.size());
  std::ranges::transform(tensors, types.begin(), &Tensor::type);
  return types;
}

std::string PlanKey(const CompiledPlan& compiled, std::span<const TensorType> inputs,
                    const RunOptions& options) {
  std::string key =
      fmt::format("{} {} {} {}", fmt::ptr(compiled.backend), NameOf(compiled.precision),
                  options.forbid_fallback, fmt::join(inputs, ""));
  if (const std::optional<Vmap>& vmap = options.vmap) {
    const auto text = [](std::optional<int64_t> n) { return n ? fmt::format("{},", *n) : "-,"; };
    for (const std::optional<int64_t> axis : vmap->in_axes) key += text(axis);
    key += fmt::format("{}{}", vmap->out_axes, text(vmap->axis_size));
  }
  return key;
}

}  // namespace

Engine::Engine(EngineConfig config) : config_(std::move(config)) {
  std::vector<const Backend*> chain;
  for (auto each = config_.backends.rbegin(); each != config_.backends.rend(); ++each) {
    const Backend* backend = each->get();
    chain.insert(chain.begin(), backend);
    stations_[backend] = {
        {.backends = chain, .optimizes = chain.size() > 1},
        std::make_unique<LanePool>(backend->lane_count(), config_.max_queue, counters_)};
  }
}

int64_t Engine::queue_length() const {
  int64_t length = 0;
  for (const auto& [backend, station] : stations_) length += station.lanes->queue_length();
  return length;
}

absl::StatusOr<const Backend*> Engine::FindBackend(std::string_view name) const {
  if (name.empty() || name == "auto") return config_.backends.front().get();
  std::vector<std::string_view> names = {"auto"};
  for (const std::unique_ptr<Backend>& backend : config_.backends) {
    if (backend->name() == name) return backend.get();
    names.push_back(backend->name());
  }
  if (const auto found = config_.unavailable.find(name); found != config_.unavailable.end()) {
    return Error(Reason::kBackendUnavailable, "the {} back end is unavailable: {}", name,
                 found->second);
  }
  return Error(Reason::kInvalidRequest, "backend must be one of {}, got {:?}",
               fmt::join(names, ", "), name);
}

absl::StatusOr<CompiledPlan> Engine::GetPlan(const Network& network,
                                             std::span<const TensorType> inputs,
                                             const RunOptions& options) {
  if (inputs.size() != network.spec().inputs.size()) {
    return Error(Reason::kInvalidRequest, "the network has {} inputs, got {}",
                 network.spec().inputs.size(), inputs.size());
  }
  CompiledPlan compiled{.precision = options.precision, .was_cached = true};
  ASSIGN_OR_RETURN(compiled.backend, FindBackend(options.backend));
  if (options.precision == Precision::kTf32 && compiled.backend->device().is_host()) {
    compiled.precision = Precision::kStrict;
  }
  const auto compile = [&]() -> absl::StatusOr<std::shared_ptr<const Plan>> {
    compiled.was_cached = false;
    const Target& target = stations_.at(compiled.backend).target;
    ASSIGN_OR_RETURN(Plan plan, Compile(network, inputs, options, target, counters_));
    return std::make_shared<const Plan>(std::move(plan));
  };
  ASSIGN_OR_RETURN(compiled.plan,
                   network.plans().GetOrCreate(PlanKey(compiled, inputs, options), compile));
  return compiled;
}

absl::StatusOr<RunResult> Engine::Run(const Network& network, std::vector<Tensor> inputs,
                                      const RunOptions& options, RunControl control) {
  RunResult result;
  ASSIGN_OR_RETURN(result.compiled, GetPlan(network, TypesOf(inputs), options));
  const Backend& backend = *result.compiled.backend;
  // Before taking a lane, so that these copies overlap the work of other requests.
  for (Tensor& input : inputs) {
    ASSIGN_OR_RETURN(input, input.To(backend.device()));
  }
  ASSIGN_OR_RETURN(const LanePool::Loan lane,
                   stations_.at(&backend).lanes->Borrow(control.interruption));
  ++counters_.runs;
  control.blame = std::bind_front(&Network::Blame, &network);
  const auto start = std::chrono::steady_clock::now();
  ASSIGN_OR_RETURN(result.outputs, lane->Run(*result.compiled.plan, inputs, control));
  result.compute_ms = MillisecondsSince(start);
  return result;
}

absl::StatusOr<RunResult> Engine::RunOp(const std::string& op, const Attrs& attrs,
                                        std::vector<Tensor> inputs, const RunOptions& options,
                                        RunControl control) {
  Types types = TypesOf(inputs);
  if (options.vmap) {
    ASSIGN_OR_RETURN(Slicing slicing, Slicing::Of(*options.vmap, types));
    types = std::move(slicing.slice_types);
  }
  std::string key = fmt::format("{:?}{}", op, fmt::join(types, ""));
  for (const auto& [name, attr] : attrs) key += fmt::format("{:?}{}", name, format_as(attr));
  ASSIGN_OR_RETURN(const std::shared_ptr<const Network> network,
                   eager_ops_.GetOrCreate(key, [&] { return Network::OfOneOp(op, attrs, types); }));
  return Run(*network, std::move(inputs), options, std::move(control));
}

}  // namespace opserve
