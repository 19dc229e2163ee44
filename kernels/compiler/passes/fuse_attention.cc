#include "kernels/compiler/passes/fuse_attention.h"

#include <algorithm>
#include <cmath>

#include "kernels/compiler/passes/fold.h"
#include "kernels/compiler/passes/inline_composites.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ir/attention.h"
#include "kernels/ir/composites.h"

namespace opserve {
namespace {

using composites::Attention;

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

using Readers = std::vector<std::optional<Value>>;

// Follows the result of one matmul, through the nodes that alone read it.
class Matcher {
 public:
  Matcher(const Graph& graph, const Readers& readers, Value product, bool takes_scales)
      : graph_(graph),
        readers_(readers),
        rows_(product),
        scores_(graph[product]),
        takes_scales_(takes_scales) {}

  // The second matmul, and the node that can replace it.
  std::optional<std::pair<Value, Node>> Run() && {
    if (!MultipliesFloats(scores_)) return std::nullopt;
    inputs_ = {scores_.inputs[0], scores_.inputs[1], kNone};
    origins_ = scores_.origins;
    if (takes_scales_) {
      TakeScale(inputs_[Attention::kQuery], attention_.query_scale);
      TakeScale(inputs_[Attention::kKey], attention_.key_scale);
    }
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
  DType dtype() const { return scores_.type.dtype; }

  bool MultipliesFloats(const Node& node) const {
    return Is<prim::MatMul>(node.primitive) && AccumulatorOf(dtype()) == DType::kFloat32 &&
           node.type.dtype == dtype() && graph_[node.inputs[0]].type.dtype == dtype() &&
           graph_[node.inputs[1]].type.dtype == dtype();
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

  // If only the product reads `factor`, and that is a tensor times a constant.
  void TakeScale(Value& factor, double& scale) {
    const Node& node = graph_[factor];
    const auto* map = std::get_if<prim::Map>(&node.primitive);
    if (map == nullptr || !readers_[factor] || node.inputs.size() != 1 ||
        graph_[node.inputs[0]].type != node.type)
      return;
    const auto& steps = map->program.instructions;
    const auto* constant = std::ranges::find(steps, Opcode::kConstant, &Instruction::opcode);
    if (steps.size() != 3 || steps.back().opcode != Opcode::kMul || constant == steps.end() ||
        !std::isnormal(constant->constant))
      return;
    scale = constant->constant;
    factor = node.inputs[0];
    origins_ = MergeOrigins(origins_, node.origins);
  }

  void TakeEpilogue() {
    using enum Opcode;
    for (const Value addend : std::span(scores_.inputs).subspan(2)) {
      const Program add{{{kInput, dtype(), 0}, {kInput, dtype(), 1}, {kAdd, dtype(), 0, 1}}};
      attention_.of_scores.push_back({scores_.type.shape, add});
      inputs_.push_back(addend);
    }
    if (const Epilogue* epilogue = EpilogueOf(scores_.primitive); epilogue->is_activated()) {
      attention_.of_scores.push_back({scores_.type.shape, epilogue->ActivationOn(dtype())});
    }
  }

  // Takes reshapes and Maps, and gives the reader after them, or null.
  const Node* Follow(std::vector<Attention::Adjustment>& adjustments) {
    for (int links = 0; links < kMaxLinks && readers_[rows_]; ++links, Advance()) {
      const Node& reader = graph_[readers_[rows_].value()];
      if (Is<prim::Reshape>(reader.primitive)) continue;
      if (!Is<prim::Map>(reader.primitive) || !KeepsRows(reader)) return &reader;
      adjustments.push_back({reader.type.shape, WithFirstInput(reader, rows_, inputs_)});
    }
    return nullptr;
  }

  void Advance() {
    rows_ = readers_[rows_].value();
    origins_ = MergeOrigins(origins_, graph_[rows_].origins);
  }

  const Graph& graph_;
  const Readers& readers_;
  Value rows_;  // The last value that has been taken.
  const Node& scores_;
  const bool takes_scales_;
  Attention attention_;
  Values inputs_;
  Origins origins_;
};

}  // namespace

Graph FuseAttention(Graph graph, const Backend& backend) {
  if (std::ranges::none_of(graph.nodes, IsSoftmaxOfRows)) return graph;
  const Readers readers = FindSoleReaders(graph);
  const std::vector<bool> is_constant = FindFoldable(graph);
  CompositeClaims claims(backend);
  for (Value value = 0; value < graph.size(); ++value) {
    // A constant is better packed once, by a matmul of its own.
    if (!Is<prim::MatMul>(graph[value].primitive) || is_constant[graph[value].inputs[1]]) continue;
    auto match = Matcher(graph, readers, value, /*takes_scales=*/!backend.device().is_host()).Run();
    if (!match) continue;
    auto& [replaced, fused] = *match;
    if (!is_constant[fused.inputs[Attention::kValue]] && claims.HasKernelFor(graph, fused)) {
      graph.nodes[replaced] = std::move(fused);
    }
  }
  return Prune(std::move(graph));
}

}  // namespace opserve
