#include "kernels/compiler/passes/expand_complex.h"

#include "kernels/compiler/passes/complex_math.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ops/lib/shape.h"

namespace opserve {
namespace {

using ops::Expr;
using ops::Exprs;
using prim::Reduction;

absl::Status NoMeaning(std::string_view what) {
  return Error(Reason::kDtypeMismatch, "{} does not take complex numbers", what);
}

Types AsReal(Types types) {
  for (TensorType& type : types) type = type.AsReal();
  return types;
}

Parts SliceOf(Parts z, int axis, int64_t start, int64_t size) {
  return {z.real.Slice(axis, start, size), z.imag.Slice(axis, start, size)};
}

Parts ProductAlong(Parts z, int axis) {
  while (z.real.dim(axis) > 1) {
    const int64_t half = z.real.dim(axis) / 2;
    const Parts pairs = SliceOf(z, axis, 0, half) * SliceOf(z, axis, half, half);
    const Parts odd = SliceOf(z, axis, 2 * half, z.real.dim(axis) % 2);
    z = {Concat(Exprs{pairs.real, odd.real}, axis), Concat(Exprs{pairs.imag, odd.imag}, axis)};
  }
  return z;
}

class Expansion {
 public:
  explicit Expansion(const Graph& graph) : graph_(graph), builder_(AsReal(graph.input_types)) {}

  absl::StatusOr<Graph> Run(Origins& culprit) && {
    for (const Node& node : graph_.nodes) {
      builder_.SetOrigins(node.origins);
      culprit = node.origins;
      ASSIGN_OR_RETURN(const Expanded expanded, Expand(node));
      values_.push_back(expanded);
    }
    Values outputs;
    for (const Value output : graph_.outputs) {
      builder_.SetOrigins(graph_[output].origins);
      outputs.push_back(Interleaved(output));
    }
    return Prune(std::move(builder_).Finish(std::move(outputs)));
  }

 private:
  // A real value is all three.
  struct Expanded {
    std::optional<Value> interleaved;  // If that is how it was made.
    Parts parts;
  };

  bool IsComplexValue(Value value) const { return IsComplex(graph_[value].type.dtype); }
  Parts PartsOf(Value value) const { return values_[value].parts; }

  Value Interleaved(Value value) {
    std::optional<Value>& made = values_[value].interleaved;
    if (made) return *made;
    const auto [real, imag] = PartsOf(value);
    const Expr pairs = ops::Stack(Exprs{real.Flat(), imag.Flat()}, 1);
    return made.emplace(pairs.Reshape(graph_[value].type.AsReal().shape).value());
  }

  Expanded OfInterleaved(Value value, const TensorType& type) {
    const Expr x(builder_, value);
    if (!IsComplex(type.dtype)) return {value, {x, x}};
    const auto part = [&](int index) { return x.Slice(type.rank(), index, 1).Reshape(type.shape); };
    return {value, {part(0), part(1)}};
  }

  static Expanded OfParts(Parts z, const TensorType& type) {
    const Expr real = z.real.Broadcast(type.shape);
    if (!IsComplex(type.dtype)) return {real.value(), {real, real}};
    return {std::nullopt, {real, z.imag.Broadcast(type.shape)}};
  }

  absl::StatusOr<Expanded> Expand(const Node& node) {
    const bool reads_complex =
        std::ranges::any_of(node.inputs, [&](Value input) { return IsComplexValue(input); });
    if ((!reads_complex && !IsComplex(node.type.dtype)) ||
        Is<prim::Input, prim::Constant, prim::Result, prim::LinearAlgebra>(node.primitive)) {
      return OfInterleaved(OnInterleaved(node), node.type);
    }
    ASSIGN_OR_RETURN(const Parts parts, OnParts(node));
    return OfParts(parts, node.type);
  }

  Value OnInterleaved(Node node) {
    if (auto* constant = std::get_if<prim::Constant>(&node.primitive)) {
      constant->tensor = constant->tensor.AsReal();
    } else if (auto* algebra = std::get_if<prim::LinearAlgebra>(&node.primitive)) {
      algebra->has_parts |= IsComplex(node.type.dtype);
    }
    for (Value& input : node.inputs) input = Interleaved(input);
    node.type = node.type.AsReal();
    node.extra_types = AsReal(std::move(node.extra_types));
    return builder_.Add(std::move(node));
  }

  absl::StatusOr<Parts> OnParts(const Node& node) {
    const Primitive& primitive = node.primitive;
    const Parts x = PartsOf(node.inputs[0]), other = PartsOf(node.inputs.back());
    if (Is<prim::Complex>(primitive)) return Parts{x.real, other.real};
    if (Is<prim::ImaginaryPart>(primitive)) return Parts{x.imag, x.imag};
    if (const auto* map = std::get_if<prim::Map>(&primitive)) return Evaluate(map->program, node);
    if (const auto* reduce = std::get_if<prim::Reduce>(&primitive)) return Reduce(*reduce, node);
    if (Is<prim::MatMul>(primitive) && node.inputs.size() == 2 &&
        !EpilogueOf(primitive)->is_activated()) {
      return Parts{MatMul(x.real, other.real) - MatMul(x.imag, other.imag),
                   MatMul(x.real, other.imag) + MatMul(x.imag, other.real)};
    }
    const auto* scatter = std::get_if<prim::Scatter>(&primitive);
    if (IsView(primitive) || Is<prim::Pad, prim::Concat, prim::Gather, prim::CumSum>(primitive) ||
        (scatter != nullptr && scatter->reduction.value_or(Reduction::kSum) == Reduction::kSum)) {
      return Parts{OnOnePart(node, &Parts::real), OnOnePart(node, &Parts::imag)};
    }
    return NoMeaning(scatter != nullptr ? "this reduction" : NameOf(primitive));
  }

  // For a primitive that is linear in its complex inputs.
  Expr OnOnePart(const Node& node, Expr Parts::* part) {
    Values inputs;
    for (const Value input : node.inputs) inputs.push_back((PartsOf(input).*part).value());
    const TensorType type = node.type.WithDType(PartOf(node.type.dtype));
    return {builder_, builder_.Add(node.primitive, std::move(inputs), type)};
  }

  absl::StatusOr<Parts> Reduce(const prim::Reduce& reduce, const Node& node) {
    ASSIGN_OR_RETURN(const Parts produced, Evaluate(reduce.producer, node));
    Parts z = OfParts(produced, {node.type.dtype, reduce.domain}).parts;
    if (reduce.reduction == Reduction::kSum || reduce.reduction == Reduction::kMean) {
      return Parts{z.real.Reduce(reduce.reduction, reduce.axes),
                   z.imag.Reduce(reduce.reduction, reduce.axes)};
    }
    if (reduce.reduction != Reduction::kProd) return NoMeaning("an extreme");
    for (const int64_t axis : reduce.axes) z = ProductAlong(z, static_cast<int>(axis));
    return z;
  }

  absl::StatusOr<Parts> Evaluate(const Program& program, const Node& node) {
    std::vector<Parts> results;
    results.reserve(program.instructions.size());
    for (const auto& [opcode, dtype, a, b, c, constant] : program.instructions) {
      if (opcode == Opcode::kInput) {
        results.push_back(PartsOf(node.inputs[a]));
      } else if (opcode == Opcode::kConstant) {
        const Expr number(builder_, builder_.Scalar(PartOf(dtype), constant));
        results.push_back({number, number.Scalar(0)});
      } else if (opcode == Opcode::kCast) {
        results.push_back(Cast(results[a], program.instructions[a].dtype, dtype));
      } else {
        const std::array all = {results[a], results[b], results[c]};
        const std::span operands = std::span<const Parts>(all).first(OperandCount(opcode));
        const std::optional<Parts> result =
            IsComplex(dtype) ? ApplyToParts(opcode, operands) : ApplyToReals(opcode, operands);
        if (!result) return NoMeaning(TraitsOf(opcode).name);
        results.push_back(*result);
      }
    }
    return results.back();
  }

  Parts ApplyToReals(Opcode opcode, std::span<const Parts> operands) {
    Values reals;
    for (const Parts& operand : operands) reals.push_back(operand.real.value());
    const Expr result(builder_, builder_.Apply(opcode, reals));
    return {result, result};
  }

  static Parts Cast(Parts z, DType from, DType to) {
    const Expr real =
        (IsComplex(from) && to == DType::kBool ? IsNonzero(z) : z.real).Cast(PartOf(to));
    return {real, IsComplex(from) ? z.imag.Cast(PartOf(to)) : real.Scalar(0)};
  }

  const Graph& graph_;
  Builder builder_;
  std::vector<Expanded> values_;  // By those of `graph_`.
};

}  // namespace

bool HasComplex(const Graph& graph) {
  return std::ranges::any_of(graph.input_types, IsComplex, &TensorType::dtype) ||
         std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return IsComplex(node.type.dtype); });
}

absl::StatusOr<Graph> ExpandComplex(const Graph& graph, Origins& culprit) {
  return Expansion(graph).Run(culprit);
}

}  // namespace opserve
