#include "kernels/engine/stage_cursor.h"

#include "kernels/compiler/run_keys.h"
#include "kernels/engine/rows.h"

namespace opserve {

std::vector<int64_t> StageCursor::IterationNumbers() const {
  std::vector<int64_t> numbers;
  numbers.reserve(loops_.size());
  for (const Loop& loop : loops_) numbers.push_back(loop.iteration());
  return numbers;
}

void StageCursor::SetRunKeys(Tensor keys) {
  frame_.values.at(kRunKeysValue).tensor = std::move(keys);
}

std::vector<Tensor> StageCursor::InputsOf(const Stage& stage) const {
  std::vector<Tensor> inputs;
  inputs.reserve(stage.boundary.inputs.size());
  for (const int number : stage.boundary.inputs) inputs.push_back(*frame_.values.at(number).tensor);
  return inputs;
}

absl::Status StageCursor::Advance(const Stage& stage, std::vector<Tensor> inputs,
                                  std::vector<Tensor> outputs) {
  const Boundary& boundary = stage.boundary;
  // So that each is uploaded once.
  for (size_t i = 0; i < inputs.size(); ++i) {
    frame_.values.at(boundary.inputs[i]).tensor = std::move(inputs[i]);
  }
  UpdateFrame(boundary, std::span(outputs).subspan(boundary.argument_count));
  outputs.erase(outputs.begin() + boundary.argument_count, outputs.end());
  const absl::Status status = boundary.exit == Boundary::Exit::kShapeRequest
                                  ? Answer(boundary, outputs[0])
                                  : DoCall(boundary.position, std::move(outputs));
  return status.ok() ? status
                     : network_.BlameCall(status, network_.schedule().calls[boundary.position]);
}

void StageCursor::UpdateFrame(const Boundary& boundary, std::span<Tensor> exported) {
  const std::vector<Schedule::ValueInfo>& infos = network_.schedule().values;
  const int next = boundary.position + (boundary.exit == Boundary::Exit::kLoop);
  pinned_.insert(boundary.pinned.begin(), boundary.pinned.end());
  for (const int number : boundary.reads) {
    if (number < std::ssize(infos) && infos[number].last_use < next && !pinned_.contains(number)) {
      frame_.values.erase(number);
    }
  }
  // An earlier iteration may have left them.
  for (const int number : boundary.recomputed) frame_.values.erase(number);
  if (boundary.position != frame_.position) {
    for (const int number : std::exchange(suspended_work_, {})) frame_.values.erase(number);
  }
  frame_.position = boundary.position;
  frame_.answers = boundary.answers;

  auto output = exported.begin();
  for (const auto& [number, declared, constant, is_mapped] : boundary.exports) {
    FrameValue value = FrameValue::Of(constant ? *constant : *output++, constant.has_value());
    value.declared = declared;
    if (is_mapped) value.mapped_axis = 0;
    frame_.values.insert_or_assign(number, std::move(value));
    if (number >= std::ssize(infos)) suspended_work_.push_back(number);
  }
}

absl::Status StageCursor::Answer(const Boundary& boundary, const Tensor& requested) {
  // Plans keep answers, so this must not hold on to a caller's memory.
  ASSIGN_OR_RETURN(Tensor answer, Tensor::Allocate(requested.type()));
  RETURN_IF_ERROR(
      requested.device().Download(requested.data(), answer.data(), answer.type().byte_size()));
  // Later calls that need the same value then end no stage.
  if (boundary.requested && answer.type().element_count() <= FrameValue::kMaxConstantElements &&
      network_.schedule().values[*boundary.requested].last_use > boundary.position) {
    FrameValue& held = frame_.values.at(*boundary.requested);
    held.tensor = answer;
    held.is_constant = true;
  }
  frame_.answers.push_back(std::move(answer));
  return absl::OkStatus();
}

absl::Status StageCursor::DoCall(int position, std::vector<Tensor> from_plan) {
  const Schedule& schedule = network_.schedule();
  const Call& call = schedule.calls[position];
  std::vector<Tensor> arguments;
  arguments.reserve(call.inputs.size());
  for (auto next = from_plan.begin(); const int input : call.inputs) {
    arguments.push_back(schedule.values[input].is_growing ? *frame_.values.at(input).tensor
                                                          : std::move(*next++));
  }
  for (const int input : call.inputs) {
    const Schedule::ValueInfo& info = schedule.values[input];
    if (info.is_growing && info.last_use == position) frame_.values.erase(input);
  }
  frame_.position = call.kind == Call::Kind::kGrowingJoin ? call.target : position + 1;
  switch (call.kind) {
    case Call::Kind::kAppend: return Append(call, arguments);
    case Call::Kind::kPick: return Pick(call, arguments);
    case Call::Kind::kGrowingJoin: return Define(call, std::move(arguments));
    default: return TurnLoop(position, std::move(arguments));
  }
}

absl::Status StageCursor::Append(const Call& call, std::span<const Tensor> arguments) {
  // An inner loop may start again, so only a lone one knows how many appends are left.
  const int64_t left = loops_.size() == 1 ? loops_[0].iterations_left() : INT64_MAX;
  Tensor joined = arguments[0];
  for (const Tensor& tail : arguments.subspan(1)) {
    const bool is_last = &tail == &arguments.back();
    ASSIGN_OR_RETURN(joined, AppendRows(joined, tail, is_last ? left : INT64_MAX, host_));
  }
  return Define(call, {std::move(joined)});
}

absl::Status StageCursor::Pick(const Call& call, std::span<const Tensor> arguments) {
  ASSIGN_OR_RETURN(Tensor picked, PickRows(arguments[0], arguments[1], host_));
  return Define(call, {std::move(picked)});
}

absl::Status StageCursor::Define(const Call& call, std::vector<Tensor> outputs) {
  for (int number = call.first_output; Tensor& output : outputs) {
    if (!network_.schedule().values[number].is_growing) {
      ASSIGN_OR_RETURN(output, Trimmed(std::move(output)));
    }
    frame_.values.insert_or_assign(number++, FrameValue::Of(std::move(output)));
  }
  return absl::OkStatus();
}

absl::Status StageCursor::TurnLoop(int position, std::vector<Tensor> arguments) {
  const std::vector<Call>& calls = network_.schedule().calls;
  const bool is_begin = calls[position].kind == Call::Kind::kLoopBegin;
  const int begin = is_begin ? position : calls[position].target, end = calls[begin].target;
  if (is_begin) {
    ASSIGN_OR_RETURN(Loop loop, Loop::Begin(std::move(arguments), calls[end].output_count, host_));
    loops_.push_back(std::move(loop));
  } else {
    RETURN_IF_ERROR(loops_.back().TakeBodyOutputs(std::move(arguments)));
  }
  if (loops_.back().goes_on()) {
    if (++iterations_.used <= iterations_.limit) return EnterBody(begin);
    return Error(Reason::kLimitExceeded, "the run's loops pass the fixed limit of {} iterations",
                 iterations_.limit);
  }

  Types scan_types;
  if (loops_.back().iteration() == 0 && loops_.back().scan_count() > 0) {
    ASSIGN_OR_RETURN(scan_types, ScanTypesOfUnrunBody(begin));
  }
  ASSIGN_OR_RETURN(std::vector<Tensor> outputs, std::move(loops_.back()).Finish(scan_types));
  loops_.pop_back();
  frame_.position = end + 1;
  return Define(calls[end], std::move(outputs));
}

absl::Status StageCursor::EnterBody(int begin) {
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, loops_.back().BodyInputs());
  const int first = network_.schedule().calls[begin].first_output;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const bool is_condition = i == 1;  // Always true, while one plan serves every iteration number.
    frame_.values.insert_or_assign(first + i, FrameValue::Of(std::move(inputs[i]), is_condition));
  }
  frame_.position = begin + 1;
  return absl::OkStatus();
}

absl::StatusOr<Types> StageCursor::ScanTypesOfUnrunBody(int begin) {
  const Call& call = network_.schedule().calls[begin];
  RETURN_IF_ERROR(EnterBody(begin));
  const absl::StatusOr<std::shared_ptr<const Stage>> body = get_stage_(frame_);
  const size_t count = loops_.back().scan_count();
  if (body.ok() && (*body)->boundary.position == call.target) {
    const auto arguments = std::span((*body)->outputs).first((*body)->boundary.argument_count);
    Types types;
    for (const Operand& scan : arguments.last(count)) types.push_back(scan.layout);
    return types;
  }
  if (call.scan_types.size() == count) return call.scan_types;
  if (!body.ok()) return body.status();
  return Error(Reason::kInvalidNetwork,
               "the body never runs and its shapes depend on data, so scan_dtypes and scan_sizes "
               "must give the types of its scan outputs");
}

}  // namespace opserve
