#include "server/models/repository/model.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>

#include "kernels/compiler/run_keys.h"
#include "kernels/runtime/run_clock.h"

namespace opserve::serving {
namespace {

using inference::ModelConfig;

// Capped, so that a time after it cannot overflow.
Clock::duration Microseconds(uint64_t count) {
  constexpr std::chrono::microseconds kLongest = std::chrono::years(1);
  return std::chrono::microseconds(std::min<uint64_t>(count, kLongest.count()));
}

bool Batches(const ModelConfig& config) {
  return config.has_dynamic_batching() && config.max_batch_size() > 1;
}

BatchPolicy PolicyOf(const ModelConfig& config) {
  const inference::ModelDynamicBatching& batching = config.dynamic_batching();
  return {config.max_batch_size(),
          {batching.preferred_batch_size().begin(), batching.preferred_batch_size().end()},
          Microseconds(batching.max_queue_delay_microseconds())};
}

// Instances share the weights here, so their number is just how many batches may run at once.
int64_t ConcurrencyOf(const ModelConfig& config, const Backend& backend) {
  int64_t instances = 0;
  for (const inference::ModelInstanceGroup& group : config.instance_group()) {
    if (!group.passive()) instances += group.count();
  }
  return std::clamp<int64_t>(instances, 1, backend.slot_count());
}

void ApplyQueuePolicy(const inference::ModelDynamicBatching& batching, Urgency urgency, Job& job) {
  const bool is_a_level = urgency.priority >= 1 && urgency.priority <= batching.priority_levels();
  const uint64_t default_level = batching.default_priority_level() > 0
                                     ? batching.default_priority_level()
                                     : batching.priority_levels();
  job.waiting.level = is_a_level ? urgency.priority : default_level;

  const auto own = batching.priority_queue_policy().find(job.waiting.level);
  const inference::ModelQueuePolicy& policy =
      own != batching.priority_queue_policy().end() ? own->second : batching.default_queue_policy();
  if (policy.max_queue_size() > 0) job.max_queue_at_level = policy.max_queue_size();

  uint64_t timeout = policy.default_timeout_microseconds();
  if (policy.allow_timeout_override() && urgency.timeout_microseconds > 0) {
    timeout = std::min(urgency.timeout_microseconds, timeout > 0 ? timeout : UINT64_MAX);
  }
  if (timeout == 0) return;
  const bool delays = policy.timeout_action() == inference::ModelQueuePolicy::DELAY;
  (delays ? job.waiting.demotion : job.timeout) = job.waiting.arrival + Microseconds(timeout);
}

// Those of the first input that has any: a scalar has none.
int64_t RowsAmong(const auto& types) {
  for (const TensorType& type : types) {
    if (type.rank() > 0) return type.dim(0);
  }
  return 1;
}

TensorType Stacked(TensorType type, int64_t count) {
  type.shape.insert(type.shape.begin(), count);
  return type;
}

// The last job fills the slices that are left over, since only real inputs are sure to be valid.
absl::StatusOr<std::vector<Tensor>> Stack(std::span<const Job* const> jobs, int64_t count,
                                          Device& device) {
  std::vector<Tensor> stacks;
  for (const Tensor& first : jobs.front()->inputs) {
    ASSIGN_OR_RETURN(Tensor stack, Tensor::Allocate(Stacked(first.type(), count), device));
    std::vector<std::span<const std::byte>> slices;
    for (int64_t slice = 0; slice < count; ++slice) {
      const Job& job = *jobs[std::min(slice, std::ssize(jobs) - 1)];
      slices.emplace_back(job.inputs[stacks.size()].data(), first.type().byte_size());
    }
    RETURN_IF_ERROR(device.UploadParts(slices, stack.data()));
    stacks.push_back(std::move(stack));
  }
  return stacks;
}

OutputPart SliceOf(const Tensor& stack, int64_t index) {
  TensorType type{stack.dtype(), {stack.shape().begin() + 1, stack.shape().end()}};
  const int64_t byte_offset = index * type.byte_size();
  return {std::move(type), stack, byte_offset};
}

}  // namespace

Model::Model(Parts parts, const Runtime& runtime)
    : parts_(std::move(parts)),
      runtime_(runtime),
      footprint_(*network(), {&runtime.host, &parts_.backend->device()},
                 ConcurrencyOf(config(), *parts_.backend)),
      merges_requests_(Batches(config())),
      scheduler_(PolicyOf(config()), ConcurrencyOf(config(), *parts_.backend), runtime.max_queue,
                 runtime.engine.config().queue_timeout, std::bind_front(&Model::Execute, this)) {}

int64_t Model::RowsOf(std::span<const Tensor> inputs) const {
  return signature().has_batch_axis ? RowsAmong(inputs | std::views::transform(&Tensor::type)) : 1;
}

absl::StatusOr<Outcome> Model::Run(std::vector<Tensor> inputs, Urgency urgency,
                                   std::optional<uint64_t> seed,
                                   const RequestContext& request_context) {
  Job job{.waiting = {.rows = RowsOf(inputs), .arrival = Clock::now()}};
  // In a batch, its draws would depend on its place.
  if (seed && MayDraw(network()->schedule())) job.seed = seed;
  if (merges_requests_ && job.waiting.rows > 0 && !job.seed) {
    for (const Tensor& input : inputs) job.waiting.kind += format_as(input.type());
  }
  job.inputs = std::move(inputs);
  ApplyQueuePolicy(config().dynamic_batching(), urgency, job);
  return scheduler_.Run(std::move(job), request_context);
}

absl::Status Model::RunDirectly(std::vector<Tensor> inputs,
                                const RequestContext& request_context) const {
  const Network& chosen = NetworkFor(inputs.size());
  ASSIGN_OR_RETURN(const RunResult result, runtime_.engine.Run(chosen, std::move(inputs),
                                                               OptionsFor(1), {request_context}));
  footprint_.Remeasure(result.compiled);
  return absl::OkStatus();
}

absl::Status Model::Compile(Types inputs, int64_t count,
                            const RequestContext& request_context) const {
  if (count > 1) {
    count = RunSizeFor(count, RowsAmong(inputs));
    for (TensorType& input : inputs) input = Stacked(input, count);
  }
  ASSIGN_OR_RETURN(const CompiledPlan compiled,
                   runtime_.engine.GetPlan(*network(), inputs, OptionsFor(count), request_context));
  footprint_.Remeasure(compiled);
  return absl::OkStatus();
}

const Network& Model::NetworkFor(size_t input_count) const {
  return input_count > network()->spec().inputs.size() ? *parts_.overridable : *network();
}

RunOptions Model::OptionsFor(int64_t count) const {
  RunOptions options = parts_.options;
  options.backend = parts_.backend->name();
  if (count > 1) {
    options.vmap =
        Vmap{.in_axes = std::vector(network()->spec().inputs.size(), std::optional<int64_t>(0)),
             .out_axes = std::vector<int64_t>(network()->outputs().size(), 0)};
  }
  return options;
}

int64_t Model::RunSizeFor(int64_t count, int64_t rows) const {
  if (count == 1) return 1;
  return std::min(PaddedCount(count), config().max_batch_size() / rows);
}

absl::StatusOr<std::vector<Outcome>> Model::Execute(std::span<const Job* const> jobs,
                                                    const RequestContext& request_context) {
  const Clock::time_point start = Clock::now();
  const int64_t count = std::ssize(jobs), rows = jobs.front()->waiting.rows;
  std::vector<Tensor> inputs = jobs.front()->inputs;
  if (count > 1) {
    ASSIGN_OR_RETURN(inputs, Stack(jobs, RunSizeFor(count, rows), parts_.backend->device()));
  }
  const Clock::time_point stacked = Clock::now();
  const auto run_start = RunClock::Now();
  int64_t input_bytes = 0;
  for (const Tensor& input : inputs) input_bytes += input.type().byte_size();
  const Network& chosen = NetworkFor(inputs.size());
  RunOptions options = OptionsFor(count);
  options.seed = jobs.front()->seed;
  bool has_packed_weights = false;
  const absl::StatusOr<RunResult> result =
      runtime_.engine.Run(chosen, std::move(inputs), options,
                          {.request_context = request_context,
                           .may_run_slices_apart = false,
                           .has_packed_weights = &has_packed_weights});
  if (HasReason(result.status(), Reason::kInvalidVmap) && merges_requests_.exchange(false)) {
    spdlog::info("the requests of model {:?} run one by one, since its shapes depend on data",
                 name());
  }
  RETURN_IF_ERROR(result.status());
  if (has_packed_weights || !result->compiled.was_cached) footprint_.Remeasure(result->compiled);
  for (const Stage* stage : result->compiled.Stages()) footprint_.NoteRun(*stage, input_bytes);

  const Outcome times{.compute_input = stacked - start,
                      .compute_infer = RunClock::Now() - run_start};
  statistics()->AddExecution(count * rows, times.compute_input, times.compute_infer,
                             std::ranges::any_of(result->compiled.Stages(), &Plan::has_fallbacks));
  std::vector<Outcome> outcomes(count, times);
  for (const Tensor& output : result->outputs) {
    for (int64_t i = 0; i < count; ++i) {
      outcomes[i].outputs.push_back(count > 1 ? SliceOf(output, i)
                                              : OutputPart{output.type(), output});
    }
  }
  return outcomes;
}

}  // namespace opserve::serving
