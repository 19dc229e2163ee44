#include "kernels/ops/op.h"

namespace opserve {
namespace {

class TypesOnlyLowering final : public Lowering {
 public:
  absl::StatusOr<Tensor> Known(Value) override {
    return Error(Reason::kInternal, "the op reads a value, so its schema needs kFromValues");
  }
  size_t output_count() const override { return 0; }
  std::string_view backend() const override { return ""; }
  bool types_only() const override { return true; }
};

}  // namespace

absl::StatusOr<std::optional<Types>> Op::Infer(std::span<const TensorType> inputs) const {
  RETURN_IF_ERROR(schema().Check(inputs));
  if (schema().shapes == OutputShapes::kFromValues) return std::nullopt;
  TypesOnlyLowering lowering;
  Values values;
  for (const TensorType& type : inputs) values.push_back(lowering.Input(type));
  ASSIGN_OR_RETURN(const Values outputs, Lower(lowering, values));
  Types types;
  types.reserve(outputs.size());
  for (const Value output : outputs) types.push_back(lowering.type(output));
  return types;
}

}  // namespace opserve
