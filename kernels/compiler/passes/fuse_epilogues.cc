#include "kernels/compiler/passes/fuse_epilogues.h"

#include <absl/container/flat_hash_map.h>

#include "kernels/compiler/passes/regrouping.h"
#include "kernels/compiler/passes/rewrite.h"

namespace opserve {
namespace {

// Each node that joins a host copies it, so an endless chain of them would be quadratic.
constexpr size_t kMaxFusedNodes = 32;

// Looks at the constants of the new graph, and keeps the first error.
class Inspector {
 public:
  explicit Inspector(Evaluate evaluate) : evaluate_(evaluate) {}

  std::optional<Tensor> Read(const Builder& builder, Value value) {
    if (!status_.ok()) return std::nullopt;
    absl::StatusOr<Tensor> tensor = EvaluateValue(builder.graph(), value, evaluate_);
    status_ = tensor.status();
    return tensor.ok() ? std::optional(*std::move(tensor)) : std::nullopt;
  }

  const absl::Status& status() const { return status_; }

 private:
  Evaluate evaluate_;
  absl::Status status_;
};

// What is known of a host's weights and bias.
struct Weights {
  bool may_regroup = false;
  std::optional<Regrouping> regrouping;  // From the first attempt on, since it reads them all.
};

// A convolution or a product that is being extended.
class Host {
 public:
  Host(Builder& builder, Node node, Weights& weights, Inspector& inspector)
      : builder_(builder), node_(std::move(node)), weights_(weights), inspector_(inspector) {}

  // Takes on `opcode(result, other)` if it can.
  bool Absorb(Opcode opcode, Value other, bool other_is_constant) {
    if (epilogue().activation != Activation::kNone) return false;
    switch (opcode) {
      case Opcode::kRelu: epilogue().activation = Activation::kRelu; return true;
      case Opcode::kRelu6: epilogue().activation = Activation::kRelu6; return true;
      case Opcode::kHardSwish:
        // Where it follows a library's kernel, it would magnify the rounding of a 16-bit sum.
        if (IsFloat16Bit(node_.type.dtype)) return false;
        epilogue().activation = Activation::kHardSwish;
        return true;
      case Opcode::kAdd: return Shift(opcode, other, other_is_constant) || AddResidual(other);
      case Opcode::kSub: return other_is_constant && Shift(opcode, other, true);
      case Opcode::kMul:
      case Opcode::kDiv: return other_is_constant && Scale(opcode, other);
      default: return false;
    }
  }

  Node Finish() && { return std::move(node_); }

 private:
  Epilogue& epilogue() { return *EpilogueOf(node_.primitive); }
  bool is_product() const { return Is<prim::MatMul>(node_.primitive); }

  // Null unless the weights and the bias may be rewritten.
  Regrouping* regrouping() {
    if (!weights_.may_regroup) return nullptr;
    if (weights_.regrouping) return &*weights_.regrouping;
    const std::optional<Tensor> filters = inspector_.Read(builder_, node_.inputs[1]);
    if (!filters) return nullptr;
    Regrouping& made = weights_.regrouping.emplace(*filters, is_product());
    if (!epilogue().bias) return &made;
    const std::optional<Tensor> bias = inspector_.Read(builder_, node_.inputs.back());
    if (bias) made.SetBias(bias->ToValues());
    return bias ? &made : nullptr;
  }

  // What a subtraction adds, or a division multiplies by. Empty after an error.
  std::vector<double> EffectOf(Opcode opcode, Value constant) {
    const std::optional<Tensor> tensor = inspector_.Read(builder_, constant);
    std::vector<double> values = tensor ? tensor->ToValues() : std::vector<double>();
    for (double& value : values) {
      value = opcode == Opcode::kSub ? -value : opcode == Opcode::kDiv ? 1 / value : value;
    }
    return values;
  }

  // `value` as a vector, if it varies along the channels alone and no residual comes before it.
  std::optional<Value> AsChannelVector(Value value) {
    const int axis = is_product() ? -1 : 1;
    const TensorType type = builder_.type(value);
    const int64_t channels = node_.type.dim(axis);
    if (epilogue().residual || type.dim(axis) != channels || type.element_count() != channels) {
      return std::nullopt;
    }
    return builder_.Reshape(value, {channels});
  }

  bool Shift(Opcode opcode, Value amount, bool is_constant) {
    const std::optional<Value> vector = AsChannelVector(amount);
    if (!vector) return false;
    const std::vector<double> amounts =
        is_constant ? EffectOf(opcode, amount) : std::vector<double>();
    if (!epilogue().bias) {
      if (!IsModestBias(amounts)) return false;
      if (amounts.empty()) weights_ = {};
      if (weights_.regrouping) weights_.regrouping->SetBias(amounts);
      epilogue().bias = true;
      node_.inputs.push_back(opcode == Opcode::kSub ? builder_.Unary(Opcode::kNeg, *vector)
                                                    : *vector);
      return true;
    }
    if (amounts.empty() || regrouping() == nullptr || !regrouping()->Shift(amounts)) return false;
    node_.inputs.back() = builder_.Binary(opcode, node_.inputs.back(), *vector);
    return true;
  }

  bool Scale(Opcode opcode, Value factor) {
    const std::optional<Value> vector = AsChannelVector(factor);
    if (!vector || is_product() || regrouping() == nullptr) return false;
    const std::vector<double> factors = EffectOf(opcode, factor);
    if (factors.empty() || !regrouping()->Scale(factors)) return false;
    const Value per_filter = builder_.AlongAxis(*vector, 0, node_.type.rank());
    node_.inputs[1] = builder_.Binary(opcode, node_.inputs[1], per_filter);
    if (epilogue().bias) {
      node_.inputs.back() = builder_.Binary(opcode, node_.inputs.back(), *vector);
    }
    return true;
  }

  bool AddResidual(Value residual) {
    if (epilogue().residual || builder_.type(residual) != node_.type) return false;
    epilogue().residual = true;
    node_.inputs.push_back(residual);
    return true;
  }

  Builder& builder_;
  Node node_;
  Weights& weights_;
  Inspector& inspector_;
};

// The operation of a Map that applies just one to its inputs, in their order.
std::optional<Opcode> SoleOperation(const Node& node) {
  const auto* map = std::get_if<prim::Map>(&node.primitive);
  if (map == nullptr || map->program.instructions.size() != node.inputs.size() + 1) return {};
  const Opcode opcode = map->program.instructions.back().opcode;
  if (OperandCount(opcode) != std::ssize(node.inputs)) return {};
  return opcode;
}

}  // namespace

absl::StatusOr<Graph> FuseEpilogues(const Graph& graph, bool may_regroup, Evaluate evaluate) {
  const std::vector<int> uses = graph.UseCounts();
  const std::vector<bool> is_constant = FindFoldable(graph);
  absl::flat_hash_map<Value, Weights> weights;  // Of each old value that a host computes.
  Inspector inspector(evaluate);

  Graph fused_graph = Rewrite(graph, [&](Builder& builder, Value value, Node node) {
    const Values& old_inputs = graph[value].inputs;
    if (const Epilogue* epilogue = EpilogueOf(node.primitive)) {
      // Rewriting 16-bit weights or biases would round them a second time.
      weights[value].may_regroup =
          may_regroup && AccumulatorOf(node.type.dtype) == node.type.dtype &&
          is_constant[old_inputs[1]] && (!epilogue->bias || is_constant[old_inputs.back()]);
    }
    const std::optional<Opcode> opcode = SoleOperation(node);
    if (!opcode || !IsFloat(node.type.dtype)) return builder.Add(std::move(node));

    const bool commutes = opcode == Opcode::kAdd || opcode == Opcode::kMul;
    for (size_t side = 0; side < (commutes ? 2 : 1); ++side) {
      const Node& producer = builder.graph()[node.inputs[side]];
      if (!EpilogueOf(producer.primitive) || uses[old_inputs[side]] > 1 ||
          producer.type != node.type || producer.origins.size() >= kMaxFusedNodes) {
        continue;
      }
      const size_t other = node.inputs.size() - 1 - side;
      Host host(builder, producer, weights[old_inputs[side]], inspector);
      if (!host.Absorb(*opcode, node.inputs[other], is_constant[old_inputs[other]])) continue;
      Weights known = std::exchange(weights[old_inputs[side]], {});
      weights[value] = std::move(known);
      Node fused = std::move(host).Finish();
      builder.SetOrigins(MergeOrigins(fused.origins, node.origins));
      return builder.Add(std::move(fused));
    }
    return builder.Add(std::move(node));
  });
  RETURN_IF_ERROR(inspector.status());
  return fused_graph;
}

}  // namespace opserve
