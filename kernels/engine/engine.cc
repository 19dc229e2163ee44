#include "kernels/engine/engine.h"

#include <algorithm>

#include "kernels/compiler/network_limits.h"
#include "kernels/compiler/passes/vmap.h"
#include "kernels/engine/plan_cache.h"
#include "kernels/engine/run.h"
#include "kernels/runtime/slot_pool.h"

namespace opserve {
namespace {

// An eager call with a large key is cached among a few, and one with a huge key not at all.
constexpr size_t kLargeEagerKey = 1 << 10, kHugeEagerKey = 1 << 17;

}  // namespace

std::vector<const Stage*> CompiledPlan::Stages() const {
  std::vector<const Stage*> stages(earlier_stages.size() + 1, plan.get());
  std::ranges::transform(earlier_stages, stages.begin(), &std::shared_ptr<const Stage>::get);
  return stages;
}

Engine::Engine(EngineConfig config)
    : config_(std::move(config)),
      plans_(std::make_shared<PlanCache>(config_.plan_cache_bytes)),
      lookahead_(std::make_unique<Lookahead>()) {
  std::vector<const Backend*> chain;
  SlotPool* host_slots = nullptr;
  for (auto each = config_.backends.rbegin(); each != config_.backends.rend(); ++each) {
    const Backend* backend = each->get();
    chain.insert(chain.begin(), backend);
    auto slots = std::make_unique<SlotPool>(backend->slot_count(), config_.max_queue,
                                            config_.queue_timeout, counters_);
    if (backend->device().is_host()) host_slots = slots.get();
    states_[backend] = {{.backends = chain,
                         .optimizes = chain.size() > 1,
                         .max_step_work = config_.max_step_work,
                         .host_slots = host_slots,
                         .kernels = &kernels_},
                        std::move(slots)};
  }
  // Constants are folded on the host.
  reference().device().OnShortage([this](int64_t bytes) { plans_->DropFolded(bytes); });
}

Engine::~Engine() { reference().device().OnShortage(nullptr); }

int64_t Engine::queue_length() const {
  int64_t length = 0;
  for (const auto& [backend, state] : states_) length += state.slots->queue_length();
  return length;
}

std::vector<Device*> Engine::devices() const {
  std::vector<Device*> devices;
  for (const std::unique_ptr<Backend>& backend : config_.backends) {
    if (std::ranges::count(devices, &backend->device()) == 0) devices.push_back(&backend->device());
  }
  return devices;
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

absl::StatusOr<CompiledPlan> Engine::Begin(const Network& network, size_t input_count,
                                           const RunOptions& options) const {
  if (input_count != network.spec().inputs.size()) {
    return Error(Reason::kInvalidRequest, "the network has {} inputs, got {}",
                 network.spec().inputs.size(), input_count);
  }
  CompiledPlan compiled{.precision = options.precision, .was_cached = true};
  ASSIGN_OR_RETURN(compiled.backend, FindBackend(options.backend));
  if (options.precision == Precision::kTf32 && compiled.backend->device().is_host()) {
    compiled.precision = Precision::kStrict;
  }
  return compiled;
}

absl::StatusOr<CompiledPlan> Engine::GetPlan(const Network& network,
                                             std::span<const TensorType> inputs,
                                             const RunOptions& options,
                                             const RequestContext& request_context) {
  ASSIGN_OR_RETURN(CompiledPlan compiled, Begin(network, inputs.size(), options));
  const Instrument none;
  Runner runner(*this, network, {request_context}, none, std::move(compiled));
  ASSIGN_OR_RETURN(std::shared_ptr<const Stage> stage, runner.FirstStage(inputs, options));
  if (!stage->is_last()) {
    const Call& call = network.schedule().calls[stage->boundary.position];
    return network.BlameCall(
        Error(Reason::kInvalidRequest,
              "its {} on data, so only a profile, which runs the network, can show the plan",
              call.kind == Call::Kind::kOp ? "shapes depend" : "control flow depends"),
        call);
  }
  compiled = runner.compiled();
  compiled.plan = std::move(stage);
  return compiled;
}

absl::StatusOr<RunResult> Engine::Run(const Network& network, std::vector<Tensor> inputs,
                                      const RunOptions& options, RunControl control,
                                      const Instrument& instrument) {
  ASSIGN_OR_RETURN(CompiledPlan compiled, Begin(network, inputs.size(), options));
  return Runner(*this, network, std::move(control), instrument, std::move(compiled))
      .Run(std::move(inputs), options);
}

absl::StatusOr<std::shared_ptr<Engine::EagerOp>> Engine::EagerOpOf(
    const std::string& op, const Attrs& attrs, std::span<const TensorType> inputs,
    size_t output_count) {
  RETURN_IF_ERROR(CheckNameLength(op));
  RETURN_IF_ERROR(CheckNameCount(inputs.size()));
  if (const absl::Status status = CheckAttributeSizes(attrs); !status.ok()) {
    return WithContext(status, op);
  }
  std::string key = fmt::format("{:?}{}", op, fmt::join(inputs, ""));
  for (const auto& [name, attr] : attrs) key += fmt::format("{:?}{}", name, format_as(attr));
  LruCache<EagerOp>& cache = key.size() < kLargeEagerKey ? eager_ops_ : large_eager_ops_;
  if (output_count > 0) {
    // A caller that has learnt the op's own number of outputs names it, and needs no other plan.
    std::shared_ptr<EagerOp> usual = cache.Find(key);
    if (usual != nullptr && usual->output_count == output_count) return usual;
    key += fmt::format("#{}", output_count);
  }
  const auto create = [&]() -> absl::StatusOr<std::shared_ptr<EagerOp>> {
    auto created = std::make_shared<EagerOp>();
    ASSIGN_OR_RETURN(created->network, Network::OfOneOp(op, attrs, inputs, output_count));
    return created;
  };
  return key.size() < kHugeEagerKey ? cache.GetOrCreate(key, create) : create();
}

absl::StatusOr<RunResult> Engine::RunOp(const std::string& op, const Attrs& attrs,
                                        std::vector<Tensor> inputs, const RunOptions& options,
                                        RunControl control, size_t output_count) {
  Types types = TypesOf(inputs);
  if (options.vmap) {
    ASSIGN_OR_RETURN(Slicing slicing, Slicing::Of(*options.vmap, types));
    types = std::move(slicing.slice_types);
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<EagerOp> eager, EagerOpOf(op, attrs, types, output_count));
  ASSIGN_OR_RETURN(RunResult result,
                   Run(*eager->network, std::move(inputs), options, std::move(control)));
  eager->output_count = result.outputs.size();
  return result;
}

absl::StatusOr<Inferred> Engine::InferOp(const std::string& op, const Attrs& attrs,
                                         std::span<const TensorType> inputs, InputContents contents,
                                         const RequestContext& request_context,
                                         size_t output_count) {
  ASSIGN_OR_RETURN(const std::shared_ptr<EagerOp> eager,
                   EagerOpOf(op, attrs, inputs, output_count));
  ASSIGN_OR_RETURN(CompiledPlan compiled, Begin(*eager->network, inputs.size(), {}));
  const Instrument none;
  return Runner(*this, *eager->network, {request_context}, none, std::move(compiled))
      .Infer(contents);
}

}  // namespace opserve
