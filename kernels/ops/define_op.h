// Makes an OpDef from a plain struct, which has
//
//   void Attrs(AttrVisitor&);                                  if it has attributes
//   absl::StatusOr<TensorType> Infer(const TensorType& x, ...) const;
//   Value Lower(Builder&, Value x, ...) const;
//
// A last parameter may be a std::optional, or the only one a std::span. An op with several outputs
// returns Types and Values.
#pragma once

#include <optional>
#include <utility>

#include "kernels/ops/op.h"

namespace opserve {
namespace internal {

template <typename Parameter, typename T>
Parameter ArgumentAt(std::span<const T> inputs, size_t index) {
  if constexpr (std::is_same_v<Parameter, std::span<const T>>) {
    return inputs;
  } else if constexpr (std::is_same_v<Parameter, std::optional<T>>) {
    return index < inputs.size() ? Parameter(inputs[index]) : std::nullopt;
  } else {
    return inputs[index];
  }
}

// Calls `call` with one argument per type of `Parameters`, taken from `inputs`.
template <typename... Parameters, typename T, typename Call>
auto Spread(std::span<const T> inputs, Call call) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return call(ArgumentAt<std::remove_cvref_t<Parameters>>(inputs, kIndex)...);
  }(std::index_sequence_for<Parameters...>{});
}

template <typename Rules>
class OpFromRules final : public Op {
 public:
  OpFromRules(std::shared_ptr<const OpSignature> signature, Rules rules)
      : signature_(std::move(signature)), rules_(std::move(rules)) {}

  const OpSignature& signature() const override { return *signature_; }

  absl::StatusOr<Types> Infer(std::span<const TensorType> inputs) const override {
    RETURN_IF_ERROR(signature_->Check(inputs));
    ASSIGN_OR_RETURN(auto inferred, CallInfer(&Rules::Infer, inputs));
    Types outputs{std::move(inferred)};
    for (const TensorType& type : outputs)
      RETURN_IF_ERROR(ValidateType(type, Sizes::kMayBeDynamic));
    return outputs;
  }

  absl::StatusOr<Values> Lower(Lowering& lowering, std::span<const Value> inputs) const override {
    return Values{CallLower(&Rules::Lower, lowering, inputs)};
  }

 private:
  template <typename Result, typename... Parameters>
  Result CallInfer(Result (Rules::*)(Parameters...) const,
                   std::span<const TensorType> inputs) const {
    return Spread<Parameters...>(inputs, [&](const auto&... all) { return rules_.Infer(all...); });
  }

  template <typename Result, typename... Parameters>
  Result CallLower(Result (Rules::*)(Builder&, Parameters...) const, Builder& builder,
                   std::span<const Value> inputs) const {
    return Spread<Parameters...>(inputs,
                                 [&](auto... all) { return rules_.Lower(builder, all...); });
  }

  std::shared_ptr<const OpSignature> signature_;
  Rules rules_;
};

}  // namespace internal

// The fields of `defaults` are the attributes' defaults.
template <typename Rules>
OpDef DefineOp(const OpSignature& signature, const Rules& defaults) {
  AttrVisitor describer;
  Visited(defaults, describer);
  return {signature, describer.infos(),
          [defaults, shared = std::make_shared<const OpSignature>(signature)](
              const Attrs& attrs) -> absl::StatusOr<std::unique_ptr<const Op>> {
            AttrVisitor parser(attrs);
            Rules rules = Visited(defaults, parser);
            RETURN_IF_ERROR(parser.Finish());
            return std::make_unique<internal::OpFromRules<Rules>>(shared, std::move(rules));
          },
          ResolverOf(defaults)};
}

}  // namespace opserve
