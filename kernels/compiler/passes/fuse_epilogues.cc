#include "kernels/compiler/passes/fuse_epilogues.h"

#include <absl/container/flat_hash_map.h>

#include "kernels/compiler/passes/activation_chains.h"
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

  std::optional<Regrouping> Summarize(const Builder& builder, Value weights,
                                      bool filters_are_columns) {
    // A stand-in stays one, since its contents may not be needed.
    const auto* constant = std::get_if<prim::Constant>(&builder.graph()[weights].primitive);
    const std::optional<Tensor> tensor =
        constant != nullptr ? constant->tensor : Read(builder, weights);
    if (!tensor || !status_.ok()) return std::nullopt;
    absl::StatusOr<Regrouping> regrouping = Regrouping::Of(*tensor, filters_are_columns);
    status_ = regrouping.status();
    return regrouping.ok() ? std::optional(*std::move(regrouping)) : std::nullopt;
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
    if (epilogue().is_activated()) return false;
    switch (opcode) {
      case Opcode::kHardSwish:
        // Where it follows a library's kernel, it would magnify the rounding of a 16-bit sum.
        if (IsFloat16Bit(node_.type.dtype)) return false;
        [[fallthrough]];
      case Opcode::kRelu:
      case Opcode::kRelu6:
        epilogue().activation = Program::Unary(opcode, AccumulatorOf(node_.type.dtype));
        return true;
      case Opcode::kGelu:
        // On wider floats it is a chain.
        if (!IsFloat16Bit(node_.type.dtype) || !is_product() || epilogue().residual) return false;
        epilogue().activation = Program::Unary(opcode, DType::kFloat32);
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
    weights_.regrouping = inspector_.Summarize(builder_, node_.inputs[1], is_product());
    if (!weights_.regrouping) return nullptr;
    Regrouping& made = *weights_.regrouping;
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

class Fuser {
 public:
  Fuser(const Graph& graph, bool may_regroup, bool is_on_gpu, Evaluate evaluate)
      : graph_(graph),
        may_regroup_(may_regroup),
        is_on_gpu_(is_on_gpu),
        uses_(graph.UseCounts()),
        is_constant_(FindFoldable(graph)),
        chains_(graph, uses_),
        inspector_(evaluate) {}

  absl::StatusOr<Graph> Run() {
    Graph fused = Rewrite(graph_, [&](Builder& builder, Value value, Node node) {
      if (EpilogueOf(node.primitive) != nullptr) {
        return AddHost(builder, value, std::move(node), {.may_regroup = MayRegroup(graph_[value])});
      }
      if (KeepsChannelsOfHost(graph_[value])) FollowHost(value);
      if (!Is<prim::Map>(node.primitive) || !IsFloat(node.type.dtype)) {
        return builder.Add(std::move(node));
      }
      if (const std::optional<Value> host = JoinOperation(builder, value, node)) return *host;
      if (const std::optional<Value> host = JoinChain(builder, value)) return *host;
      return builder.Add(std::move(node));
    });
    RETURN_IF_ERROR(inspector_.status());
    return fused;
  }

 private:
  struct Known {
    Value host;  // In the new graph. It has the shape from before any reshape.
    Weights weights;
  };

  // Rewriting 16-bit weights or biases would round them a second time.
  bool MayRegroup(const Node& host) const {
    return may_regroup_ && graph_[host.inputs[1]].type.dtype == AccumulatorOf(host.type.dtype) &&
           is_constant_[host.inputs[1]] &&
           (!EpilogueOf(host.primitive)->bias || is_constant_[host.inputs.back()]);
  }

  // `host` computes the old `value`.
  Value AddHost(Builder& builder, Value value, Node host, Weights weights) {
    if (!EpilogueOf(host.primitive)->is_activated()) chains_.AddSum(value);
    const Value added = builder.Add(std::move(host));
    hosts_[value] = {added, std::move(weights)};
    return builder.Reshape(added, graph_[value].type.shape);
  }

  // A 1-D convolution is a 2-D one of height 1, and then such a reshape. So is a Gemm of all
  // tokens.
  bool KeepsChannelsOfHost(const Node& node) const {
    if (!Is<prim::Reshape>(node.primitive) || uses_[node.inputs[0]] > 1) return false;
    const Node& source = graph_[node.inputs[0]];
    if (Is<prim::MatMul>(source.primitive)) {
      return node.type.rank() > 0 && node.type.dim(-1) == source.type.dim(-1);
    }
    return Is<prim::Conv>(source.primitive) && node.type.rank() == 3 &&
           source.type.shape == WithHeight(node.type.shape);
  }

  // Of an operand that broadcasts to `seen`, which is the host's result after such a reshape.
  static std::optional<Dims> ShapeInHost(const TensorType& operand, const TensorType& seen,
                                         const Node& host) {
    if (host.type == seen) return operand.shape;
    if (Is<prim::Conv>(host.primitive)) return WithHeight(operand.shape);
    if (operand.shape == seen.shape) return host.type.shape;
    if (operand.element_count() != operand.dim(-1)) return std::nullopt;
    Dims row(host.type.rank(), 1);
    row.back() = operand.dim(-1);
    return row;
  }

  static Dims WithHeight(const Dims& shape) { return {shape[0], shape[1], 1, shape[2]}; }

  // Lets the readers of a reshape join the host behind it.
  void FollowHost(Value reshape) {
    const Value source = graph_[reshape].inputs[0];
    if (!EpilogueOf(graph_[source].primitive)->is_activated()) chains_.AddSum(reshape);
    Known known = std::move(hosts_.at(source));
    hosts_[reshape] = std::move(known);
  }

  // Moves a Map of one operation into a host that it reads.
  std::optional<Value> JoinOperation(Builder& builder, Value value, const Node& node) {
    const std::optional<Opcode> opcode = SoleOperation(node);
    if (!opcode || (opcode == Opcode::kGelu && !is_on_gpu_)) return std::nullopt;
    const Values& old_inputs = graph_[value].inputs;
    const bool commutes = opcode == Opcode::kAdd || opcode == Opcode::kMul;
    for (size_t side = 0; side < (commutes ? 2 : 1); ++side) {
      const auto found = hosts_.find(old_inputs[side]);
      if (found == hosts_.end() || uses_[old_inputs[side]] > 1 ||
          graph_[old_inputs[side]].type != node.type) {
        continue;
      }
      auto& [known, weights] = found->second;
      Node producer = builder.graph()[known];
      if (producer.origins.size() >= kMaxFusedNodes) continue;
      const size_t other = node.inputs.size() - 1 - side;
      const std::optional<Dims> shape =
          ShapeInHost(builder.type(node.inputs[other]), node.type, producer);
      if (!shape) continue;
      const Value operand = builder.Reshape(node.inputs[other], *shape);
      Host host(builder, std::move(producer), weights, inspector_);
      if (!host.Absorb(*opcode, operand, is_constant_[old_inputs[other]])) continue;
      Node fused = std::move(host).Finish();
      builder.SetOrigins(MergeOrigins(fused.origins, node.origins));
      return AddHost(builder, value, std::move(fused), std::exchange(weights, {}));
    }
    return std::nullopt;
  }

  // Makes the chain that ends at `value` its host's activation. Its other Maps are left unread.
  std::optional<Value> JoinChain(Builder& builder, Value value) {
    std::optional<ActivationChain> chain = chains_.EndingAt(value);
    if (!chain) return std::nullopt;
    Node fused = builder.graph()[hosts_.at(chain->sum).host];
    EpilogueOf(fused.primitive)->activation = std::move(chain->program);
    builder.SetOrigins(MergeOrigins(fused.origins, chain->origins));
    return AddHost(builder, value, std::move(fused), {});
  }

  const Graph& graph_;
  const bool may_regroup_, is_on_gpu_;
  const std::vector<int> uses_;
  const std::vector<bool> is_constant_;
  ActivationChains chains_;
  Inspector inspector_;
  absl::flat_hash_map<Value, Known> hosts_;  // By the old value that each computes.
};

}  // namespace

absl::StatusOr<Graph> FuseEpilogues(const Graph& graph, bool may_regroup, bool is_on_gpu,
                                    Evaluate evaluate) {
  return Fuser(graph, may_regroup, is_on_gpu, evaluate).Run();
}

}  // namespace opserve
