#include "kernels/backend/widening.h"

namespace opserve {

std::optional<KernelRequest> WithWidenedOperands(const KernelRequest& request) {
  const DType result = request.output.dtype;
  if (!Is<prim::Conv, prim::MatMul>(request.primitive) ||
      (request.inputs[0].dtype == result && request.inputs[1].dtype == result)) {
    return std::nullopt;
  }
  // Convolutions have only float kernels, and float64 holds any sum of 8-bit products exactly.
  const DType wide =
      Is<prim::Conv>(request.primitive) && !IsFloat(result) ? DType::kFloat64 : result;
  KernelRequest widened = request;
  widened.output.dtype = wide;
  for (size_t i = 0; i < widened.inputs.size(); ++i) {
    Layout& input = widened.inputs[i];
    if (input.dtype == wide) continue;
    input = Layout::InOrder(input.WithDType(wide), input.AxisOrder());
    if (i < widened.byte_offsets.size()) widened.byte_offsets[i] = 0;
  }
  return widened;
}

}  // namespace opserve
