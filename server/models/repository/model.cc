#include "server/models/repository/model.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "kernels/compiler/run_keys.h"
#include "kernels/runtime/run_clock.h"
#include "server/models/repository/queue_settings.h"

namespace opserve::serving {
namespace {

TensorType Stacked(TensorType type, int64_t count) {
  type.shape.insert(type.shape.begin(), count);
  return type;
}

// The last job fills the slices that are left over, since only real inputs are sure to be valid.
absl::StatusOr<std::vector<Tensor>> Stack(std::span<const Job* const> jobs, int64_t count,
                                          const Mover& mover, Device& device) {
  std::vector<Tensor> stacks;
  for (const Tensor& first : jobs.front()->inputs) {
    std::vector<Tensor> slices;
    slices.reserve(count);
    for (int64_t slice = 0; slice < count; ++slice) {
      slices.push_back(jobs[std::min(slice, std::ssize(jobs) - 1)]->inputs[stacks.size()]);
    }
    ASSIGN_OR_RETURN(Tensor stack, mover.Join(slices, Stacked(first.type(), count), device));
    stacks.push_back(std::move(stack));
  }
  return stacks;
}

void Record(const Outcome& times, const tracing::Span& span) {
  span.AddChild("queue", times.start - times.queue, times.queue);
  if (times.compile > Clock::duration::zero()) span.AddChild("compile", times.start, times.compile);
  span.AddChild("compute", times.start + times.compile,
                times.compute_input + times.compute_infer - times.compile);
}

}  // namespace

Model::Model(Description description, Parts parts, const Runtime& runtime)
    : Servable(std::move(description), runtime),
      parts_(std::move(parts)),
      footprint_(*network(), {&runtime.host, &parts_.backend->device()},
                 ConcurrencyOf(config(), *parts_.backend)),
      merges_requests_(Batches(config())),
      scheduler_(PolicyOf(config()), ConcurrencyOf(config(), *parts_.backend),
                 runtime.options.max_queue, runtime.engine.config().queue_timeout,
                 std::bind_front(&Model::Execute, this)),
      sequences_(SequenceRulesOf(config(), runtime)) {}

absl::Status Model::RunDirectly(std::vector<Tensor> inputs,
                                const RequestContext& request_context) const {
  if (parts_.sequence) {
    RETURN_IF_ERROR(
        parts_.sequence->Append({uint64_t{1}, /*is_start=*/true}, {}, runtime().host, inputs));
  }
  const Job job{inputs, {.rows = RowsOf(inputs)}};
  ASSIGN_OR_RETURN(inputs, Merge(std::array{&job}, request_context));
  const Network& chosen = NetworkFor(inputs.size());
  ASSIGN_OR_RETURN(const RunResult result, runtime().engine.Run(chosen, std::move(inputs),
                                                                OptionsFor(1), {request_context}));
  footprint_.Remeasure(result.compiled);
  return absl::OkStatus();
}

absl::Status Model::Compile(Types inputs, int64_t count,
                            const RequestContext& request_context) const {
  if (count > 1) {
    count = RunSizeFor(count, 1);
    for (TensorType& input : inputs) input = Stacked(input, count);
  }
  ASSIGN_OR_RETURN(
      const CompiledPlan compiled,
      runtime().engine.GetPlan(*network(), inputs, OptionsFor(count), request_context));
  footprint_.Remeasure(compiled);
  return absl::OkStatus();
}

std::optional<std::string> Model::Identity(const Terms& terms) const {
  if (is_stateful()) return std::nullopt;
  if (!MayDraw(network()->schedule())) return std::to_string(serial());
  if (!terms.seed) return std::nullopt;
  return fmt::format("{}:{}", serial(), *terms.seed);
}

int64_t Model::queue_length() const {
  return scheduler_.queue_length() + sequences_.waiting_count();
}

absl::StatusOr<Outcome> Model::Compute(std::vector<Tensor> inputs, const Terms& terms,
                                       const RequestContext& request_context) {
  ASSIGN_OR_RETURN(
      Outcome outcome,
      parts_.sequence  ? RunInSequence(*parts_.sequence, std::move(inputs), terms, request_context)
      : parts_.buckets ? RunPadded(*parts_.buckets, std::move(inputs), terms, request_context)
                       : Queue(std::move(inputs), terms, request_context));
  Record(outcome, terms.span);
  return outcome;
}

absl::StatusOr<Outcome> Model::RunPadded(const LengthBuckets& buckets, std::vector<Tensor> inputs,
                                         const Terms& terms,
                                         const RequestContext& request_context) {
  const Mover mover = MoverFor(request_context);
  ASSIGN_OR_RETURN(const std::optional<int64_t> length, buckets.Pad(inputs, mover));
  ASSIGN_OR_RETURN(Outcome outcome, Queue(std::move(inputs), terms, request_context));
  if (length) RETURN_IF_ERROR(buckets.Cut(outcome.outputs, *length, mover));
  return outcome;
}

absl::StatusOr<Outcome> Model::RunInSequence(const SequenceInputs& sequence,
                                             std::vector<Tensor> inputs, const Terms& terms,
                                             const RequestContext& request_context) {
  if (const int64_t rows = RowsOf(inputs); rows != 1) {
    return Error(Reason::kShapeMismatch, "a sequence's request must have a batch size of 1, got {}",
                 rows);
  }
  const Clock::time_point arrival = Clock::now();
  Outcome outcome;
  RETURN_IF_ERROR(
      sequences_.Run(terms.sequence, request_context, [&](SequenceState& state) -> absl::Status {
        RETURN_IF_ERROR(sequence.Append(terms.sequence, state.tensors, runtime().host, inputs));
        ASSIGN_OR_RETURN(outcome, Queue(std::move(inputs), terms, request_context));
        if (terms.sequence.is_end) return absl::OkStatus();
        ASSIGN_OR_RETURN(auto next, sequence.NextState(outcome.outputs, MoverFor(request_context)));
        return Keep(std::move(next), request_context.client, state);
      }));
  if (terms.has_changed_state != nullptr) *terms.has_changed_state = true;
  outcome.queue = outcome.start - arrival;
  return outcome;
}

absl::Status Model::Keep(std::vector<Tensor> tensors, const std::string& client,
                         SequenceState& state) const {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    bytes += RoundUp(tensor.type().byte_size(), Device::kAlignment);
  }
  if (const auto& open_charge = runtime().options.open_charge; open_charge && !state.charge) {
    ASSIGN_OR_RETURN(state.charge, open_charge(client, parts_.backend->device()));
  }
  if (state.charge != nullptr && bytes <= state.charge->amount()) {
    state.charge->ShrinkTo(bytes);
  } else if (state.charge != nullptr) {
    const absl::Status grown = state.charge->GrowTo(bytes);
    if (!grown.ok()) return WithContext(grown, "the sequence's state");
  }
  state.tensors = std::move(tensors);
  return absl::OkStatus();
}

absl::StatusOr<Outcome> Model::Queue(std::vector<Tensor> inputs, const Terms& terms,
                                     const RequestContext& request_context) {
  Job job{.waiting = {.rows = RowsOf(inputs), .arrival = Clock::now()}};
  // In a batch, its draws would depend on its place.
  if (terms.seed && MayDraw(network()->schedule())) job.seed = terms.seed;
  const bool may_merge = merges_requests_ && job.waiting.rows > 0 && !job.seed;
  if (may_merge && parts_.ragged) {
    job.waiting.kind = parts_.ragged->KindOf(inputs, job.waiting.rows);
  } else if (may_merge) {
    for (const Tensor& input : inputs) job.waiting.kind += format_as(input.type());
  }
  job.inputs = std::move(inputs);
  ApplyQueuePolicy(config().dynamic_batching(), terms.urgency, job);
  return scheduler_.Run(std::move(job), request_context);
}

Mover Model::MoverFor(const RequestContext& request_context) const {
  return {runtime().engine, runtime().host, request_context};
}

const Network& Model::NetworkFor(size_t input_count) const {
  return input_count > network()->spec().inputs.size() ? *parts_.overridable : *network();
}

RunOptions Model::OptionsFor(int64_t count) const {
  RunOptions options = parts_.options;
  options.backend = parts_.backend->name();
  if (count > 1 && !parts_.ragged) {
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

absl::StatusOr<std::vector<Tensor>> Model::Merge(Jobs jobs,
                                                 const RequestContext& request_context) const {
  const Mover mover = MoverFor(request_context);
  Device& device = parts_.backend->device();
  std::vector<Tensor> inputs = jobs.front()->inputs;
  if (parts_.ragged) {
    ASSIGN_OR_RETURN(inputs, parts_.ragged->Join(jobs, mover, device, runtime().host));
  } else if (jobs.size() > 1) {
    const int64_t count = RunSizeFor(std::ssize(jobs), jobs.front()->waiting.rows);
    ASSIGN_OR_RETURN(inputs, Stack(jobs, count, mover, device));
  }
  if (parts_.input_places.empty()) return inputs;
  std::vector<Tensor> arranged;
  arranged.reserve(inputs.size());
  for (const size_t place : parts_.input_places) arranged.push_back(std::move(inputs[place]));
  return arranged;
}

absl::StatusOr<std::vector<OutputPart>> Model::Split(size_t index, const Tensor& output,
                                                     Jobs jobs) const {
  if (parts_.ragged) return parts_.ragged->Split(index, output, jobs);
  TensorType type = output.type();
  if (jobs.size() > 1) type.shape.erase(type.shape.begin());
  std::vector<OutputPart> parts;
  parts.reserve(jobs.size());
  for (int64_t i = 0; i < std::ssize(jobs); ++i)
    parts.push_back({type, output, i * type.byte_size()});
  return parts;
}

absl::StatusOr<std::vector<Outcome>> Model::Execute(Jobs jobs,
                                                    const RequestContext& request_context) {
  const Clock::time_point start = Clock::now();
  const int64_t count = std::ssize(jobs), rows = jobs.front()->waiting.rows;
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, Merge(jobs, request_context));
  const Clock::time_point merged = Clock::now();
  const auto run_start = RunClock::Now();
  int64_t input_bytes = 0;
  for (const Tensor& input : inputs) input_bytes += input.type().byte_size();
  const Network& chosen = NetworkFor(inputs.size());
  RunOptions options = OptionsFor(count);
  options.seed = jobs.front()->seed;
  bool has_packed_weights = false;
  const absl::StatusOr<RunResult> result =
      runtime().engine.Run(chosen, std::move(inputs), options,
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

  const Outcome times{.compute_input = merged - start,
                      .compute_infer = RunClock::Now() - run_start,
                      .compile = std::chrono::duration_cast<Clock::duration>(
                          std::chrono::duration<double, std::milli>(result->compile_ms))};
  std::vector<Outcome> outcomes(count, times);
  for (size_t index = 0; index < result->outputs.size(); ++index) {
    ASSIGN_OR_RETURN(std::vector<OutputPart> parts, Split(index, result->outputs[index], jobs));
    for (int64_t i = 0; i < count; ++i) outcomes[i].outputs.push_back(std::move(parts[i]));
  }
  statistics()->AddExecution(count * rows, times.compute_input, times.compute_infer,
                             std::ranges::any_of(result->compiled.Stages(), &Plan::has_fallbacks));
  return outcomes;
}

}  // namespace opserve::serving
