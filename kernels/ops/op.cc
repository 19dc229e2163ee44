#include "kernels/ops/op.h"

namespace opserve {
namespace {

class TypesOnlyLowering final : public Lowering {
 public:
  explicit TypesOnlyLowering(size_t output_count) : output_count_(output_count) {}

  absl::StatusOr<Tensor> Known(Value) override {
    return Error(Reason::kInternal, "the op reads a value, so its schema needs kFromValues");
  }
  size_t output_count() const override { return output_count_; }
  std::string_view backend() const override { return ""; }
  bool types_only() const override { return true; }

 private:
  size_t output_count_;
};

}  // namespace

absl::StatusOr<std::optional<Types>> Op::Infer(std::span<const TensorType> inputs,
                                               size_t output_count) const {
  RETURN_IF_ERROR(schema().Check(inputs));
  const auto is_dynamic = [](const TensorType& type) {
    return std::ranges::count(type.shape, kDynamic) > 0;
  };
  if (schema().shapes == OutputShapes::kFromValues ||
      (schema().shapes == OutputShapes::kFromStaticTypes &&
       std::ranges::any_of(inputs, is_dynamic))) {
    return std::nullopt;
  }
  TypesOnlyLowering lowering(output_count);
  Values values;
  for (const TensorType& type : inputs) values.push_back(lowering.Input(type));
  ASSIGN_OR_RETURN(const Values outputs, Lower(lowering, values));
  Types types;
  types.reserve(outputs.size());
  for (const Value output : outputs) types.push_back(lowering.type(output));
  return types;
}

}  // namespace opserve
