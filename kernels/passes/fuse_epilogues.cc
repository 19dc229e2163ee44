#include "kernels/passes/fuse_epilogues.h"

#include "kernels/passes/rewrite.h"

namespace opserve {
namespace {

// Each node that joins a host copies it, so an endless chain of them would be quadratic.
constexpr size_t kMaxFusedNodes = 32;

// A convolution or a product that is being extended.
class Host {
 public:
  Host(Builder& builder, Node node, bool has_constant_weights)
      : builder_(builder), node_(std::move(node)), has_constant_weights_(has_constant_weights) {}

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
      case Opcode::kMul: return other_is_constant && Scale(other);
      default: return false;
    }
  }

  Node Finish() && { return std::move(node_); }

 private:
  Epilogue& epilogue() { return *EpilogueOf(node_.primitive); }
  bool is_product() const { return Is<prim::MatMul>(node_.primitive); }

  // Rewriting 16-bit weights or biases would round them a second time.
  bool may_rewrite_weights() const {
    return has_constant_weights_ && !IsFloat16Bit(node_.type.dtype);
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
    if (!epilogue().bias) {
      epilogue().bias = true;
      node_.inputs.push_back(opcode == Opcode::kSub ? builder_.Unary(Opcode::kNeg, *vector)
                                                    : *vector);
      return true;
    }
    if (!is_constant || !may_rewrite_weights()) return false;
    node_.inputs.back() = builder_.Binary(opcode, node_.inputs.back(), *vector);
    return true;
  }

  bool Scale(Value factor) {
    const std::optional<Value> vector = AsChannelVector(factor);
    if (!vector || is_product() || !may_rewrite_weights()) return false;
    const Value per_filter = builder_.AlongAxis(*vector, 0, node_.type.rank());
    node_.inputs[1] = builder_.Binary(Opcode::kMul, node_.inputs[1], per_filter);
    if (epilogue().bias) {
      node_.inputs.back() = builder_.Binary(Opcode::kMul, node_.inputs.back(), *vector);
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
  bool has_constant_weights_;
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

Graph FuseEpilogues(const Graph& graph) {
  const std::vector<int> uses = graph.UseCounts();
  const std::vector<bool> is_constant = FindConstants(graph);
  // For each old value that a host computes: whether its weights and bias are constants.
  std::vector<bool> has_constant_weights(graph.size());

  return Rewrite(graph, [&](Builder& builder, Value value, Node node) {
    const std::vector<Value>& old_inputs = graph[value].inputs;
    if (const Epilogue* epilogue = EpilogueOf(node.primitive)) {
      has_constant_weights[value] =
          is_constant[old_inputs[1]] && (!epilogue->bias || is_constant[old_inputs.back()]);
    }
    const std::optional<Opcode> opcode = SoleOperation(node);
    if (!opcode || !IsFloat(node.type.dtype)) return Keep(builder, std::move(node));

    const bool commutes = opcode == Opcode::kAdd || opcode == Opcode::kMul;
    for (size_t side = 0; side < (commutes ? 2 : 1); ++side) {
      const Node& producer = builder.graph()[node.inputs[side]];
      if (!EpilogueOf(producer.primitive) || uses[old_inputs[side]] > 1 ||
          producer.type != node.type || producer.origins.size() >= kMaxFusedNodes) {
        continue;
      }
      const size_t other = node.inputs.size() - 1 - side;
      Host host(builder, producer, has_constant_weights[old_inputs[side]]);
      if (!host.Absorb(*opcode, node.inputs[other], is_constant[old_inputs[other]])) continue;
      has_constant_weights[value] =
          has_constant_weights[old_inputs[side]] && is_constant[old_inputs[other]];
      Node fused = std::move(host).Finish();
      builder.SetOrigins(MergeOrigins(fused.origins, node.origins));
      return Keep(builder, std::move(fused));
    }
    return Keep(builder, std::move(node));
  });
}

}  // namespace opserve
