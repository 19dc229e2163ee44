#include "kernels/compiler/lower/call.h"

#include <algorithm>

namespace opserve {

NetworkValue NetworkValue::Of(Builder& builder, Value value, DType declared, bool force_fp16) {
  const bool is_narrowed = force_fp16 && declared == DType::kFloat32;
  return {declared, value, is_narrowed ? builder.Cast(value, DType::kFloat16) : value};
}

absl::StatusOr<NetworkValues> LowerCall(Lowering& lowering, const Op& op,
                                        std::span<const NetworkValue> inputs,
                                        bool reads_only_constants, bool force_fp16) {
  Types types;
  for (const NetworkValue& input : inputs) {
    types.push_back(lowering.type(input.stored).WithDType(input.declared));
  }
  ASSIGN_OR_RETURN(const Types inferred, op.Infer(types));
  const bool all_float32 = std::ranges::all_of(
      inputs, [](const NetworkValue& input) { return input.declared == DType::kFloat32; });
  Values arguments;
  for (const NetworkValue& input : inputs) {
    if (inferred.empty()) {
      // Only data is narrowed. Scales and the arithmetic on shapes that gives them must stay exact.
      const bool is_data = !reads_only_constants && op.signature().IsData(arguments.size());
      arguments.push_back(is_data ? input.stored : lowering.Cast(input.produced, input.declared));
    } else {
      // Beside another dtype, a narrowed float32 must still promote as float32 does.
      arguments.push_back(all_float32 ? input.stored : input.AsDeclared(lowering));
    }
  }
  ASSIGN_OR_RETURN(const Values outputs, op.Lower(lowering, arguments));

  bool ran_narrow = false;
  for (size_t i = 0; i < inputs.size(); ++i) ran_narrow |= lowering.type(arguments[i]) != types[i];
  NetworkValues results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType dtype = inferred.empty() ? lowering.type(outputs[i]).dtype : inferred[i].dtype;
    const bool is_narrow = inferred.empty() && ran_narrow && dtype == DType::kFloat16;
    results.push_back(
        NetworkValue::Of(lowering, outputs[i], is_narrow ? DType::kFloat32 : dtype, force_fp16));
  }
  return results;
}

}  // namespace opserve
