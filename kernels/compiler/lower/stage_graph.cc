#include "kernels/compiler/lower/stage_graph.h"

#include <algorithm>
#include <bit>

#include "kernels/compiler/run_keys.h"
#include "kernels/core/seeds.h"
#include "kernels/ir/key.h"

namespace opserve {

absl::StatusOr<CallOutcome> StageGraph::Apply(const Call& call,
                                              std::span<const NetworkValue> inputs,
                                              std::span<const Tensor> answers) {
  reads_only_constants_ = std::ranges::all_of(
      inputs, [&](const NetworkValue& input) { return IsConstant(input.produced); });
  memo_key_.clear();
  if (reads_only_constants_) {
    KeyWriter writer(memo_key_);
    writer.Write(reinterpret_cast<uintptr_t>(call.op.get()), call.output_count);
    for (const NetworkValue& input : inputs) writer.Write(input.produced, input.declared);
    if (const auto found = memo_.find(memo_key_); found != memo_.end()) return found->second;
  }
  call_ = &call;
  has_drawn_ = false;
  output_count_ = call.output_count;
  given_answers_ = answers;
  answers_.clear();
  const Value first_node = graph().size();
  absl::StatusOr<NetworkValues> outputs =
      LowerCall(*this, *call.op, inputs, reads_only_constants_, options_.force_fp16);
  RETURN_IF_ERROR(CheckNewNodes());
  if (requested_) return ShapeRequest{*std::exchange(requested_, {}), std::move(answers_)};
  RETURN_IF_ERROR(outputs.status());

  for (const Node& node : std::span(graph().nodes).subspan(first_node)) {
    if (Is<prim::Constant>(node.primitive)) table_bytes_ += node.type.byte_size();
  }
  for (NetworkValue& output : *outputs) {
    const Value first_equal = Interned(output.produced);
    if (first_equal != output.produced) output = Define(first_equal, output.declared);
  }
  if (reads_only_constants_ && !has_drawn_) memo_.emplace(memo_key_, *outputs);
  return *std::move(outputs);
}

Value StageGraph::Interned(Value value) {
  const Node& node = graph()[value];
  if (!Is<prim::Constant>(node.primitive)) return value;
  literal_key_.clear();
  KeyWriter writer(literal_key_);
  WriteKey(node.primitive, writer);
  return literals_.try_emplace(literal_key_, value).first->second;
}

bool StageGraph::IsConstant(Value value) {
  while (std::ssize(is_constant_) <= value) {
    const Node& node = graph()[static_cast<Value>(is_constant_.size())];
    is_constant_.push_back(
        TraitsOf(node.primitive).folds &&
        std::ranges::all_of(node.inputs, [&](Value input) { return is_constant_[input]; }));
  }
  return is_constant_[value];
}

absl::Status StageGraph::CheckNewNodes() {
  for (; checked_ < graph().size(); ++checked_) {
    RETURN_IF_ERROR(CheckSizeFits(graph()[checked_].type));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> StageGraph::Contents(Value value) {
  if (const auto* constant = std::get_if<prim::Constant>(&graph()[value].primitive)) {
    return constant->tensor.WithContents();
  }
  if (type(value).element_count() == 0) return Tensor::Allocate(type(value));
  if (const auto found = contents_.find(value); found != contents_.end()) return found->second;
  RETURN_IF_ERROR(CheckNewNodes());
  ASSIGN_OR_RETURN(Tensor contents, options_.evaluate(Extract(graph(), {value}, contents_)));
  contents_.emplace(value, contents);
  return contents;
}

absl::StatusOr<Tensor> StageGraph::Known(Value value) {
  if (answers_.size() < given_answers_.size()) {
    return answers_.emplace_back(given_answers_[answers_.size()]);
  }
  if (!IsConstant(value) && type(value).element_count() > 0) {
    requested_ = value;
    return Error(Reason::kInternal, "the op is suspended");  // It only unwinds the op.
  }
  ASSIGN_OR_RETURN(Tensor contents, Contents(value));
  return answers_.emplace_back(std::move(contents));
}

absl::StatusOr<Value> StageGraph::RandomKey(std::optional<double> own_seed) {
  constexpr int64_t kWords = prim::RandomBits::kKeyWords;
  has_drawn_ = true;
  if (!run_keys_) run_keys_ = Input(RunKeysType());
  uint64_t seed = SeedOfCall(network_.spec(), network_.schedule(), *call_);
  if (own_seed) seed ^= MixSeed(std::bit_cast<uint64_t>(*own_seed));
  const std::array<double, kWords> words = {static_cast<double>(seed & UINT32_MAX),
                                            static_cast<double>(seed >> 32)};
  return Binary(Opcode::kBitXor, Reshape(Slice(*run_keys_, 0, own_seed ? 1 : 0, 1), {kWords}),
                Constant({DType::kUint32, {kWords}}, words));
}

std::optional<int> StageGraph::run_keys_index() const {
  if (!run_keys_) return std::nullopt;
  return std::get<prim::Input>(graph()[*run_keys_].primitive).index;
}

}  // namespace opserve
