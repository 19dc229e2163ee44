#include "kernels/engine/run.h"

#include <algorithm>
#include <chrono>

#include "kernels/compiler/run_keys.h"
#include "kernels/engine/plan_cache.h"
#include "kernels/engine/slices.h"
#include "kernels/engine/stage_cursor.h"
#include "kernels/ir/key.h"
#include "kernels/runtime/run_clock.h"
#include "kernels/runtime/slot_pool.h"

namespace opserve {
namespace {

absl::Status RunTimedOut(std::chrono::milliseconds limit) {
  return Error(Reason::kLimitExceeded,
               "the work was stopped at the limit of {:g} s (--run-timeout)",
               std::chrono::duration<double>(limit).count());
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
  return RunTimedOut(limit);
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

// Of a plan with no steps, which only passes on its inputs and constants.
absl::StatusOr<std::vector<Tensor>> OutputsOfIdle(const Plan& plan,
                                                  std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs;
  for (const Operand& output : plan.outputs) {
    const Storage& storage = plan.storages[output.storage];
    const Tensor held(output.layout,
                      storage.constant ? storage.constant : inputs[output.storage].buffer());
    ASSIGN_OR_RETURN(Tensor contents, held.WithContents());
    outputs.push_back(std::move(contents));
  }
  return outputs;
}

}  // namespace

Types TypesOf(std::span<const Tensor> tensors) {
  Types types(tensors.size());
  std::ranges::transform(tensors, types.begin(), &Tensor::type);
  return types;
}

Engine::Runner::Runner(Engine& engine, const Network& network, RunControl control,
                       const Instrument& instrument, CompiledPlan compiled)
    : engine_(engine),
      network_(network),
      control_(std::move(control)),
      instrument_(instrument),
      result_{.compiled = std::move(compiled)},
      step_times_(control_.step_times) {
  control_.blame = [&network](const absl::Status& status, const Origins& origins) {
    return network.Blame(status, origins);
  };
  if (step_times_ != nullptr) control_.step_times = &stage_times_;
}

std::string Engine::Runner::KeyOf(const RunOptions& options) const {
  std::string key;
  KeyWriter writer(key);
  writer.Write(reinterpret_cast<uintptr_t>(compiled().backend), compiled().precision,
               options.forbid_fallback, options.exact, options.vmap.has_value());
  if (const auto& vmap = options.vmap) writer.Write(vmap->in_axes, vmap->out_axes, vmap->axis_size);
  return key;
}

std::string Engine::Runner::FirstKeyOf(std::span<const TensorType> inputs,
                                       const RunOptions& options) const {
  std::string key = KeyOf(options);
  KeyWriter(key).Write(/*is_first=*/true, inputs);
  return key;
}

void Engine::Runner::CompileAhead(std::span<const TensorType> inputs, const RunOptions& options,
                                  Tensors conditions) {
  // A smaller network compiles in about the time that it takes to wake a thread and share a core.
  constexpr size_t kMinCalls = 256;
  if (network_.schedule().calls.size() < kMinCalls) return;
  std::optional<Types> next = engine_.plans_->TrendOf(network_).Extend(KeyOf(options), inputs);
  if (!next || engine_.plans_->Contains({&network_, FirstKeyOf(*next, options)})) return;
  engine_.lookahead_->Submit(
      [&engine = engine_, weak = network_.weak_from_this(), types = *std::move(next), options,
       conditions = std::move(conditions),
       compiled = CompiledPlan{.backend = compiled().backend, .precision = compiled().precision},
       client = control_.request_context.client](const std::stop_token& stop) {
        const std::shared_ptr<const Network> network = weak.lock();
        if (network == nullptr) return;
        const auto is_unwanted = [&] { return stop.stop_requested() || network.use_count() == 1; };
        const Instrument none;
        Runner runner(engine, *network, {{.is_cancelled = is_unwanted, .client = client}}, none,
                      compiled);
        // If these sizes do come and are wrong, that call reports it.
        runner.CompileThrough(types, options, conditions).IgnoreError();
      });
}

bool Engine::Runner::EndsAtBranch(const Stage& stage) const {
  return !stage.is_last() &&
         network_.schedule().calls[stage.boundary.position].kind == Call::Kind::kBranch;
}

absl::Status Engine::Runner::CompileThrough(std::span<const TensorType> inputs,
                                            const RunOptions& options, const Tensors& conditions) {
  ASSIGN_OR_RETURN(std::shared_ptr<const Stage> stage, FirstStage(inputs, options));
  ASSIGN_OR_RETURN(Frame start, StartingFrame(inputs, options));
  const auto get_stage = [&](const Frame& frame) { return LaterStage(frame, options); };
  StageCursor cursor(network_, std::move(start), engine_.reference().device(), iterations_,
                     get_stage);
  for (const Tensor& condition : conditions) {
    if (!EndsAtBranch(*stage)) break;
    // Of the others, the next plan depends only on the types.
    Tensors outputs;
    for (const Operand& output : stage->outputs) {
      outputs.emplace_back(output.layout, outputs.empty() ? condition.buffer() : nullptr);
    }
    RETURN_IF_ERROR(cursor.Advance(*stage, {}, std::move(outputs)));
    ASSIGN_OR_RETURN(stage, get_stage(cursor.frame()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Stage> Engine::Runner::CompileStage(const Frame& frame, const RunOptions& options) {
  result_.compiled.was_cached = false;
  const Target& target = engine_.states_.at(compiled().backend).target;
  RequestContext limited = control_.request_context;
  const auto start = RunClock::Now();
  absl::StatusOr<Stage> stage = Within(engine_.config_.run_timeout, 0, limited, [&] {
    return Compile(network_, frame, options, target, engine_.counters_, limited);
  });
  result_.compile_ms += RunClock::MillisecondsSince(start);
  return stage;
}

absl::StatusOr<Inferred> Engine::Runner::Infer(InputContents contents) {
  const Target& target = engine_.states_.at(compiled().backend).target;
  return Within(engine_.config_.run_timeout, 0, control_.request_context,
                [&] { return InferOutputs(network_, contents, target, control_.request_context); });
}

absl::StatusOr<std::shared_ptr<const Stage>> Engine::Runner::FirstStage(
    std::span<const TensorType> inputs, const RunOptions& options) {
  const std::string key = FirstKeyOf(inputs, options);
  return engine_.plans_->GetOrCompile(
      {&network_, key}, control_.request_context, [&]() -> absl::StatusOr<Stage> {
        ASSIGN_OR_RETURN(const Frame frame, StartingFrame(inputs, options));
        return CompileStage(frame, options);
      });
}

absl::StatusOr<std::shared_ptr<const Stage>> Engine::Runner::LaterStage(const Frame& frame,
                                                                        const RunOptions& options) {
  const auto key_for = [&](std::span<const int> reads) {
    std::string key = KeyOf(options);
    KeyWriter writer(key);
    writer.Write(/*is_first=*/false);
    frame.WriteKey(reads, writer);
    return key;
  };
  return engine_.plans_->GetOrCompileLater(network_, frame.position, key_for,
                                           [&] { return CompileStage(frame, options); });
}

absl::StatusOr<RunResult> Engine::Runner::Run(Tensors inputs, const RunOptions& options) && {
  const Schedule& schedule = network_.schedule();
  if (options.vmap && (schedule.has_branches || schedule.has_loops)) {
    ASSIGN_OR_RETURN(result_.outputs, RunSlices(std::move(inputs), options));
  } else {
    ASSIGN_OR_RETURN(result_.outputs, RunStages(std::move(inputs), options));
  }
  if (step_times_ != nullptr) {
    for (const Stage* stage : compiled().Stages()) {
      std::ranges::copy(times_[stage], std::back_inserter(*step_times_));
    }
  }
  return std::move(result_);
}

// Slices that take the same branches run together. Otherwise each has a run of its own.
absl::StatusOr<Engine::Runner::Tensors> Engine::Runner::RunSlices(Tensors inputs,
                                                                  const RunOptions& options) {
  if (!network_.schedule().has_loops) {
    absl::StatusOr<Tensors> outputs = RunStages(inputs, options);
    if (!HasReason(outputs.status(), Reason::kInvalidVmap)) return outputs;
  }
  if (!control_.may_run_slices_apart) {
    return Error(Reason::kInvalidVmap, "vmap: control flow may differ from slice to slice");
  }
  RunOptions for_one = options;
  for_one.vmap.reset();
  control_.admit = nullptr;  // A slice's plan says nothing of the whole's outputs.
  const auto run_slice = [&](Tensors slices) {
    absl::StatusOr<Tensors> outputs = RunStages(std::move(slices), for_one);
    keys_.NextSlice();
    return outputs;
  };
  return RunSliceBySlice(*options.vmap, std::move(inputs), engine_.reference().device(), run_slice);
}

absl::StatusOr<Engine::Runner::Tensors> Engine::Runner::RunStages(Tensors inputs,
                                                                  const RunOptions& options) {
  const Types types = TypesOf(inputs);
  ASSIGN_OR_RETURN(std::shared_ptr<const Stage> stage, FirstStage(types, options));
  bool is_choosing = EndsAtBranch(*stage);
  Tensors conditions;
  if (!is_choosing) CompileAhead(types, options, {});
  if (stage->is_last() && !Draws(*stage)) return RunStage(stage, inputs);

  ASSIGN_OR_RETURN(Frame start, StartingFrame(types, options));
  for (int i = 0; i < std::ssize(inputs); ++i) start.values.at(i).tensor = std::move(inputs[i]);
  const auto get_stage = [&](const Frame& frame) { return LaterStage(frame, options); };
  StageCursor cursor(network_, std::move(start), engine_.reference().device(), iterations_,
                     get_stage);
  for (size_t stages = 0; stages < kMaxStages; stages += !cursor.is_in_loop()) {
    if (Draws(*stage)) {
      ASSIGN_OR_RETURN(Tensor keys, keys_.Make(options.seed, cursor.frame().slice_count,
                                               cursor.IterationNumbers()));
      cursor.SetRunKeys(std::move(keys));
    }
    inputs = cursor.InputsOf(*stage);
    ASSIGN_OR_RETURN(Tensors outputs, RunStage(stage, inputs));
    if (stage->is_last()) return outputs;
    RETURN_IF_ERROR(control_.request_context.Check());
    const auto advancing = RunClock::Now();
    RETURN_IF_ERROR(cursor.Advance(*stage, std::move(inputs), std::move(outputs)));
    result_.compute_ms += RunClock::MillisecondsSince(advancing);
    const auto paused = RunClock::Now();
    ASSIGN_OR_RETURN(stage, get_stage(cursor.frame()));
    if (is_choosing) {
      conditions.push_back(cursor.frame().answers.back());
      is_choosing = EndsAtBranch(*stage);
      if (!is_choosing) CompileAhead(types, options, conditions);
    }
    between_stages_ms_ += RunClock::MillisecondsSince(paused);
    const std::chrono::duration<double, std::milli> spent(result_.compute_ms + between_stages_ms_);
    if (spent >= engine_.config_.run_timeout) return RunTimedOut(engine_.config_.run_timeout);
  }
  return Error(Reason::kLimitExceeded,
               "shapes depend on data so often that the run passes the fixed limit of {} stages",
               kMaxStages);
}

absl::StatusOr<Engine::Runner::Tensors> Engine::Runner::RunStage(
    const std::shared_ptr<const Stage>& stage, Tensors& inputs) {
  stage_times_.clear();
  // Each iteration of a loop queues, even if it has no work, so that other clients get their turns.
  const bool is_idle =
      !stage->is_last() && stage->steps.empty() && stage->derivations.empty() &&
      network_.schedule().calls[stage->boundary.position].kind != Call::Kind::kLoopEnd;
  absl::StatusOr<Tensors> outputs =
      is_idle ? OutputsOfIdle(*stage, inputs) : Execute(*stage, inputs);
  if (outputs.ok()) Record(stage);
  return outputs;
}

absl::StatusOr<Engine::Runner::Tensors> Engine::Runner::Execute(const Stage& stage,
                                                                Tensors& inputs) {
  const Backend& backend = *compiled().backend;
  // Before taking a slot, so that these copies overlap the work of other requests.
  for (Tensor& input : inputs) {
    ASSIGN_OR_RETURN(input, input.To(backend.device()));
  }
  std::optional<Plan> instrumented;
  if (instrument_) {
    ASSIGN_OR_RETURN(instrumented, instrument_(stage));
  }
  const Plan& plan = instrumented ? *instrumented : static_cast<const Plan&>(stage);
  // It fails before its first step, so it need not wait for a slot to learn that.
  if (CanNeverFit(plan)) return ExecutionSlot(engine_.counters_).Run(plan, inputs, control_);
  if (control_.admit && stage.is_last()) RETURN_IF_ERROR(control_.admit(stage));
  SlotPool& slots = *engine_.states_.at(instrument_ ? &engine_.reference() : &backend).slots;
  ASSIGN_OR_RETURN(SlotPool::Loan slot,
                   slots.Borrow(control_.request_context, [&] { return RunCost::Of(plan); }));
  ++engine_.counters_.runs;
  const auto run = [&] {
    const auto start = RunClock::Now();
    absl::StatusOr<Tensors> outputs =
        Within(engine_.config_.run_timeout, result_.compute_ms, control_.request_context,
               [&] { return slot->Run(plan, inputs, control_); });
    if (outputs.ok()) result_.compute_ms += RunClock::MillisecondsSince(start);
    return outputs;
  };
  absl::StatusOr<Tensors> outputs = run();
  if (!slot->is_extra() || !HasReason(outputs.status(), Reason::kOutOfMemory)) return outputs;
  // Suspended runs may hold what it lacks, such as room for packed weights, so it waits for them.
  slot.reset();
  stage_times_.clear();
  ASSIGN_OR_RETURN(slot, slots.Borrow(control_.request_context));
  return run();
}

void Engine::Runner::Record(const std::shared_ptr<const Stage>& stage) {
  CompiledPlan& compiled = result_.compiled;
  if (stage->is_last() && compiled.plan == nullptr) compiled.plan = stage;
  if (stage == compiled.plan && step_times_ == nullptr) return;
  if (stage != compiled.plan && !times_.contains(stage.get())) {
    if (compiled.earlier_stages.size() >= kMaxStages) return;
    compiled.earlier_stages.push_back(stage);
  }
  std::vector<double>& total = times_[stage.get()];
  total.resize(stage_times_.size());
  std::ranges::transform(total, stage_times_, total.begin(), std::plus());
}

}  // namespace opserve
