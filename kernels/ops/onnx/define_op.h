// Makes an OpDef from a plain struct, which has
//
//   void Attrs(AttrVisitor&);                            if it has attributes
//   absl::Status Check() const;                          if some of their values exclude others
//   absl::StatusOr<Expr> Lower(Expr x, ...) const;
//
// Shapes may depend on the values of operands, so there is no Infer: Lower checks and lowers at
// once, on static sizes. Its parameters are Exprs, a std::optional for each optional input, or else
// one std::span, or one Lowering& where there is no input. An op with several outputs returns
// Exprs. Those that the caller does not want are dropped, and cost nothing.
#pragma once

#include <optional>
#include <utility>

#include "kernels/ops/lib/operands.h"

namespace opserve::onnx_ops {
namespace internal {

using Lower = std::function<absl::StatusOr<Exprs>(Lowering&, const OpSignature&, const Exprs&)>;

OpDef Define(const OpSignature& signature, std::vector<AttrInfo> attributes,
             std::function<absl::StatusOr<Lower>(const Attrs&)> parse);

template <typename Parameter>
decltype(auto) ArgumentAt(size_t index, Lowering& lowering, const OpSignature& signature,
                          const Exprs& inputs) {
  if constexpr (std::is_same_v<Parameter, Lowering&>) {
    return (lowering);
  } else if constexpr (std::is_same_v<Parameter, Expr>) {
    return inputs[index];
  } else if constexpr (std::is_same_v<Parameter, std::optional<Expr>>) {
    const bool is_given =
        index < inputs.size() && !signature.IsLeftOut(index, inputs[index].type());
    return is_given ? Parameter(inputs[index]) : std::nullopt;
  } else {
    return Parameter(inputs);
  }
}

absl::StatusOr<Exprs> AsOutputs(const absl::StatusOr<Expr>& output);
inline absl::StatusOr<Exprs> AsOutputs(absl::StatusOr<Exprs> outputs) { return outputs; }

template <typename Rules, typename Result, typename... Parameters>
Lower Bind(Rules rules, Result (Rules::*)(Parameters...) const) {
  return [rules = std::move(rules)](Lowering& lowering, const OpSignature& signature,
                                    const Exprs& inputs) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return AsOutputs(rules.Lower(ArgumentAt<Parameters>(kIndex, lowering, signature, inputs)...));
    }(std::index_sequence_for<Parameters...>{});
  };
}

}  // namespace internal

// The fields of `defaults` are the attributes' defaults.
template <typename Rules>
OpDef DefineOp(const OpSignature& signature, const Rules& defaults) {
  AttrVisitor describer;
  Visited(defaults, describer);
  OpDef op = internal::Define(signature, describer.infos(),
                              [defaults](const Attrs& attrs) -> absl::StatusOr<internal::Lower> {
                                AttrVisitor parser(attrs);
                                Rules rules = Visited(defaults, parser);
                                RETURN_IF_ERROR(parser.Finish());
                                if constexpr (requires { rules.Check(); }) {
                                  RETURN_IF_ERROR(rules.Check());
                                }
                                return internal::Bind(std::move(rules), &Rules::Lower);
                              });
  op.resolve = ResolverOf(defaults);
  return op;
}

}  // namespace opserve::onnx_ops
