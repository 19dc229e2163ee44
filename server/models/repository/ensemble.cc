#include "server/models/repository/ensemble.h"

#include <algorithm>
#include <future>

#include "kernels/core/any_rank.h"
#include "server/errors/errors.h"
#include "server/models/batching/mover.h"
#include "server/models/repository/ports.h"

namespace opserve::serving {
namespace {

using Step = inference::ModelEnsembling::Step;

// As in Triton, a single row passes between models with and without a batch axis.
absl::StatusOr<Dims> ShapeFor(const TensorType& wanted, bool has_batch_axis,
                              const std::string& tensor, const TensorType& own) {
  Dims adapted = own.shape;
  if (has_batch_axis) {
    adapted.insert(adapted.begin(), 1);
  } else if (!adapted.empty() && (adapted[0] == 1 || adapted[0] == kDynamic)) {
    adapted.erase(adapted.begin());
  }
  if (own.dtype == wanted.dtype) {
    if (HasAnyRank(own.shape) || Admits(wanted.shape, own.shape)) return own.shape;
    if (Admits(wanted.shape, adapted)) return adapted;
  }
  return Error(Reason::kShapeMismatch, "it is {}, but the ensemble's tensor {:?} is {}", wanted,
               tensor, own);
}

absl::Status CheckStep(const Step& step, const Signature& member, int64_t max_rows,
                       absl::flat_hash_map<std::string, TensorType>& types) {
  if (member.max_rows.value_or(max_rows) < max_rows) {
    return Error(Reason::kInvalidNetwork, "its max_batch_size is {}, below the ensemble's {}",
                 member.max_rows.value_or(0), max_rows);
  }
  for (const auto& [name, tensor] : step.input_map()) {
    ASSIGN_OR_RETURN(const Port* port, FindInput(member, name));
    RETURN_IF_ERROR(
        About("input", name, ShapeFor(port->type, member.has_batch_axis, tensor, types[tensor]))
            .status());
  }
  for (const Port& port : member.inputs) {
    if (port.default_value || step.input_map().contains(port.name)) continue;
    return Error(Reason::kInvalidNetwork, "its input {:?} is not in input_map", port.name);
  }
  for (const auto& [name, tensor] : step.output_map()) {
    ASSIGN_OR_RETURN(const Port* port, FindOutput(member, name));
    types[tensor] = port->type;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> InputsOf(const Step& step, const Signature& member,
                                             const auto& tensors, const Mover& mover,
                                             Device& host) {
  InputCollector inputs(member, host);
  for (const auto& [name, tensor] : step.input_map()) {
    if (!tensors.contains(tensor)) continue;
    ASSIGN_OR_RETURN(const Port* port, FindInput(member, name));
    const auto add = [&]() -> absl::Status {
      OutputPart part = tensors.at(tensor);
      ASSIGN_OR_RETURN(Dims shape, ShapeFor(port->type, member.has_batch_axis, tensor, part.type));
      ASSIGN_OR_RETURN(part.type, inputs.InnerType(*port, std::move(shape)));
      ASSIGN_OR_RETURN(Tensor own, mover.Take(part));
      return inputs.Add(*port, std::move(own));
    };
    RETURN_IF_ERROR(About("input", name, add()));
  }
  return inputs.Finish();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Ensemble>> Ensemble::Create(Description description,
                                                           const Runtime& runtime) {
  ASSIGN_OR_RETURN(std::vector<Wave> waves, WavesOf(description.config));
  std::unique_ptr<Ensemble> ensemble(
      new Ensemble(std::move(description), std::move(waves), runtime));
  RETURN_IF_ERROR(ensemble->CheckReady());
  return ensemble;
}

absl::Status Ensemble::CheckReady() const {
  RETURN_IF_ERROR(CheckTypes());
  for (const std::shared_ptr<Servable>& member : AllMembers()) {
    if (const auto* nested = dynamic_cast<const Ensemble*>(member.get())) {
      RETURN_IF_ERROR(About("member", nested->name(), nested->CheckTypes()));
    }
  }
  return absl::OkStatus();
}

void Ensemble::EndSequence(const std::string& owner, const SequenceTag& tag) {
  for (const std::shared_ptr<Servable>& member : AllMembers(owner, tag)) {
    if (member != nullptr && member->sequences() != nullptr) member->EndSequence(owner, tag);
  }
}

bool Ensemble::is_stateful() const {
  return std::ranges::any_of(AllMembers(), [](const std::shared_ptr<Servable>& member) {
    return member != nullptr && member->sequences() != nullptr;
  });
}

std::optional<std::string> Ensemble::Identity(const Terms& terms) const {
  std::string identity = std::to_string(serial());
  for (const std::shared_ptr<Servable>& member : AllMembers()) {
    if (member == nullptr) return std::nullopt;
    const auto* nested = dynamic_cast<const Ensemble*>(member.get());
    const auto own = nested != nullptr ? std::to_string(nested->serial()) : member->Identity(terms);
    if (!own) return std::nullopt;
    identity += "," + *own;
  }
  return identity;
}

absl::StatusOr<std::shared_ptr<Servable>> Ensemble::MemberOf(int index, const std::string& owner,
                                                             const SequenceTag& tag) const {
  const Step& step = config().ensemble_scheduling().step(index);
  const bool is_highest = !step.has_model_version() || step.model_version() == -1;
  return runtime().find(step.model_name(), is_highest ? "" : std::to_string(step.model_version()),
                        owner, tag);
}

Ensemble::Members Ensemble::AllMembers(const std::string& owner, const SequenceTag& tag) const {
  Members members;
  for (std::vector<const Ensemble*> left = {this}; !left.empty();) {
    const Ensemble& ensemble = *left.back();
    left.pop_back();
    for (int step = 0; step < ensemble.config().ensemble_scheduling().step_size(); ++step) {
      std::shared_ptr<Servable> member = ensemble.MemberOf(step, owner, tag).value_or(nullptr);
      if (std::ranges::count(members, member) > 0) continue;
      if (const auto* nested = dynamic_cast<const Ensemble*>(member.get())) left.push_back(nested);
      members.push_back(std::move(member));
    }
  }
  return members;
}

absl::Status Ensemble::CheckTypes() const {
  absl::flat_hash_map<std::string, TensorType> types;
  for (const Port& port : signature().inputs)
    types[port.name] = {port.type.dtype, port.inner_shape};
  for (const Wave& wave : waves_) {
    for (const int step : wave.steps) {
      const absl::StatusOr<std::shared_ptr<Servable>> member = MemberOf(step);
      const absl::Status status =
          member.ok() ? CheckStep(config().ensemble_scheduling().step(step), (*member)->signature(),
                                  config().max_batch_size(), types)
                      : member.status();
      if (status.ok()) continue;
      return Error(Reason::kInvalidNetwork, "{}: {}", DescribeStep(config(), step),
                   status.message());
    }
  }
  for (const Port& port : signature().outputs) {
    RETURN_IF_ERROR(About("output", port.name,
                          ShapeFor({port.type.dtype, port.inner_shape}, signature().has_batch_axis,
                                   port.name, types[port.name]))
                        .status());
  }
  return absl::OkStatus();
}

absl::StatusOr<Outcome> Ensemble::Compute(std::vector<Tensor> inputs, const Terms& terms,
                                          const RequestContext& request_context) {
  // Loads that cross each other can still close a cycle.
  if (terms.depth >= kMaxEnsembleDepth) {
    return Error(Reason::kInvalidNetwork, "ensembles may be nested {} deep", kMaxEnsembleDepth);
  }
  Terms inherited = terms;
  ++inherited.depth;
  Outcome outcome{.start = Clock::now()};
  const int64_t rows = RowsOf(inputs);
  Tensors tensors;
  for (const Port& port : signature().inputs) {
    if (port.index >= inputs.size() || inputs[port.index].buffer() == nullptr) continue;
    tensors.emplace(port.name, OutputPart{inputs[port.index].type(), inputs[port.index]});
  }
  inputs.clear();
  for (const Wave& wave : waves_) {
    if (const absl::Status status = RunWave(wave, inherited, request_context, tensors);
        !status.ok()) {
      // A member that has gone or changed is not the caller's fault.
      const absl::Status ready = CheckReady();
      return ready.ok() ? status : Unavailable("MODEL_NOT_READY", ready.message());
    }
    for (const std::string& tensor : wave.last_read) tensors.erase(tensor);
  }
  for (const Port& port : signature().outputs) {
    if (!tensors.contains(port.name))
      return Error(Reason::kInvalidRequest, "input {:?} is missing", port.name);
    TensorType& type = outcome.outputs.emplace_back(tensors.at(port.name)).type;
    ASSIGN_OR_RETURN(type.shape, About("output", port.name,
                                       ShapeFor({port.type.dtype, port.inner_shape},
                                                signature().has_batch_axis, port.name, type)));
  }
  outcome.compute_infer = Clock::now() - outcome.start;
  statistics()->AddExecution(rows, {}, outcome.compute_infer, false);
  return outcome;
}

absl::Status Ensemble::RunWave(const Wave& wave, const Terms& terms,
                               const RequestContext& request_context, Tensors& tensors) const {
  const auto run = [&](int step, const RequestContext& context) -> absl::StatusOr<Tensors> {
    absl::StatusOr<Tensors> made = Catching([&] { return RunStep(step, tensors, terms, context); });
    if (made.ok()) return made;
    return WithContext(made.status(), DescribeStep(config(), step));
  };
  constexpr int kMaxParallelDepth = 2;  // Each level multiplies the threads.
  if (wave.steps.size() == 1 || terms.depth > kMaxParallelDepth) {
    for (const int step : wave.steps) {
      ASSIGN_OR_RETURN(Tensors made, run(step, request_context));
      tensors.merge(made);
    }
    return absl::OkStatus();
  }
  // Only this thread may ask the caller's context.
  std::atomic<bool> has_given_up = false;
  RequestContext shared = request_context;
  shared.is_cancelled = [&] { return has_given_up.load(); };
  std::vector<std::future<absl::StatusOr<Tensors>>> steps;
  steps.reserve(wave.steps.size());
  for (const int step : wave.steps) {
    steps.push_back(std::async(std::launch::async, run, step, std::cref(shared)));
  }
  for (const auto& step : steps) {
    while (step.wait_for(RequestContext::kPoll) == std::future_status::timeout) {
      if (!request_context.Check().ok()) has_given_up = true;
    }
  }
  for (auto& step : steps) {
    ASSIGN_OR_RETURN(Tensors made, step.get());
    tensors.merge(made);
  }
  return absl::OkStatus();
}

absl::StatusOr<Ensemble::Tensors> Ensemble::RunStep(int index, const Tensors& tensors,
                                                    const Terms& terms,
                                                    const RequestContext& request_context) const {
  const Clock::time_point start = Clock::now();
  const Step& step = config().ensemble_scheduling().step(index);
  ASSIGN_OR_RETURN(const auto member, MemberOf(index, request_context.owner, terms.sequence));
  const Mover mover(runtime().engine, runtime().host, request_context);
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs,
                   InputsOf(step, member->signature(), tensors, mover, runtime().host));
  const int64_t rows = member->RowsOf(inputs);
  RequestRecord record{.compute_input = Clock::now() - start};
  const absl::StatusOr<Outcome> outcome = member->Run(std::move(inputs), terms, request_context);
  record.status = outcome.status();
  record.total = Clock::now() - start;
  member->Count(record, outcome.ok() ? *outcome : Outcome(), rows);
  RETURN_IF_ERROR(outcome.status());

  Tensors made;
  for (const auto& [name, tensor] : step.output_map()) {
    ASSIGN_OR_RETURN(const Port* port, FindOutput(member->signature(), name));
    OutputPart part = outcome->outputs[port->index];
    ASSIGN_OR_RETURN(part.type.shape, About("output", name, OuterShape(*port, part.type)));
    made.emplace(tensor, std::move(part));
  }
  return made;
}

}  // namespace opserve::serving
