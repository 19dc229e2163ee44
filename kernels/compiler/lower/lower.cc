#include "kernels/compiler/lower/lower.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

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

  absl::StatusOr<Lowered> Run(std::span<const TensorType> inputs, CompileRoom& room) && {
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
  // A value of the network.
  struct Slot {
    DType declared;  // Its dtype without force_fp16.
    Value produced, stored;
  };

  void Define(Value value, DType declared) {
    const bool is_narrowed = force_fp16_ && declared == DType::kFloat32;
    slots_.push_back({declared, value, is_narrowed ? Cast(value, DType::kFloat16) : value});
  }

  Value AsDeclared(const Slot& slot) { return Cast(slot.stored, slot.declared); }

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
    std::vector<Slot> inputs;
    Types types;
    for (const int index : call.inputs) {
      const Slot& slot = inputs.emplace_back(slots_[index]);
      types.push_back(type(slot.stored).WithDType(slot.declared));
    }
    ASSIGN_OR_RETURN(const Types inferred, call.op->Infer(types));
    const Values arguments = inferred.empty() ? OnnxArguments(inputs) : Arguments(inputs);
    ASSIGN_OR_RETURN(const Values outputs, call.op->Lower(*this, arguments));
    RETURN_IF_ERROR(network_.CheckOutputCount(call, outputs.size()));

    bool ran_narrow = false;
    for (size_t i = 0; i < inputs.size(); ++i) ran_narrow |= type(arguments[i]) != types[i];
    for (size_t i = 0; i < outputs.size(); ++i) {
      const DType dtype = inferred.empty() ? type(outputs[i]).dtype : inferred[i].dtype;
      const bool is_narrow = inferred.empty() && ran_narrow && dtype == DType::kFloat16;
      Define(outputs[i], is_narrow ? DType::kFloat32 : dtype);
    }
    return VisitNewNodes();
  }

  // Beside another dtype, a narrowed float32 must still promote as float32 does.
  Values Arguments(const std::vector<Slot>& inputs) {
    const bool all_float32 = std::ranges::all_of(
        inputs, [](const Slot& slot) { return slot.declared == DType::kFloat32; });
    Values arguments;
    for (const Slot& slot : inputs)
      arguments.push_back(all_float32 ? slot.stored : AsDeclared(slot));
    return arguments;
  }

  // Only data is narrowed. Scales and the arithmetic on shapes that gives them must stay exact.
  Values OnnxArguments(const std::vector<Slot>& inputs) {
    const bool all_constant = ReadsOnlyConstants();
    Values arguments;
    for (const Slot& slot : inputs) {
      const bool is_data = !all_constant && call_->op->signature().IsData(arguments.size());
      arguments.push_back(is_data ? slot.stored : Cast(slot.produced, slot.declared));
    }
    return arguments;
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

  // What `asker` and the calls after it read, and the costly work that it has done so far.
  Values ReadAfter(const Network::Call& asker, Value its_first_node) const {
    Values values;
    const auto read = [&](size_t index) {
      if (index < slots_.size()) values.push_back(slots_[index].produced);
    };
    const std::span calls(network_.calls());
    for (const Network::Call& call : calls.subspan(&asker - calls.data())) {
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
                              std::string_view backend, CompileRoom& room) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    RETURN_IF_ERROR(CheckInput(network.spec().inputs[i], inputs[i]));
  }
  return NetworkLowering(network, answers, force_fp16, evaluate, backend).Run(inputs, room);
}

}  // namespace opserve
