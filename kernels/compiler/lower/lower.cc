#include "kernels/compiler/lower/lower.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "kernels/compiler/lower/call.h"
#include "kernels/compiler/passes/rewrite.h"

namespace opserve {
namespace {

class NetworkLowering final : public Lowering {
 public:
  NetworkLowering(const Network& network, std::span<const Tensor> answers, bool force_fp16,
                  Evaluate evaluate, std::string_view backend)
      : network_(network),
        answers_(answers),
        force_fp16_(force_fp16),
        evaluate_(evaluate),
        backend_(backend) {}

  absl::StatusOr<Lowered> Run(std::span<const TensorType> inputs, CompileReservation& room) && {
    for (const TensorType& input : inputs) Define(Input(input), input.dtype);
    for (const auto& [name, tensor] : network_.spec().parameters) {
      Define(Constant(tensor), tensor.dtype());
    }
    int64_t table_bytes = 0;
    for (const Network::Call& call : network_.calls()) {
      const Value first_node = graph().size();
      const absl::Status status = LowerCall(call);
      if (question_) {
        Values read_later = ReadAfter(call, first_node);
        return Lowered{std::move(*this).Finish({*question_}), call.node, std::move(read_later)};
      }
      if (!status.ok()) return network_.Blame(status, {call.node});
      table_bytes += ConstantBytesFrom(first_node);
      RETURN_IF_ERROR(room.GrowTo(graph().size(), table_bytes));
    }
    SetOrigins({});
    Values outputs;
    if (network_.is_one_op()) {
      for (const Slot& slot : std::span(slots_).subspan(inputs.size())) {
        outputs.push_back(AsDeclared(slot));
      }
    }
    for (const Network::Output& output : network_.outputs()) {
      outputs.push_back(AsDeclared(slots_[output.value]));
    }
    return Lowered{std::move(*this).Finish(std::move(outputs))};
  }

  absl::StatusOr<Tensor> Known(Value value) override {
    if (const auto* constant = std::get_if<prim::Constant>(&graph()[value].primitive)) {
      return constant->tensor.WithContents();
    }
    if (type(value).element_count() == 0) return Tensor::Allocate(type(value));
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    RETURN_IF_ERROR(VisitNewNodes());
    ASSIGN_OR_RETURN(Tensor contents,
                     is_constant_[value] ? EvaluateValue(graph(), value, evaluate_) : Ask(value));
    known_.emplace(value, contents);
    return contents;
  }

  size_t output_count() const override { return call_->output_count; }

  std::string_view backend() const override { return ReadsOnlyConstants() ? "" : backend_; }

 private:
  using Slot = NetworkValue;

  void Define(Value value, DType declared) {
    slots_.push_back(NetworkValue::Of(*this, value, declared, force_fp16_));
  }

  Value AsDeclared(const Slot& slot) { return slot.AsDeclared(*this); }

  int64_t ConstantBytesFrom(Value first) const {
    int64_t bytes = 0;
    for (const Node& node : std::span(graph().nodes).subspan(first)) {
      if (Is<prim::Constant>(node.primitive)) bytes += node.type.byte_size();
    }
    return bytes;
  }

  bool ReadsOnlyConstants() const {
    return std::ranges::all_of(call_->inputs,
                               [&](int input) { return is_constant_[slots_[input].produced]; });
  }

  absl::Status LowerCall(const Network::Call& call) {
    call_ = &call;
    SetOrigins({call.node});
    RETURN_IF_ERROR(VisitNewNodes());
    NetworkValues inputs;
    for (const int index : call.inputs) inputs.push_back(slots_[index]);
    ASSIGN_OR_RETURN(
        const NetworkValues outputs,
        opserve::LowerCall(*this, *call.op, inputs, ReadsOnlyConstants(), force_fp16_));
    RETURN_IF_ERROR(network_.CheckOutputCount(call, outputs.size()));
    slots_.insert(slots_.end(), outputs.begin(), outputs.end());
    return VisitNewNodes();
  }

  // The passes count elements, and ops check only their own inputs and outputs.
  absl::Status VisitNewNodes() {
    for (auto value = static_cast<Value>(is_constant_.size()); value < graph().size(); ++value) {
      const Node& node = graph()[value];
      RETURN_IF_ERROR(CheckSizeFits(node.type));
      is_constant_.push_back(
          !Is<prim::Input, prim::Custom>(node.primitive) &&
          std::ranges::all_of(node.inputs, [&](Value input) { return is_constant_[input]; }));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Ask(Value value) {
    if (answers_used_ < answers_.size()) return answers_[answers_used_++];
    question_ = value;
    return Error(Reason::kInternal, "the run has to compute a value first");
  }

  // What `consumer` and the calls after it read, and the costly work that it has done so far.
  Values ReadAfter(const Network::Call& consumer, Value its_first_node) const {
    Values values;
    const auto read = [&](size_t index) {
      if (index < slots_.size()) values.push_back(slots_[index].produced);
    };
    const std::span calls(network_.calls());
    for (const Network::Call& call : calls.subspan(&consumer - calls.data())) {
      std::ranges::for_each(call.inputs, read);
    }
    for (const Network::Output& output : network_.outputs()) read(output.value);
    for (Value value = its_first_node; value < graph().size(); ++value) {
      const Primitive& primitive = graph()[value].primitive;
      if (!Is<prim::Map, prim::Reduce>(primitive) && !IsView(primitive)) values.push_back(value);
    }
    return values;
  }

  const Network& network_;
  const std::span<const Tensor> answers_;
  const bool force_fp16_;
  const Evaluate evaluate_;
  const std::string_view backend_;

  const Network::Call* call_ = nullptr;
  std::vector<Slot> slots_;
  std::vector<bool> is_constant_;  // By value of the graph.
  absl::flat_hash_map<Value, Tensor> known_;
  size_t answers_used_ = 0;
  std::optional<Value> question_;
};

}  // namespace

absl::StatusOr<Lowered> Lower(const Network& network, std::span<const TensorType> inputs,
                              std::span<const Tensor> answers, bool force_fp16, Evaluate evaluate,
                              std::string_view backend, CompileReservation& room) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    RETURN_IF_ERROR(CheckInput(network.spec().inputs[i], inputs[i]));
  }
  return NetworkLowering(network, answers, force_fp16, evaluate, backend).Run(inputs, room);
}

}  // namespace opserve
