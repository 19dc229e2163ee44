#include "kernels/compiler/passes/activation_chains.h"

#include <algorithm>

#include "kernels/compiler/passes/rewrite.h"

namespace opserve {
namespace {

bool IsScalar(const Node& node) {
  return Is<prim::Constant>(node.primitive) && node.type.element_count() == 1;
}

// With its bias, if it has one.
bool IsSumOfMatMul(const Graph& graph, Value value) {
  const auto is_matmul = [&](Value each) { return Is<prim::MatMul>(graph[each].primitive); };
  return is_matmul(value) || (SoleOperation(graph[value]) == Opcode::kAdd &&
                              std::ranges::any_of(graph[value].inputs, is_matmul));
}

// `compare` could not tell a wrong sum from a right one that a later function jumps on, or
// repeats on, as a sine does.
bool CanActivate(const Instruction& instruction) {
  return instruction.opcode != Opcode::kCast &&
         TraitsOf(instruction.opcode).cost != scalar::Cost::kLibrary &&
         TraitsOf(instruction.opcode).quirk != scalar::Quirk::kJumps;
}

// Nor could it bound the error of a sum that lies near a pole.
bool MayHavePole(const Program& program) {
  return std::ranges::any_of(program.instructions, [&](const Instruction& instruction) {
    if (instruction.opcode != Opcode::kDiv && instruction.opcode != Opcode::kPow) return false;
    const Instruction& second = program.instructions[instruction.b];
    return second.opcode != Opcode::kConstant ||
           (instruction.opcode == Opcode::kPow && second.constant < 0);
  });
}

// Joins the programs of a chain, from its end back to its sum.
class Joiner {
 public:
  Joiner(const Graph& graph, Value sum) : graph_(graph), chain_{sum} {}

  std::optional<ActivationChain> Run(Value end, std::span<const int> uses) && {
    Read(end);
    const auto is_private = [&](const Member& member) {
      return member.value == end || IsScalar(graph_[member.value]) ||
             member.reads == uses[member.value];
    };
    if (is_too_long() || !std::ranges::all_of(members_, is_private) || MayHavePole(chain_.program))
      return std::nullopt;
    return std::move(chain_);
  }

 private:
  struct Member {
    Value value;
    int instruction = 0;
    int reads = 1;
  };

  bool is_too_long() const {
    return std::max(members_.size(), chain_.program.instructions.size()) >
           Epilogue::kMaxInstructions;
  }

  // The instruction that gives `value`.
  int Read(Value value) {
    if (auto* known = std::ranges::find(members_, value, &Member::value); known != members_.end()) {
      ++known->reads;
      return known->instruction;
    }
    if (is_too_long()) return 0;
    const size_t index = members_.size();
    members_.push_back({value});
    const int instruction = Compute(value);
    members_[index].instruction = instruction;
    return instruction;
  }

  int Compute(Value value) {
    const Node& node = graph_[value];
    if (value == chain_.sum) return Append({Opcode::kInput, node.type.dtype});
    if (const auto* constant = std::get_if<prim::Constant>(&node.primitive)) {
      return Append({.opcode = Opcode::kConstant,
                     .dtype = node.type.dtype,
                     .constant = constant->tensor.ToValues()[0]});
    }
    chain_.origins = MergeOrigins(chain_.origins, node.origins);
    absl::InlinedVector<int, 4> numbers;
    for (const Instruction& instruction :
         std::get<prim::Map>(node.primitive).program.instructions) {
      const int number = instruction.opcode == Opcode::kInput
                             ? Read(node.inputs[instruction.a])
                             : Append(instruction.Renumbered(numbers));
      numbers.push_back(number);
    }
    return numbers.back();
  }

  int Append(const Instruction& instruction) {
    chain_.program.instructions.push_back(instruction);
    return static_cast<int>(chain_.program.instructions.size()) - 1;
  }

  const Graph& graph_;
  ActivationChain chain_;
  absl::InlinedVector<Member, 16> members_;
};

}  // namespace

ActivationChains::ActivationChains(const Graph& graph, std::span<const int> uses)
    : graph_(graph), uses_(uses), sums_(graph.size(), kNone), is_stored_(graph.size()) {
  for (const Node& node : graph.nodes) {
    if (SoleOperation(node) == Opcode::kMul) {
      // A gate, which multiplies another product.
      const Value a = node.inputs.front(), b = node.inputs.back();
      if (IsSumOfMatMul(graph, b)) is_stored_[a] = true;
      if (IsSumOfMatMul(graph, a)) is_stored_[b] = true;
    }
    if (TraitsOf(node.primitive).work == Traits::Work::kElementwise) continue;
    for (const Value input : node.inputs) is_stored_[input] = true;
  }
  for (const Value output : graph.outputs) is_stored_[output] = true;
}

std::optional<ActivationChain> ActivationChains::EndingAt(Value value) {
  const Value sum = sums_[value] = SumBehind(graph_[value]);
  if (sum == kNone || !is_stored_[value]) return std::nullopt;
  return Joiner(graph_, sum).Run(value, uses_);
}

Value ActivationChains::SumBehind(const Node& node) const {
  const auto* map = std::get_if<prim::Map>(&node.primitive);
  // As written, a chain of 16-bit floats rounds after each step, and an activation would not.
  if (map == nullptr || !IsFloat(node.type.dtype) || IsFloat16Bit(node.type.dtype)) return kNone;
  Value sum = kNone;
  for (const Value input : node.inputs) {
    if (IsScalar(graph_[input])) continue;
    if (sums_[input] == kNone || (sum != kNone && sum != sums_[input])) return kNone;
    sum = sums_[input];
  }
  const Program& program = map->program;
  return !program.is_identity() && std::ranges::all_of(program.instructions, CanActivate) ? sum
                                                                                          : kNone;
}

}  // namespace opserve
