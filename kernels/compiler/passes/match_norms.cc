#include "kernels/compiler/passes/match_norms.h"

#include <algorithm>

#include "kernels/compiler/passes/inline_composites.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ir/composites.h"
#include "kernels/ops/lib/norm.h"

namespace opserve {
namespace {

using enum Opcode;
using prim::Reduction;
using Pair = std::array<Value, 2>;

struct Match {
  std::string_view name;
  Values inputs;
  int first_axis;
  double epsilon = 0;
};

// Of the last axes of a tensor.
struct RowReduction {
  Value x;
  int first_axis;
};

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph) {}

  std::optional<Match> EndingAt(Value value) const {
    for (const auto [scaled, bias] : OperandsOf(value, kAdd)) {
      std::optional<Match> norm = ScaledNorm(scaled);
      if (!norm || norm->name != composites::kLayerNorm || !IsRow(bias, *norm)) continue;
      norm->inputs.push_back(bias);
      return norm;
    }
    std::optional<Match> norm = ScaledNorm(value);
    return norm ? norm : Softmax(value);
  }

 private:
  // Both ways round, if the operation commutes.
  absl::InlinedVector<Pair, 2> OperandsOf(Value value, Opcode opcode) const {
    if (SoleOperation(graph_[value]) != opcode) return {};
    const Value a = graph_[value].inputs.front(), b = graph_[value].inputs.back();
    if (opcode == kAdd || opcode == kMul) return {{a, b}, {b, a}};
    return {{a, b}};
  }

  std::optional<double> ScalarOf(Value value) const {
    const auto* constant = std::get_if<prim::Constant>(&graph_[value].primitive);
    if (constant == nullptr || graph_[value].type.element_count() != 1) return std::nullopt;
    return constant->tensor.ToValues()[0];
  }

  std::optional<RowReduction> Reduced(Value value, Reduction reduction) const {
    const auto* reduce = std::get_if<prim::Reduce>(&graph_[value].primitive);
    if (reduce == nullptr || reduce->reduction != reduction || !reduce->producer.is_identity()) {
      return std::nullopt;
    }
    const auto first = static_cast<int>(reduce->axes.front());
    if (Product(std::span(graph_[value].type.shape).subspan(first)) != 1) return std::nullopt;
    return RowReduction{graph_[value].inputs[0], first};
  }

  // The x of x - reduction(x).
  std::optional<Value> Shifted(Value value, Reduction reduction, int first_axis) const {
    for (const auto [x, amount] : OperandsOf(value, kSub)) {
      const std::optional<RowReduction> rows = Reduced(amount, reduction);
      if (rows && rows->x == x && rows->first_axis == first_axis) return x;
    }
    return std::nullopt;
  }

  bool IsSquareOf(Value value, Value x) const {
    const Node& node = graph_[value];
    const auto* map = std::get_if<prim::Map>(&node.primitive);
    if (map == nullptr || node.inputs[0] != x) return false;
    if (SoleOperation(node) == kPow) return ScalarOf(node.inputs[1]) == 2;
    return map->program.instructions.size() == 2 && map->program.instructions[1].opcode == kMul;
  }

  // x / root, where root is sqrt(mean(x * x) + epsilon).
  std::optional<Match> OverRootMeanSquare(Value x, Value root) const {
    for (const auto [sum, unused] : OperandsOf(root, kSqrt)) {
      for (const auto [mean, epsilon] : OperandsOf(sum, kAdd)) {
        const std::optional<RowReduction> rows = Reduced(mean, Reduction::kMean);
        const std::optional<double> number = ScalarOf(epsilon);
        if (!rows || !number || !IsSquareOf(rows->x, x)) continue;
        const std::optional<Value> uncentred = Shifted(x, Reduction::kMean, rows->first_axis);
        return Match{uncentred ? composites::kLayerNorm : composites::kRmsNorm,
                     {uncentred.value_or(x)},
                     rows->first_axis,
                     *number};
      }
    }
    return std::nullopt;
  }

  std::optional<Match> Norm(Value value) const {
    for (const auto [x, root] : OperandsOf(value, kDiv)) return OverRootMeanSquare(x, root);
    for (const auto [x, inverse] : OperandsOf(value, kMul)) {
      for (const auto [one, root] : OperandsOf(inverse, kDiv)) {
        if (ScalarOf(one) == 1) return OverRootMeanSquare(x, root);
      }
    }
    return std::nullopt;
  }

  // Whether it has the sizes of the normalised axes, and no others.
  bool IsRow(Value value, const Match& norm) const {
    Dims row = graph_[norm.inputs[0]].type.shape;
    std::fill_n(row.begin(), norm.first_axis, 1);
    return graph_[value].type.shape == row;
  }

  std::optional<Match> ScaledNorm(Value value) const {
    for (const auto [normal, scale] : OperandsOf(value, kMul)) {
      std::optional<Match> norm = Norm(normal);
      if (!norm || !IsRow(scale, *norm)) continue;
      norm->inputs.push_back(scale);
      return norm;
    }
    return std::nullopt;
  }

  std::optional<Match> Softmax(Value value) const {
    for (const auto [powers, sum] : OperandsOf(value, kDiv)) {
      const std::optional<RowReduction> rows = Reduced(sum, Reduction::kSum);
      if (!rows || rows->x != powers || rows->first_axis != graph_[value].type.rank() - 1) break;
      for (const auto [shifted, unused] : OperandsOf(powers, kExp)) {
        const std::optional<Value> x = Shifted(shifted, Reduction::kMax, rows->first_axis);
        if (x) return Match{composites::kSoftmax, {*x}, rows->first_axis};
      }
    }
    return std::nullopt;
  }

  const Graph& graph_;
};

ops::Expr Emit(Builder& builder, const Match& match) {
  const ops::Expr x(builder, match.inputs[0]);
  if (match.name == composites::kSoftmax) return ops::Softmax(x, match.first_axis);
  const Dims shape = x.shape(), row(shape.begin() + match.first_axis, shape.end());
  const ops::Expr scale = x.Wrap(match.inputs[1]).Reshape(row);
  if (match.name == composites::kRmsNorm) {
    return ops::RmsNormComposite(x, scale, match.first_axis, match.epsilon);
  }
  std::optional<ops::Expr> bias;
  if (match.inputs.size() > 2) bias = x.Wrap(match.inputs[2]).Reshape(row);
  return ops::LayerNorm(x, scale, bias, {match.first_axis, match.epsilon})[0];
}

// Of the nodes from the match's inputs to `value`.
Origins OriginsOf(const Graph& graph, Value value, const Match& match) {
  if (std::ranges::count(match.inputs, value) > 0 || graph[value].inputs.empty()) return {};
  Origins origins = graph[value].origins;
  for (const Value input : graph[value].inputs) {
    origins = MergeOrigins(origins, OriginsOf(graph, input, match));
  }
  return origins;
}

}  // namespace

Graph MatchNorms(Graph graph, const Backend& backend) {
  const auto reduces = [](const Node& node) { return Is<prim::Reduce>(node.primitive); };
  if (std::ranges::none_of(graph.nodes, reduces)) return graph;
  absl::flat_hash_map<Value, Match> matches;
  const Matcher matcher(graph);
  for (Value value = 0; value < graph.size(); ++value) {
    if (!IsFloat(graph[value].type.dtype)) continue;
    if (std::optional<Match> match = matcher.EndingAt(value)) matches[value] = *std::move(match);
  }
  if (matches.empty()) return graph;

  CompositeClaims claims(backend);
  Values replacements;
  return Prune(Rewrite(graph, [&](Builder& builder, Value value, Node node) {
    if (const auto found = matches.find(value); found != matches.end()) {
      Match& match = found->second;
      builder.SetOrigins(OriginsOf(graph, value, match));
      for (Value& input : match.inputs) input = replacements[input];
      const Value whole = Emit(builder, match).value();
      if (claims.HasKernelFor(builder.graph(), builder.graph()[whole])) {
        return replacements.emplace_back(whole);
      }
      builder.SetOrigins(node.origins);
    }
    return replacements.emplace_back(builder.Add(std::move(node)));
  }));
}

}  // namespace opserve
