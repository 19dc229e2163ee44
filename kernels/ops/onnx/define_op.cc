#include "kernels/ops/onnx/define_op.h"

namespace opserve::onnx_ops::internal {
namespace {

class OnnxOp final : public Op {
 public:
  OnnxOp(std::shared_ptr<const OpSignature> signature, internal::Lower lower)
      : signature_(std::move(signature)), lower_(std::move(lower)) {}

  const OpSignature& signature() const override { return *signature_; }

  absl::StatusOr<Types> Infer(std::span<const TensorType> inputs) const override {
    RETURN_IF_ERROR(signature_->Check(inputs));
    return Types();
  }

  absl::StatusOr<Values> Lower(Lowering& lowering, std::span<const Value> inputs) const override {
    Exprs operands;
    for (const Value input : inputs) operands.emplace_back(lowering, input);
    ASSIGN_OR_RETURN(const Exprs results, lower_(lowering, *signature_, operands));

    Values outputs;
    for (const Expr result : results) {
      if (IsOptional(outputs.size()) && outputs.size() >= lowering.output_count()) break;
      RETURN_IF_ERROR(ValidateType(result.type()));
      outputs.push_back(result.value());
    }
    return outputs;
  }

 private:
  bool IsOptional(size_t output) const {
    return output < signature_->outputs.size() && output >= RequiredCount(signature_->outputs);
  }

  std::shared_ptr<const OpSignature> signature_;
  internal::Lower lower_;
};

}  // namespace

OpDef Define(const OpSignature& signature, std::vector<AttrInfo> attributes,
             std::function<absl::StatusOr<Lower>(const Attrs&)> parse) {
  return {signature, std::move(attributes),
          [parse = std::move(parse), shared = std::make_shared<const OpSignature>(signature)](
              const Attrs& attrs) -> absl::StatusOr<std::unique_ptr<const Op>> {
            ASSIGN_OR_RETURN(Lower lower, parse(attrs));
            return std::make_unique<OnnxOp>(shared, std::move(lower));
          }};
}

absl::StatusOr<Exprs> AsOutputs(const absl::StatusOr<Expr>& output) {
  if (!output.ok()) return output.status();
  return Exprs{*output};
}

}  // namespace opserve::onnx_ops::internal
