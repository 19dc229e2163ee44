#include "kernels/compiler/passes/fuse_attention.h"

#include <algorithm>

#include "kernels/compiler/passes/fold.h"
#include "kernels/compiler/passes/inline_composites.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ir/attention.h"
#include "kernels/ir/composites.h"

namespace opserve {
namespace {

using composites::Attention;

constexpr DType kFloat = DType::kFloat32;
constexpr Value kNone = -1;
// A search looks at this many nodes on each side of the softmax.
constexpr int kMaxLinks = 16;

bool IsSoftmaxOfRows(const Node& node) {
  return composites::IsNamed(node.primitive, composites::kSoftmax) &&
         std::get<prim::Composite>(node.primitive).attributes[0] == -1;
}

// Whether only instructions that `allows` compute with input 0. It may also be chosen, and be
// tested for NaN.
bool ComputesOnlyWith(const Program& program, bool (*allows)(Opcode)) {
  std::array<bool, Program::kMaxInstructions> follows{};
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    const auto& [opcode, dtype, a, b, c, constant] = program.instructions[i];
    const int operands = OperandCount(opcode);
    if (opcode == Opcode::kEqual && a == b) continue;
    follows[i] = (opcode == Opcode::kInput && a == 0) || (operands > 0 && follows[a]) ||
                 (operands > 1 && follows[b]) || (operands > 2 && follows[c]);
    if (!follows[i] || opcode == Opcode::kInput) continue;
    if (opcode == Opcode::kSelect ? follows[a] : !allows(opcode)) return false;
  }
  return true;
}

// `compare` could not tell a wrong kernel from a score's rounding that a function jumps on. It also
// takes a weight's error to be in proportion to the weight.
bool HasBoundedError(const Attention& attention) {
  const auto is_smooth = [](const Attention::Adjustment& each) {
    return ComputesOnlyWith(each.program, [](Opcode opcode) {
      return opcode != Opcode::kCast && TraitsOf(opcode).quirk != scalar::Quirk::kJumps;
    });
  };
  const auto only_scales = [](const Attention::Adjustment& each) {
    return ComputesOnlyWith(each.program, [](Opcode opcode) { return opcode == Opcode::kMul; });
  };
  return std::ranges::all_of(attention.of_scores, is_smooth) &&
         std::ranges::all_of(attention.of_weights, only_scales);
}

// For each value, the node that reads it, or kNone unless it has just one use.
Values FindSoleReaders(const Graph& graph) {
  const std::vector<int> uses = graph.UseCounts();
  Values readers(graph.size(), kNone);
  for (Value value = 0; value < graph.size(); ++value) {
    for (const Value input : graph[value].inputs) {
      if (uses[input] == 1) readers[input] = value;
    }
  }
  return readers;
}

// Follows the result of one matmul, through the nodes that alone read it.
class Matcher {
 public:
  Matcher(const Graph& graph, const Values& readers, Value product)
      : graph_(graph), readers_(readers), rows_(product), scores_(graph[product]) {}

  // The second matmul, and the node that can replace it.
  std::optional<std::pair<Value, Node>> Run() && {
    if (!MultipliesFloats(scores_)) return std::nullopt;
    inputs_ = {scores_.inputs[0], scores_.inputs[1], kNone};
    origins_ = scores_.origins;
    TakeEpilogue();
    const Node* softmax = Follow(attention_.of_scores);
    if (softmax == nullptr || !IsSoftmaxOfRows(*softmax) || !KeepsRows(*softmax)) return {};
    Advance();
    const Node* sums = Follow(attention_.of_weights);
    if (sums == nullptr || !SumsValues(*sums) || !HasBoundedError(attention_)) return std::nullopt;
    attention_.weights_shape = graph_[rows_].type.shape;
    inputs_[Attention::kValue] = sums->inputs[1];
    Advance();
    return std::pair(rows_,
                     Node{attention_.ToComposite(std::get<prim::Composite>(softmax->primitive)),
                          std::move(inputs_), sums->type, std::move(origins_)});
  }

 private:
  bool MultipliesFloats(const Node& node) const {
    return Is<prim::MatMul>(node.primitive) && node.type.dtype == kFloat &&
           graph_[node.inputs[0]].type.dtype == kFloat &&
           graph_[node.inputs[1]].type.dtype == kFloat;
  }

  bool KeepsRows(const Node& node) const {
    return node.type == graph_[rows_].type && node.type.rank() >= 2 &&
           node.type.dim(-1) == scores_.type.dim(-1);
  }

  bool SumsValues(const Node& node) const {
    if (!MultipliesFloats(node) || node.inputs[0] != rows_) return false;
    const TensorType& weights = graph_[rows_].type;
    return node.inputs.size() == 2 && !EpilogueOf(node.primitive)->is_activated() &&
           weights.dim(-1) == scores_.type.dim(-1) &&
           weights.WithDim(-1, node.type.dim(-1)) == node.type;
  }

  void TakeEpilogue() {
    using enum Opcode;
    for (const Value addend : std::span(scores_.inputs).subspan(2)) {
      const Program add{{{kInput, kFloat, 0}, {kInput, kFloat, 1}, {kAdd, kFloat, 0, 1}}};
      attention_.of_scores.push_back({scores_.type.shape, add});
      inputs_.push_back(addend);
    }
    if (const Epilogue* epilogue = EpilogueOf(scores_.primitive); epilogue->is_activated()) {
      attention_.of_scores.push_back({scores_.type.shape, epilogue->ActivationOn(kFloat)});
    }
  }

  // Takes reshapes and Maps, and gives the reader after them, or null.
  const Node* Follow(std::vector<Attention::Adjustment>& adjustments) {
    for (int links = 0; links < kMaxLinks && readers_[rows_] != kNone; ++links, Advance()) {
      const Node& reader = graph_[readers_[rows_]];
      if (Is<prim::Reshape>(reader.primitive)) continue;
      if (!Is<prim::Map>(reader.primitive) || !KeepsRows(reader)) return &reader;
      adjustments.push_back(TakeMap(reader));
    }
    return nullptr;
  }

  Attention::Adjustment TakeMap(const Node& map) {
    const auto position =
        static_cast<int>(std::ranges::find(map.inputs, rows_) - map.inputs.begin());
    Program program = std::get<prim::Map>(map.primitive).program;
    for (Instruction& instruction : program.instructions) {
      if (instruction.opcode != Opcode::kInput || instruction.a > position) continue;
      instruction.a = instruction.a == position ? 0 : instruction.a + 1;
    }
    std::ranges::remove_copy(map.inputs, std::back_inserter(inputs_), rows_);
    return {map.type.shape, std::move(program)};
  }

  void Advance() {
    rows_ = readers_[rows_];
    origins_ = MergeOrigins(origins_, graph_[rows_].origins);
  }

  const Graph& graph_;
  const Values& readers_;
  Value rows_;  // The last value that has been taken.
  const Node& scores_;
  Attention attention_;
  Values inputs_;
  Origins origins_;
};

}  // namespace

Graph FuseAttention(Graph graph, const Backend& backend) {
  if (std::ranges::none_of(graph.nodes, IsSoftmaxOfRows)) return graph;
  const Values readers = FindSoleReaders(graph);
  const std::vector<bool> is_constant = FindFoldable(graph);
  CompositeClaims claims(backend);
  for (Value value = 0; value < graph.size(); ++value) {
    // A constant is better packed once, by a matmul of its own.
    if (!Is<prim::MatMul>(graph[value].primitive) || is_constant[graph[value].inputs[1]]) continue;
    auto match = Matcher(graph, readers, value).Run();
    if (!match) continue;
    auto& [replaced, fused] = *match;
    if (!is_constant[fused.inputs[Attention::kValue]] && claims.HasKernelFor(graph, fused)) {
      graph.nodes[replaced] = std::move(fused);
    }
  }
  return Prune(std::move(graph));
}

}  // namespace opserve
