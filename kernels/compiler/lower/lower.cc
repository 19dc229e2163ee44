#include "kernels/compiler/lower/lower.h"

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/compiler/lower/stage_graph.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/compiler/run_keys.h"

namespace opserve {
namespace {

using Exit = Boundary::Exit;

// Checking on the caller and on the limits costs as much as lowering a small call.
constexpr int kNodesBetweenChecks = 64;

TensorType SliceTypeOf(const FrameValue& value) {
  TensorType type = value.type;
  if (value.mapped_axis) type.shape.erase(type.shape.begin() + *value.mapped_axis);
  return type;
}

// Work that a suspended call should not do again.
bool IsCostly(const Node& node) {
  return TraitsOf(node.primitive).work >= Traits::Work::kLinear && node.extra_types.empty();
}

// Walks the schedule until the stage ends.
class StageLowering {
 public:
  StageLowering(const Network& network, const Frame& frame, const LowerOptions& options,
                CompileReservation& reservation)
      : network_(network),
        schedule_(network.schedule()),
        frame_(frame),
        reservation_(reservation),
        graph_(network, options),
        values_(schedule_.values.size()) {
    // Nodes are large, so growing their list would be a seventh of a compile's time.
    const int calls_left = static_cast<int>(schedule_.calls.size()) - frame.position;
    graph_.Reserve(std::min(2 * calls_left + 8, frame.is_at_start() ? 16'384 : 64));
  }

  absl::StatusOr<Lowered> Run() && {
    if (frame_.is_at_start()) RETURN_IF_ERROR(ReadNetworkInputs());
    for (int position = frame_.position; position < std::ssize(schedule_.calls);) {
      const Call& call = schedule_.calls[position];
      const absl::StatusOr<std::optional<int>> next = Step(position);
      if (!next.ok()) return network_.BlameCall(next.status(), call);
      if (!*next) return std::move(*this).Finish();
      position = **next;
      if (graph_.graph().size() >= next_check_) RETURN_IF_ERROR(CheckLimits());
    }
    graph_.SetOrigins({});
    NetworkValues outputs = network_.is_one_op() ? last_outputs_ : NetworkValues();
    RETURN_IF_ERROR(Read(schedule_.outputs, outputs));
    SetArguments(outputs);
    return std::move(*this).Finish();
  }

 private:
  absl::Status CheckLimits() {
    next_check_ = graph_.graph().size() + kNodesBetweenChecks;
    return reservation_.GrowTo(graph_.graph().size(), graph_.table_bytes());
  }

  // All of them and in order, so that the first stage's plan takes just the network's inputs.
  absl::Status ReadNetworkInputs() {
    for (int input = 0; input < std::ssize(network_.spec().inputs); ++input) {
      RETURN_IF_ERROR(
          CheckInput(network_.spec().inputs[input], SliceTypeOf(frame_.values.at(input))));
      Import(input);
    }
    return absl::OkStatus();
  }

  // Gives the next position, or none if the stage ends here.
  absl::StatusOr<std::optional<int>> Step(int position) {
    const Call& call = schedule_.calls[position];
    NetworkValues inputs;
    for (const int& input : call.inputs) {
      if (!schedule_.values[input].is_growing) RETURN_IF_ERROR(Read({&input, 1}, inputs));
    }
    graph_.SetOrigins({call.node});
    switch (call.kind) {
      case Call::Kind::kOp: return StepOp(position, inputs);
      case Call::Kind::kBranch: return StepBranch(position, inputs[0]);
      case Call::Kind::kJoin: Assign(call, inputs); return call.target;
      default: break;
    }
    SetArguments(inputs);
    RETURN_IF_ERROR(EndAt(position, Exit::kLoop));
    return std::nullopt;
  }

  absl::StatusOr<std::optional<int>> StepOp(int position, const NetworkValues& inputs) {
    const Call& call = schedule_.calls[position];
    const std::span<const Tensor> answers = AnswersAt(position);
    const Value first_node = graph_.graph().size();
    const int64_t tables_before = graph_.table_bytes();
    ASSIGN_OR_RETURN(CallOutcome outcome, graph_.Apply(call, inputs, answers));
    if (graph_.table_bytes() > tables_before + kLargeTableBytes) next_check_ = 0;
    if (!answers.empty()) ImportEarlierWork(first_node);
    if (auto* request = std::get_if<ShapeRequest>(&outcome)) {
      ExportWorkTowards(request->value, first_node);
      RETURN_IF_ERROR(Suspend(position, inputs, std::move(*request)));
      return std::nullopt;
    }
    last_outputs_ = std::get<NetworkValues>(std::move(outcome));
    RETURN_IF_ERROR(network_.CheckOutputCount(call, last_outputs_.size()));
    Assign(call, last_outputs_);
    return position + 1;
  }

  absl::StatusOr<std::optional<int>> StepBranch(int position, const NetworkValue& cond) {
    RETURN_IF_ERROR(CheckSoleElement("cond", graph_.type(cond.produced), DType::kBool));
    const std::span<const Tensor> answers = AnswersAt(position);
    if (answers.empty() && !graph_.IsConstant(cond.produced)) {
      RETURN_IF_ERROR(Suspend(position, {cond}, {cond.produced}));
      return std::nullopt;
    }
    ASSIGN_OR_RETURN(const Tensor known,
                     answers.empty() ? graph_.Contents(cond.produced) : answers[0]);
    return known.ToValues()[0] != 0 ? position + 1 : schedule_.calls[position].target;
  }

  std::span<const Tensor> AnswersAt(int position) const {
    return position == frame_.position ? frame_.answers : std::span<const Tensor>();
  }

  void Assign(const Call& call, const NetworkValues& outputs) {
    for (int i = 0; i < static_cast<int>(call.output_count); ++i) {
      values_[call.first_output + i] = outputs[i];
      defined_.push_back(call.first_output + i);
    }
  }

  absl::Status Read(std::span<const int> numbers, NetworkValues& values) {
    for (const int number : numbers) {
      if (!values_[number] && !Import(number)) RETURN_IF_ERROR(Recompute(number));
      values.push_back(*values_[number]);
    }
    return absl::OkStatus();
  }

  // Takes the value from the parameters or the frame, if it is there.
  bool Import(int number) {
    graph_.SetOrigins({});
    const NetworkSpec& spec = network_.spec();
    const int64_t parameter = number - std::ssize(spec.inputs);
    if (parameter >= 0 && parameter < std::ssize(spec.parameters)) {
      const Tensor& tensor = spec.parameters[parameter].tensor;
      values_[number] = graph_.Define(graph_.Constant(tensor), tensor.dtype());
      return true;
    }
    const FrameValue* held = FindInFrame(number);
    if (held == nullptr) return false;
    imported_.insert(number);
    const Value value =
        held->is_constant ? graph_.Constant(*held->tensor) : AddInput(number, *held);
    values_[number] = graph_.Define(value, held->declared);
    return true;
  }

  const FrameValue* FindInFrame(int number) {
    boundary_.reads.push_back(number);
    const auto found = frame_.values.find(number);
    return found == frame_.values.end() ? nullptr : &found->second;
  }

  Value AddInput(int number, const FrameValue& held) {
    boundary_.inputs.push_back(number);
    return graph_.Input(SliceTypeOf(held));
  }

  // For a value that PassOn has left out of the frame. What follows from parameters alone is such a
  // value, so that weights stay constants, to be folded and prepacked.
  absl::Status Recompute(int wanted) {
    absl::btree_set<int> positions;
    for (std::vector<int> missing = {wanted}; !missing.empty();) {
      const int position = schedule_.values[missing.back()].producer;
      missing.pop_back();
      if (!positions.insert(position).second) continue;
      for (const int input : schedule_.calls[position].inputs) {
        if (!values_[input] && !Import(input)) missing.push_back(input);
      }
    }
    for (const int position : positions) {
      const Call& call = schedule_.calls[position];
      NetworkValues inputs;
      RETURN_IF_ERROR(Read(call.inputs, inputs));
      graph_.SetOrigins({call.node});
      ASSIGN_OR_RETURN(const CallOutcome outcome, graph_.Apply(call, inputs, {}));
      const auto* outputs = std::get_if<NetworkValues>(&outcome);
      if (outputs == nullptr) {
        return Error(Reason::kUnsupported,
                     "a constant's shape depends on what a plugin computes from parameters");
      }
      for (int i = 0; i < static_cast<int>(call.output_count); ++i) {
        if (!values_[call.first_output + i]) values_[call.first_output + i] = (*outputs)[i];
      }
    }
    return absl::OkStatus();
  }

  // A call adds the same costly nodes each time, so their order numbers them in the frame.
  void ForEachCostly(Value first_node, absl::FunctionRef<void(Value, int number)> visit) const {
    auto number = static_cast<int>(schedule_.values.size());
    for (Value value = first_node, end = graph_.graph().size(); value < end; ++value) {
      if (IsCostly(graph_.graph()[value])) visit(value, number++);
    }
  }

  void ImportEarlierWork(Value first_node) {
    ForEachCostly(first_node, [&](Value value, int number) {
      const FrameValue* held = FindInFrame(number);
      if (held != nullptr && SliceTypeOf(*held) == graph_.type(value)) {
        already_computed_.emplace(value, AddInput(number, *held));
      }
    });
  }

  void ExportWorkTowards(Value requested, Value first_node) {
    std::vector<bool> is_needed(graph_.graph().size() - first_node);
    if (requested >= first_node) is_needed[requested - first_node] = true;
    for (Value value = requested; value >= first_node; --value) {
      if (!is_needed[value - first_node] || already_computed_.contains(value)) continue;
      for (const Value input : graph_.graph()[value].inputs) {
        if (input >= first_node) is_needed[input - first_node] = true;
      }
    }
    ForEachCostly(first_node, [&](Value value, int number) {
      if (!is_needed[value - first_node] || graph_.IsConstant(value)) return;
      boundary_.exports.push_back({number, graph_.type(value).dtype});
      exported_.push_back(value);
    });
  }

  absl::Status Suspend(int position, const NetworkValues& inputs, ShapeRequest request) {
    arguments_ = {request.value};
    boundary_.answers = std::move(request.earlier_answers);
    const auto asked = std::ranges::find(inputs, request.value, &NetworkValue::produced);
    if (asked != inputs.end()) {
      boundary_.requested = schedule_.calls[position].inputs[asked - inputs.begin()];
    }
    return EndAt(position, Exit::kShapeRequest);
  }

  void SetArguments(const NetworkValues& values) {
    for (const NetworkValue& value : values) arguments_.push_back(value.AsDeclared(graph_));
  }

  // Exports what later calls read. A suspended call is one of those.
  absl::Status EndAt(int position, Exit exit) {
    boundary_.exit = exit;
    boundary_.position = position;
    const int next = exit == Exit::kLoop ? position + 1 : position;
    for (const int number : defined_) {
      if (schedule_.values[number].last_use >= next) RETURN_IF_ERROR(PassOn(number));
    }
    return absl::OkStatus();
  }

  // Makes the value available to later stages.
  absl::Status PassOn(int number) {
    const NetworkValue& value = *values_[number];
    const bool is_constant = graph_.IsConstant(value.produced);
    if ((is_constant && schedule_.values[number].is_static) || !passed_on_.insert(number).second) {
      return absl::OkStatus();
    }
    if (int budget = kMaxRecomputedCalls; IsBetterRecomputed(number, budget)) {
      boundary_.recomputed.push_back(number);
      for (const int input : schedule_.calls[schedule_.values[number].producer].inputs) {
        boundary_.pinned.push_back(input);
        if (!imported_.contains(input)) RETURN_IF_ERROR(PassOn(input));
      }
      return absl::OkStatus();
    }
    Boundary::Export& added = boundary_.exports.emplace_back(number, value.declared);
    if (is_constant && ElementCount(value.produced) <= FrameValue::kMaxConstantElements) {
      ASSIGN_OR_RETURN(added.constant, graph_.Contents(value.produced));
    } else {
      exported_.push_back(value.produced);
    }
    return absl::OkStatus();
  }

  // In the frame, a broadcast would be written out in full, and a large constant would stop being
  // one. Lowering its call again must need no value that a run computes.
  bool IsBetterRecomputed(int number, int& budget) {
    const int producer = schedule_.values[number].producer;
    const Value value = values_[number]->produced;
    if (producer < 0 || !AnswersAt(producer).empty() ||
        ElementCount(value) <= FrameValue::kMaxConstantElements || --budget < 0) {
      return false;
    }
    const std::vector<int>& inputs = schedule_.calls[producer].inputs;
    const Value base = BaseOf(value);
    const auto is_its_base = [&](int input) { return BaseOf(values_[input]->stored) == base; };
    const bool is_broadcast =
        ElementCount(value) > ElementCount(base) && std::ranges::any_of(inputs, is_its_base);
    if (!is_broadcast && !graph_.IsConstant(value)) return false;
    return std::ranges::all_of(inputs, [&](int input) {
      const Value operand = values_[input]->produced;
      return !graph_.IsConstant(operand) || schedule_.values[input].is_static ||
             ElementCount(operand) <= FrameValue::kMaxConstantElements ||
             IsBetterRecomputed(input, budget);
    });
  }

  int64_t ElementCount(Value value) const { return graph_.graph()[value].type.element_count(); }

  Value BaseOf(Value view) const {
    while (IsView(graph_.graph()[view].primitive)) view = graph_.graph()[view].inputs[0];
    return view;
  }

  absl::StatusOr<Lowered> Finish() && {
    RETURN_IF_ERROR(graph_.CheckNewNodes());
    RETURN_IF_ERROR(CheckLimits());
    if (const std::optional<int> index = graph_.run_keys_index()) {
      boundary_.inputs.insert(boundary_.inputs.begin() + *index, kRunKeysValue);
    }
    boundary_.argument_count = arguments_.size();
    arguments_.insert(arguments_.end(), exported_.begin(), exported_.end());
    Graph graph = std::move(graph_).Finish(std::move(arguments_));
    for (const auto [value, input] : already_computed_) graph.nodes[value] = graph[input];
    return Lowered{Prune(std::move(graph)), std::move(boundary_)};
  }

  static constexpr int kMaxRecomputedCalls = 32;  // For one value.
  static constexpr int64_t kLargeTableBytes = 64 << 10;

  const Network& network_;
  const Schedule& schedule_;
  const Frame& frame_;
  CompileReservation& reservation_;

  StageGraph graph_;
  Value next_check_ = 0;
  std::vector<std::optional<NetworkValue>> values_;  // By their numbers in the schedule.
  std::vector<int> defined_;                         // Those that this stage's calls have given.
  NetworkValues last_outputs_;  // An eager call may leave their number to the op.
  absl::flat_hash_map<Value, Value> already_computed_;  // To the inputs that hold them.
  absl::flat_hash_set<int> imported_, passed_on_;
  Values arguments_, exported_;
  Boundary boundary_;
};

}  // namespace

absl::StatusOr<Lowered> Lower(const Network& network, const Frame& frame,
                              const LowerOptions& options, CompileReservation& reservation) {
  return StageLowering(network, frame, options, reservation).Run();
}

}  // namespace opserve
