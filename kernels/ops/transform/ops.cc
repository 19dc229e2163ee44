#include "kernels/ops/transform/ops.h"

#include <algorithm>
#include <utility>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/transform/nested_lowering.h"
#include "kernels/ops/transform/transform.h"

namespace opserve::ops {
namespace {

constexpr int kMaxNesting = 16;
constexpr std::string_view kInnerPrefix = "op.";
constexpr Integer kPosition{0, 1 << 16};

struct OpName {
  AttrType Type() const { return {AttrType::Kind::kOp}; }
  std::optional<std::string> Parse(const Attr& attr) const {
    const auto* name = std::get_if<std::string>(&attr.value);
    return name != nullptr ? std::optional(*name) : std::nullopt;
  }
};

absl::Status CheckDistinct(std::string_view name, Dims positions) {
  if (positions.empty()) return BadAttribute(name, "must not be empty");
  std::ranges::sort(positions);
  const auto twice = std::ranges::adjacent_find(positions);
  return twice == positions.end() ? absl::OkStatus() : BadAttribute(name, "has {} twice", *twice);
}

absl::Status CheckBelow(std::string_view name, const Dims& positions, size_t count,
                        std::string_view what) {
  if (std::cmp_less(std::ranges::max(positions), count)) return absl::OkStatus();
  return BadAttribute(name, "must be positions among the op's {} {}, got {}", count, what,
                      positions);
}

// The rules of a transform are like an op's. They also have these attributes.
struct Wrapper {
  std::string op;
  int64_t outputs = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("op", op, OpName(), "The op. Each of its attributes is given as op.NAME.");
    v.Optional("outputs", outputs, kPosition, "How many outputs the op gives. 0 is its default.");
  }
};

struct VjpRules : Wrapper {
  Dims of = {0}, wrt = {0};

  void Attrs(AttrVisitor& v) {
    Wrapper::Attrs(v);
    v.Optional("of", of, Integers{kPosition}, "The op's outputs that have cotangents.");
    v.Optional("wrt", wrt, Integers{kPosition}, "The op's inputs whose gradients are given.");
  }

  absl::Status Check() const {
    RETURN_IF_ERROR(CheckDistinct("of", of));
    return CheckDistinct("wrt", wrt);
  }

  absl::StatusOr<OpSchema> SchemaOfCall(const Op& inner, size_t input_count) const {
    const size_t primals = input_count - std::min(input_count, of.size());
    ASSIGN_OR_RETURN(const CallSchema wrapped, CallSchema::Of(inner, primals));
    const std::vector<InputSchema>& taken = wrapped->inputs;
    if (input_count < wrapped->required_inputs() + of.size() ||
        (primals > taken.size() && (taken.empty() || !IsVariadic(taken.back().arity)))) {
      return Error(Reason::kInvalidRequest,
                   "the inputs are the op's ({}), then a cotangent for each of {}, but the number "
                   "given is {}",
                   fmt::join(taken, ", "), of, input_count);
    }
    RETURN_IF_ERROR(CheckBelow("wrt", wrt, primals, "inputs"));
    OpSchema schema = *wrapped;
    schema.inputs.clear();
    for (size_t i = 0; i < primals; ++i) {
      Arity& arity = schema.inputs.emplace_back(wrapped->InputAt(i)).arity;
      if (IsVariadic(arity)) arity = Arity::kOne;
    }
    schema.inputs.insert(schema.inputs.end(), of.size(),
                         {"cotangent", Role::kMixed, WithComplex(AnyDTypes())});
    return schema;
  }

  // Whatever the op's outputs are.
  std::optional<Types> TypesFrom(std::span<const TensorType> inputs) const {
    Types types;
    types.reserve(wrt.size());
    for (const int64_t position : wrt) types.push_back(inputs[position]);
    return types;
  }

  absl::StatusOr<Values> Lower(Lowering& outer, const Op& inner,
                               std::span<const Value> inputs) const {
    NestedLowering nested(
        outer, {.output_count = static_cast<size_t>(outputs), .is_differentiated = true});
    Exprs all, primals;
    for (const Value input : inputs) all.emplace_back(nested, nested.Import({input, false}));
    for (const int64_t position : wrt) primals.push_back(all[position]);
    const auto formula = [&](std::span<const Expr> watched) -> absl::StatusOr<Exprs> {
      Values arguments = ValuesOf(std::span(all).first(all.size() - of.size()));
      for (size_t i = 0; i < wrt.size(); ++i) arguments[wrt[i]] = watched[i].value();
      ASSIGN_OR_RETURN(const Values results, nested.Call(inner, arguments));
      RETURN_IF_ERROR(CheckBelow("of", of, results.size(), "outputs"));
      Exprs chosen;
      for (const int64_t position : of) chosen.emplace_back(nested, results[position]);
      return chosen;
    };
    ASSIGN_OR_RETURN(const Exprs gradients, Vjp(formula, primals, std::span(all).last(of.size())));
    Values results;
    for (const Expr gradient : gradients) {
      ASSIGN_OR_RETURN(const Batched exported, nested.Export(gradient.value()));
      results.push_back(exported.value);
    }
    return results;
  }
};

struct VmapRules : Wrapper {
  Dims mapped = {0};

  void Attrs(AttrVisitor& v) {
    Wrapper::Attrs(v);
    v.Optional("mapped", mapped, Integers{kPosition},
               "The inputs that are sliced on their first axis. The others are shared.");
  }

  absl::Status Check() const { return CheckDistinct("mapped", mapped); }

  absl::StatusOr<OpSchema> SchemaOfCall(const Op& inner, size_t input_count) const {
    RETURN_IF_ERROR(CheckBelow("mapped", mapped, input_count, "inputs"));
    ASSIGN_OR_RETURN(const CallSchema wrapped, CallSchema::Of(inner, input_count));
    return *wrapped;
  }

  std::optional<Types> TypesFrom(std::span<const TensorType>) const { return std::nullopt; }

  absl::StatusOr<Values> Lower(Lowering& outer, const Op& inner,
                               std::span<const Value> inputs) const {
    std::vector<bool> is_mapped(inputs.size());
    const TensorType first = outer.type(inputs[mapped[0]]);
    for (const int64_t position : mapped) {
      const TensorType type = outer.type(inputs[position]);
      if (type.rank() == 0) {
        return Error(Reason::kInvalidVmap, "input {} is mapped, but {} has no axis", position,
                     type);
      }
      if (type.dim(0) != first.dim(0)) {
        return Error(Reason::kInvalidVmap,
                     "the mapped inputs must have one size on their first axis, got {} and {}",
                     first, type);
      }
      is_mapped[position] = true;
    }
    const int64_t slices = first.dim(0);
    const size_t output_count = outputs > 0 ? outputs : outer.output_count();
    NestedLowering nested(outer, {.output_count = output_count, .slices = slices});
    Values arguments;
    Types types;
    types.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      types.push_back(
          nested.type(arguments.emplace_back(nested.Import({inputs[i], is_mapped[i]}))));
    }
    // A stack of no scalars passes for an optional input that is left out, and so goes unchecked.
    if (slices == 0) {
      ASSIGN_OR_RETURN(const CallSchema schema, CallSchema::Of(inner, inputs.size()));
      RETURN_IF_ERROR(schema->Check(types));
    }
    ASSIGN_OR_RETURN(Values results, nested.Call(inner, arguments));
    for (Value& result : results) {
      RETURN_IF_ERROR(ValidateType(Stacked(nested.type(result), slices)));
      ASSIGN_OR_RETURN(const Batched exported, nested.Export(result));
      result = Stack(outer, exported, slices);
    }
    return results;
  }
};

template <typename Rules>
class TransformFromRules final : public Transform {
 public:
  TransformFromRules(OpSchema schema, Rules rules, std::unique_ptr<const Op> inner)
      : schema_(std::move(schema)), rules_(std::move(rules)), inner_(std::move(inner)) {
    if (inner_->schema().shapes == OutputShapes::kFromValues) {
      schema_.shapes = OutputShapes::kFromValues;
    }
  }

  const OpSchema& schema() const override { return schema_; }

  absl::StatusOr<OpSchema> SchemaOfCall(size_t input_count) const override {
    return rules_.SchemaOfCall(*inner_, input_count);
  }

  absl::StatusOr<Values> Lower(Lowering& lowering, std::span<const Value> inputs) const override {
    return rules_.Lower(lowering, *inner_, inputs);
  }

  absl::StatusOr<std::optional<Types>> Infer(std::span<const TensorType> inputs,
                                             size_t output_count) const override {
    ASSIGN_OR_RETURN(const OpSchema schema, SchemaOfCall(inputs.size()));
    RETURN_IF_ERROR(schema.Check(inputs));
    ASSIGN_OR_RETURN(std::optional<Types> lowered, Op::Infer(inputs, output_count));
    return lowered ? std::move(lowered) : rules_.TypesFrom(inputs);
  }

 private:
  OpSchema schema_;
  const Rules rules_;
  const std::unique_ptr<const Op> inner_;
};

// A transform's own attributes, and those of its op with no prefix.
std::pair<Attrs, Attrs> SplitAttrs(const Attrs& attrs) {
  std::pair<Attrs, Attrs> parts;
  for (const auto& [name, attr] : attrs) {
    if (name.starts_with(kInnerPrefix)) {
      parts.second.emplace(name.substr(kInnerPrefix.size()), attr);
    } else {
      parts.first.emplace(name, attr);
    }
  }
  return parts;
}

absl::Status CheckNesting(const Attrs& attrs) {
  std::string too_deep;
  for (int depth = 0; depth < kMaxNesting; ++depth) too_deep += kInnerPrefix;
  if (!attrs.contains(too_deep + "op")) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "Vjp and Vmap nest deeper than the fixed limit of {}",
               kMaxNesting);
}

template <typename Rules>
OpDef DefineTransform(OpLookup lookup, std::string_view name, std::string_view outputs,
                      std::string_view doc) {
  OpSchema schema{.name = name,
                  .inputs = {OneOrMore(Mixed("inputs"))},
                  .dtypes = WithComplex(AnyDTypes()),
                  .doc = doc,
                  .outputs = {{outputs, Arity::kOneOrMore}}};
  AttrVisitor describer(schema.attributes);
  Visited(Rules(), describer);
  auto create = [lookup, schema](const Attrs& attrs) -> absl::StatusOr<std::unique_ptr<const Op>> {
    RETURN_IF_ERROR(CheckNesting(attrs));
    const auto [own, passed_on] = SplitAttrs(attrs);
    AttrVisitor parser(own);
    Rules rules = Visited(Rules(), parser);
    RETURN_IF_ERROR(parser.Finish());
    RETURN_IF_ERROR(rules.Check());
    ASSIGN_OR_RETURN(std::unique_ptr<const Op> inner, lookup.create(rules.op, passed_on));
    if (!inner->schema().subgraphs.empty()) {
      return BadAttribute("op", "must run no subgraphs, got {}", rules.op);
    }
    return std::make_unique<TransformFromRules<Rules>>(schema, std::move(rules), std::move(inner));
  };
  auto resolve = [lookup](const Attrs& attrs) {
    const auto [own, passed_on] = SplitAttrs(attrs);
    Attrs resolved;
    AttrVisitor parser(own, &resolved);
    for (auto& [key, attr] : lookup.find(Visited(Rules(), parser).op)->resolve(passed_on)) {
      resolved.emplace(std::string(kInnerPrefix) + key, std::move(attr));
    }
    return resolved;
  };
  return {std::move(schema), std::move(create), std::move(resolve)};
}

}  // namespace

std::vector<OpDef> TransformOps(OpLookup lookup) {
  return {
      DefineTransform<VjpRules>(
          lookup, "Vjp", "gradients",
          "The vector-Jacobian product of another op. It takes that op's inputs, then a cotangent "
          "for each output in `of`, and gives the gradient of each input in `wrt`."),
      DefineTransform<VmapRules>(
          lookup, "Vmap", "outputs",
          "Runs another op on each slice of the `mapped` inputs, and stacks each of its outputs."),
      DefineUnary("StopGradient", WithComplex(AnyDTypes()), "x, through which no gradient passes.",
                  StopGradient),
  };
}

}  // namespace opserve::ops
