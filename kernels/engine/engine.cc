#include "kernels/engine/engine.h"

#include <algorithm>
#include <chrono>

#include "kernels/compiler/network_limits.h"
#include "kernels/compiler/passes/vmap.h"
#include "kernels/engine/plan_cache.h"
#include "kernels/runtime/run_clock.h"
#include "kernels/runtime/slot_pool.h"

namespace opserve {
namespace {

// An eager call with a large key is cached among a few, and one with a huge key not at all.
constexpr size_t kLargeEagerKey = 1 << 10, kHugeEagerKey = 1 << 17;

Types TypesOf(const std::vector<Tensor>& tensors) {
  Types types(tensors.size());
  std::ranges::transform(tensors, types.begin(), &Tensor::type);
  return types;
}

std::string PlanKey(const CompiledPlan& compiled, std::span<const TensorType> inputs,
                    const Progress& progress, const RunOptions& options) {
  std::string key =
      fmt::format("{} {} {} {} {}", fmt::ptr(compiled.backend), NameOf(compiled.precision),
                  options.forbid_fallback, options.exact, fmt::join(inputs, ""));
  if (const std::optional<Vmap>& vmap = options.vmap) {
    const auto text = [](std::optional<int64_t> n) { return n ? fmt::format("{},", *n) : "-,"; };
    for (const std::optional<int64_t> axis : vmap->in_axes) key += text(axis);
    key += fmt::format("{}{}", vmap->out_axes, text(vmap->axis_size));
  }
  for (const Tensor& answer : progress.answers) {
    key += '|';
    key.append(reinterpret_cast<const char*>(answer.data()), answer.type().byte_size());
  }
  return key;
}

// Calls `work`, which checks `request_context`, with what is left of `limit` after `spent_ms`. The
// time for which it is suspended does not count.
template <typename Work>
auto Within(std::chrono::milliseconds limit, double spent_ms, RequestContext& request_context,
            const Work& work) -> decltype(work()) {
  const std::chrono::milliseconds spent(static_cast<int64_t>(spent_ms));
  const auto overdue = RunClock::Now() + limit - spent;
  std::function<bool()> is_cancelled = std::move(request_context.is_cancelled);
  bool is_overdue = false;
  const auto must_stop = [&] {
    is_overdue = RunClock::Now() >= overdue;
    return is_overdue || (is_cancelled && is_cancelled());
  };
  request_context.is_cancelled = std::ref(must_stop);
  auto result = work();
  request_context.is_cancelled = std::move(is_cancelled);
  if (!is_overdue || !HasReason(result.status(), Reason::kCancelled)) return result;
  return Error(Reason::kLimitExceeded,
               "the work was stopped at the limit of {:g} s (--run-timeout)",
               std::chrono::duration<double>(limit).count());
}

// Whether it needs a block that its device could not give even when empty.
bool CanNeverFit(const Plan& plan) {
  const auto is_too_large = [](const auto& block) {
    return block.bytes > block.device->limit_bytes();
  };
  return std::ranges::any_of(plan.arenas, is_too_large) ||
         std::ranges::any_of(plan.storages, [&](const Storage& storage) {
           return storage.kind == Storage::Kind::kOutput && is_too_large(storage);
         });
}

}  // namespace

std::vector<const Plan*> CompiledPlan::Stages() const {
  std::vector<const Plan*> stages(earlier_stages.size() + 1, plan.get());
  std::ranges::transform(earlier_stages, stages.begin(), &std::shared_ptr<const Plan>::get);
  return stages;
}

Engine::Engine(EngineConfig config)
    : config_(std::move(config)), plans_(std::make_shared<PlanCache>(config_.plan_cache_bytes)) {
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
                         .host_slots = host_slots},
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

absl::Status Engine::Advance(CompiledPlan& compiled, const Network& network,
                             std::span<const TensorType> inputs, const Progress& progress,
                             const RunOptions& options, const RequestContext& request_context) {
  const auto compile = [&] {
    compiled.was_cached = false;
    const Target& target = states_.at(compiled.backend).target;
    RequestContext limited = request_context;
    return Within(config_.run_timeout, 0, limited, [&] {
      return Compile(network, inputs, progress, options, target, counters_, limited);
    });
  };
  const std::string key = PlanKey(compiled, inputs, progress, options);
  const bool is_later_stage = !progress.answers.empty() && !network.is_one_op();
  ASSIGN_OR_RETURN(compiled.plan,
                   plans_->GetOrCompile({&network, is_later_stage, key}, request_context, compile));
  return absl::OkStatus();
}

absl::StatusOr<CompiledPlan> Engine::GetPlan(const Network& network,
                                             std::span<const TensorType> inputs,
                                             const RunOptions& options,
                                             const RequestContext& request_context) {
  ASSIGN_OR_RETURN(CompiledPlan compiled, Begin(network, inputs.size(), options));
  RETURN_IF_ERROR(Advance(compiled, network, inputs, {}, options, request_context));
  if (!compiled.plan->question) return compiled;
  return network.Blame(Error(Reason::kInvalidRequest,
                             "its shapes depend on data, so only a profile, which runs the "
                             "network, can show the plan"),
                       {compiled.plan->question->consumer});
}

absl::Status Engine::RunStage(std::vector<Tensor>& inputs, RunControl& control,
                              const Instrument& instrument, RunResult& result) {
  const Backend& backend = *result.compiled.backend;
  // Before taking a slot, so that these copies overlap the work of other requests.
  for (Tensor& input : inputs) {
    ASSIGN_OR_RETURN(input, input.To(backend.device()));
  }
  std::optional<Plan> instrumented;
  if (instrument) {
    ASSIGN_OR_RETURN(instrumented, instrument(*result.compiled.plan));
  }
  const Plan& plan = instrumented ? *instrumented : *result.compiled.plan;
  // It fails before its first step, so it need not wait for a slot to learn that.
  if (CanNeverFit(plan)) return ExecutionSlot(counters_).Run(plan, inputs, control).status();
  if (control.admit && !plan.question) RETURN_IF_ERROR(control.admit(*result.compiled.plan));
  SlotPool& slots = *states_.at(instrument ? &reference() : &backend).slots;
  ASSIGN_OR_RETURN(SlotPool::Loan slot,
                   slots.Borrow(control.request_context, [&] { return RunCost::Of(plan); }));
  ++counters_.runs;
  const auto run = [&]() -> absl::Status {
    const auto start = RunClock::Now();
    ASSIGN_OR_RETURN(result.outputs,
                     Within(config_.run_timeout, result.compute_ms, control.request_context,
                            [&] { return slot->Run(plan, inputs, control); }));
    result.compute_ms += RunClock::MillisecondsSince(start);
    return absl::OkStatus();
  };
  absl::Status status = run();
  if (!slot->is_extra() || !HasReason(status, Reason::kOutOfMemory)) return status;
  // Suspended runs may hold what it lacks, such as room for packed weights, so it waits for them.
  slot.reset();
  ASSIGN_OR_RETURN(slot, slots.Borrow(control.request_context));
  return run();
}

absl::StatusOr<RunResult> Engine::Run(const Network& network, std::vector<Tensor> inputs,
                                      const RunOptions& options, RunControl control,
                                      const Instrument& instrument) {
  const Types types = TypesOf(inputs);
  control.blame = std::bind_front(&Network::Blame, &network);
  RunResult result;
  ASSIGN_OR_RETURN(result.compiled, Begin(network, inputs.size(), options));
  for (Progress progress; progress.answers.size() < kMaxStages;) {
    RETURN_IF_ERROR(
        Advance(result.compiled, network, types, progress, options, control.request_context));
    const std::optional<ShapeRequest>& question = result.compiled.plan->question;
    if (question && question->input) {
      result.outputs = {inputs[*question->input]};
    } else {
      RETURN_IF_ERROR(RunStage(inputs, control, instrument, result));
    }
    if (!question) return result;

    RETURN_IF_ERROR(control.request_context.Check());
    ASSIGN_OR_RETURN(Tensor answer, result.outputs[0].To(UnmeteredHost()));
    progress.answers.push_back(std::move(answer));
    std::ranges::copy(question->carried, std::back_inserter(progress.carried));
    inputs.insert(inputs.end(), result.outputs.begin() + 1, result.outputs.end());
    result.compiled.earlier_stages.push_back(result.compiled.plan);
  }
  return Error(Reason::kLimitExceeded,
               "shapes depend on data so often that the run passes the fixed limit of {} stages",
               kMaxStages);
}

absl::StatusOr<RunResult> Engine::RunOp(const std::string& op, const Attrs& attrs,
                                        std::vector<Tensor> inputs, const RunOptions& options,
                                        RunControl control, size_t output_count) {
  RETURN_IF_ERROR(CheckNameLength(op));
  RETURN_IF_ERROR(CheckNameCount(inputs.size()));
  if (const absl::Status status = CheckAttributeSizes(attrs); !status.ok()) {
    return WithContext(status, op);
  }
  Types types = TypesOf(inputs);
  if (options.vmap) {
    ASSIGN_OR_RETURN(Slicing slicing, Slicing::Of(*options.vmap, types));
    types = std::move(slicing.slice_types);
  }
  std::string key = fmt::format("{:?}{}{}", op, output_count, fmt::join(types, ""));
  for (const auto& [name, attr] : attrs) key += fmt::format("{:?}{}", name, format_as(attr));
  const auto create = [&] { return Network::OfOneOp(op, attrs, types, output_count); };
  LruCache<const Network>& cache = key.size() < kLargeEagerKey ? eager_ops_ : large_eager_ops_;
  ASSIGN_OR_RETURN(const std::shared_ptr<const Network> network,
                   key.size() < kHugeEagerKey ? cache.GetOrCreate(key, create) : create());
  return Run(*network, std::move(inputs), options, std::move(control));
}

}  // namespace opserve
