#include "kernels/compiler/passes/narrow_operands.h"

#include <algorithm>
#include <ranges>

#include "kernels/backend/layout.h"
#include "kernels/compiler/passes/fold.h"
#include "kernels/compiler/passes/inline_composites.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ir/fused_product.h"
#include "kernels/ops/lib/quantize.h"

namespace opserve {
namespace {

using ops::Expr;

constexpr DType kFloat = DType::kFloat32;
constexpr size_t kMaxViews = 8;
// No sum of this many products of two differences of bytes leaves int32.
constexpr int64_t kMaxTerms = INT32_MAX / (UINT8_MAX * UINT8_MAX);

// A value, as reshapes and transposes of another.
struct Viewed {
  Viewed(const Graph& graph, Value value) : base(value) {
    while (views.size() < kMaxViews && Is<prim::Reshape, prim::Transpose>(graph[base].primitive)) {
      views.push_back(std::exchange(base, graph[base].inputs[0]));
    }
  }

  // The same views of a tensor that broadcasts to the base. Nothing if a reshape would mix an axis
  // along which it varies with one along which it does not.
  std::optional<Expr> Of(Expr x) const {
    for (const Value value : std::views::reverse(views)) {
      const Node view = x.builder().graph()[value];
      if (const auto* transpose = std::get_if<prim::Transpose>(&view.primitive)) {
        x = x.Transpose(transpose->permutation);
        continue;
      }
      const Layout repeated{x.builder().type(view.inputs[0]),
                            Layout::RowMajor(x.type()).BroadcastStrides()};
      const std::optional<Layout> reshaped = repeated.Reshaped(view.type.shape);
      if (!reshaped) return std::nullopt;
      Dims shape = view.type.shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (reshaped->strides[axis] == 0) shape[axis] = 1;
      }
      x = x.Reshape(std::move(shape));
    }
    return x;
  }

  Value base;
  Values views;  // The last first.
};

// The inputs of `value`, if it applies just that operation to them.
Values OperandsOf(const Graph& graph, Value value, Opcode opcode) {
  return SoleOperation(graph[value]) == opcode ? graph[value].inputs : Values();
}

// What `value` is a cast of, in the shape of `value`.
std::optional<Expr> Uncast(Builder& builder, Value value) {
  const Viewed viewed(builder.graph(), value);
  const Values source = OperandsOf(builder.graph(), viewed.base, Opcode::kCast);
  return source.empty() ? std::nullopt : viewed.Of({builder, source[0]});
}

// Matches what ops::Dequantize makes of bytes. All the parts have the rank of `value`.
std::optional<ops::Quantized> Undequantized(Builder& builder, Value value) {
  const Viewed viewed(builder.graph(), value);
  const Values factors = OperandsOf(builder.graph(), viewed.base, Opcode::kMul);
  if (factors.empty()) return std::nullopt;
  const Values centred = OperandsOf(builder.graph(), factors[0], Opcode::kSub);
  const std::optional<Expr> bytes = Uncast(builder, centred.empty() ? factors[0] : centred[0]);
  if (!bytes || !IsInteger(bytes->dtype()) || ByteSize(bytes->dtype()) != 1 ||
      bytes->shape() != builder.type(viewed.base).shape) {
    return std::nullopt;
  }
  const std::optional<Expr> scale = viewed.Of({builder, factors[1]});
  if (!scale) return std::nullopt;
  ops::Quantized found{viewed.Of(*bytes).value(), {*scale}};
  if (centred.empty()) return found;
  const std::optional<Expr> zero_point = Uncast(builder, centred[1]);
  if (!zero_point || zero_point->dtype() != bytes->dtype()) return std::nullopt;
  found.by.zero_point = viewed.Of(*zero_point);
  return found.by.zero_point ? std::optional(found) : std::nullopt;
}

bool AllParts(const ops::Quantization& by, const auto& holds) {
  return holds(by.scale) && (!by.zero_point || holds(*by.zero_point));
}

class Narrower {
 public:
  Narrower(Builder& builder, const Node& product, CompositeClaims& claims, bool is_on_host)
      : builder_(builder),
        product_(product),
        conv_(std::get_if<prim::Conv>(&product.primitive)),
        claims_(claims),
        is_on_host_(is_on_host) {}

  std::optional<Value> InIntegers() {
    const Epilogue& epilogue = *EpilogueOf(product_.primitive);
    if (epilogue.residual || epilogue.is_activated()) return std::nullopt;
    const std::optional<ops::Quantized> weights = Undequantized(builder_, product_.inputs[1]);
    const std::optional<ops::Quantized> x = Undequantized(builder_, product_.inputs[0]);
    if (!weights || !x || !ScalesLeaveSums(*x, *weights) || !IsClaimed(*x, *weights)) return {};

    const int rank = product_.type.rank(), channel_axis = conv_ != nullptr ? 1 : rank - 1;
    const Expr sums = Sums(*x, *weights).Cast(kFloat);
    const Expr by_column =
        conv_ != nullptr ? weights->by.scale.AlongAxis(channel_axis, rank) : weights->by.scale;
    const Expr y = x->by.scale.count() == 1 ? sums * (x->by.scale * by_column)
                                            : sums * by_column * x->by.scale;
    return (epilogue.bias ? y + y.Wrap(product_.inputs[2]).AlongAxis(channel_axis, rank) : y)
        .value();
  }

  std::optional<Value> In16Bits() {
    const std::optional<Expr> weights = Uncast(builder_, product_.inputs[1]);
    if (!weights || !IsFloat16Bit(weights->dtype())) return std::nullopt;
    Node narrow = product_;
    narrow.inputs[1] = weights->value();
    // The instructions for two bfloat16 operands flush subnormals. A network that rounds its
    // float32 asks for them, but one that is bfloat16 throughout does not.
    const std::optional<Expr> x = Uncast(builder_, product_.inputs[0]);
    const bool is_ops_own = builder_.graph()[product_.inputs[0]].origins == product_.origins;
    if (x && x->dtype() == weights->dtype() && !is_ops_own) {
      const std::optional<Expr> unrounded = Uncast(builder_, x->value());
      if (unrounded && unrounded->dtype() == kFloat) narrow.inputs[0] = x->value();
    }
    return builder_.Add(std::move(narrow));
  }

 private:
  // Whether all terms of a sum share their scales and zero points, and cannot overflow it.
  bool ScalesLeaveSums(const ops::Quantized& x, const ops::Quantized& weights) const {
    if (conv_ == nullptr) {
      return x.values.dim(-1) <= kMaxTerms &&
             AllParts(x.by, [](Expr part) { return part.dim(-1) == 1; }) &&
             AllParts(weights.by, [](Expr part) { return part.dim(-2) == 1; });
    }
    return weights.values.count() / weights.values.dim(0) <= kMaxTerms &&
           AllParts(x.by, [](Expr part) { return part.count() == 1; }) &&
           AllParts(weights.by, [](Expr part) { return part.count() == part.dim(0); });
  }

  bool IsClaimed(const ops::Quantized& x, const ops::Quantized& weights) {
    if (!is_on_host_) return conv_ == nullptr;
    composites::FusedProduct fused{product_.primitive, Program::Copy(DType::kInt32, kFloat)};
    *EpilogueOf(fused.product) = {};
    const Node node{fused.ToComposite(), {x.values.value(), weights.values.value()}, product_.type};
    return claims_.HasKernelFor(builder_.graph(), node);
  }

  Expr Sums(const ops::Quantized& x, const ops::Quantized& weights) const {
    if (conv_ == nullptr) {
      return ops::IntegerMatMul(x.values, x.by.zero_point, weights.values, weights.by.zero_point);
    }
    return ops::IntegerConv(x.values, x.by.zero_point, weights.values, weights.by.zero_point,
                            conv_->window, conv_->groups);
  }

  Builder& builder_;
  const Node& product_;
  const prim::Conv* conv_;
  CompositeClaims& claims_;
  const bool is_on_host_;
};

}  // namespace

Graph NarrowOperands(Graph graph, const Backend& backend) {
  const auto has_computed_weights = [&](const Node& node) {
    return Is<prim::Conv, prim::MatMul>(node.primitive) && node.type.dtype == kFloat &&
           graph[node.inputs[1]].type.dtype == kFloat &&
           Is<prim::Map>(graph[Viewed(graph, node.inputs[1]).base].primitive);
  };
  if (std::ranges::none_of(graph.nodes, has_computed_weights)) return graph;
  const std::vector<bool> is_constant = FindFoldable(graph);
  const auto is_candidate = [&](const Node& node) {
    return has_computed_weights(node) && is_constant[node.inputs[1]];
  };
  if (std::ranges::none_of(graph.nodes, is_candidate)) return graph;

  CompositeClaims claims(backend);
  return Prune(Rewrite(graph, [&](Builder& builder, Value value, Node node) {
    if (is_candidate(graph[value])) {
      Narrower narrower(builder, node, claims, backend.device().is_host());
      if (const std::optional<Value> integers = narrower.InIntegers()) return *integers;
      if (const std::optional<Value> halves = narrower.In16Bits()) return *halves;
    }
    return builder.Add(std::move(node));
  }));
}

}  // namespace opserve
