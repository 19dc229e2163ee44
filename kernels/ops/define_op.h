// Makes an OpDef from a plain struct, whose fields are the op's attributes. It has
//
//   void Attrs(AttrVisitor&);                        if there are any
//   absl::Status Check() const;                      if some of their values exclude others
//   absl::StatusOr<Expr> Lower(Expr x, ...) const;
//
// Lower checks its inputs and builds the result, which also gives the result's type. It takes an
// Expr for each input, a std::optional for an optional one and a std::span for a variadic one,
// after a Lowering& if it needs that. It returns an Expr or Exprs, in a StatusOr if it can fail.
// Optional outputs that the caller does not want are dropped, and cost nothing. The inputs of
// an elementwise op are known to broadcast.
//
// Lower sees static sizes. With `static constexpr bool kTakesDynamicSizes = true`, and for an
// elementwise op of MindSpore's, it also runs when a network is created, on sizes that may be
// kDynamic. Expr and the checks in lib pass those on; see Lowering::types_only for the rest.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "kernels/ops/lib/expr.h"
#include "kernels/ops/op.h"

namespace opserve::ops {

// For a schema's list of inputs, in which a bare name is data.
inline InputSchema Mixed(std::string_view name) { return {name, Role::kMixed}; }
inline InputSchema Exact(std::string_view name, std::vector<DType> dtypes) {
  return {name, Role::kExact, std::move(dtypes)};
}
inline InputSchema Index(std::string_view name) { return Exact(name, IndexDTypes()); }
inline InputSchema Mask(std::string_view name) { return Exact(name, {DType::kBool}); }
InputSchema Optional(InputSchema input);
InputSchema OneOrMore(InputSchema input);
InputSchema ZeroOrMore(InputSchema input);

// For the checks that draw calls; see InputSchema.
InputSchema Shaped(InputSchema input, std::string_view axes);
InputSchema Indexing(InputSchema input, char axis);
InputSchema Within(InputSchema input, Domain domain);

// The key of a random op, as prim::RandomBits takes it. A front end supplies a new one each call.
inline InputSchema RandomKey() { return Shaped(Exact("key", {DType::kUint32}), "6"); }

// Domains, for data that is summed, and for data that is multiplied or raised to a power.
inline constexpr Domain kTerms{.edges = Domain::Edges::kOutlier};
inline constexpr Domain kSmall{-3, 3, Domain::Edges::kNone};
inline constexpr Domain kPositive{0.25, 4, Domain::Edges::kNone};
inline constexpr Domain kProbability{0.05, 0.95, Domain::Edges::kNone};

// A value that has only a type, for Lowering::types_only.
inline Expr Placeholder(Lowering& lowering, TensorType type) {
  return {lowering, lowering.Input(std::move(type))};
}

namespace internal {

// Hands out a call's inputs as the parameters of a Lower, in their order.
class Arguments {
 public:
  Arguments(Lowering& lowering, const OpSchema& schema, std::span<const Value> inputs)
      : lowering_(lowering), schema_(schema), inputs_(inputs) {}

  // For an elementwise op, so that its formula need not ask.
  absl::Status CheckBroadcast() const;

  Lowering& Next(std::type_identity<Lowering&>) { return lowering_; }
  Expr Next(std::type_identity<Expr>) { return {lowering_, inputs_[next_++]}; }
  std::optional<Expr> Next(std::type_identity<std::optional<Expr>>);
  std::span<const Expr> Next(std::type_identity<std::span<const Expr>>);

  // Those of the results that the caller wants, once their types are checked.
  absl::StatusOr<Values> Outputs(std::span<const Expr> results) const;
  absl::StatusOr<Values> Outputs(Expr result) const { return Outputs({&result, 1}); }
  template <typename T>
  absl::StatusOr<Values> Outputs(const absl::StatusOr<T>& results) const {
    if (!results.ok()) return results.status();
    return Outputs(*results);
  }

 private:
  Lowering& lowering_;
  const OpSchema& schema_;
  std::span<const Value> inputs_;
  size_t next_ = 0;
  Exprs rest_;
};

template <typename Rules>
class OpFromRules final : public Op {
 public:
  OpFromRules(std::shared_ptr<const OpSchema> schema, Rules rules)
      : schema_(std::move(schema)), rules_(std::move(rules)) {}

  const OpSchema& schema() const override { return *schema_; }

  absl::StatusOr<Values> Lower(Lowering& lowering, std::span<const Value> inputs) const override {
    Arguments arguments(lowering, *schema_, inputs);
    if (schema_->family == Family::kElementwise) RETURN_IF_ERROR(arguments.CheckBroadcast());
    return arguments.Outputs(Call(&Rules::Lower, arguments));
  }

 private:
  template <typename Result, typename Owner, typename... Parameters>
  Result Call(Result (Owner::*)(Parameters...) const, Arguments& arguments) const {
    // Braces evaluate from left to right, which the arguments of a call need not.
    return std::apply(
        [&](Parameters... all) { return rules_.Lower(all...); },
        std::tuple<Parameters...>{arguments.Next(std::type_identity<Parameters>())...});
  }

  std::shared_ptr<const OpSchema> schema_;
  Rules rules_;
};

}  // namespace internal

// The fields of `defaults` are the attributes' defaults.
template <typename Rules>
OpDef DefineOp(OpSchema schema, const Rules& defaults) {
  if (schema.is_onnx()) {
    schema.shapes = OutputShapes::kFromValues;
  } else if (schema.family == Family::kElementwise || requires { Rules::kTakesDynamicSizes; }) {
    schema.shapes = OutputShapes::kFromTypes;
  }
  AttrVisitor describer(schema.attributes);
  Visited(defaults, describer);
  auto create = [defaults, shared = std::make_shared<const OpSchema>(schema)](
                    const Attrs& attrs) -> absl::StatusOr<std::unique_ptr<const Op>> {
    AttrVisitor parser(attrs);
    Rules rules = Visited(defaults, parser);
    RETURN_IF_ERROR(parser.Finish());
    if constexpr (requires { rules.Check(); }) RETURN_IF_ERROR(rules.Check());
    return std::make_unique<internal::OpFromRules<Rules>>(shared, std::move(rules));
  };
  return {std::move(schema), std::move(create), ResolverOf(defaults)};
}

// An elementwise op of one input and no attributes.
OpDef DefineUnary(std::string_view name, std::vector<DType> dtypes, std::string_view doc,
                  std::function<Expr(Expr)> function, Domain domain = {});
OpDef DefineUnary(std::string_view name, std::vector<DType> dtypes, std::string_view doc,
                  Opcode opcode, Domain domain = {});

}  // namespace opserve::ops
