#include "kernels/backend/widening.h"

namespace opserve {
namespace {

int64_t TermCount(const KernelRequest& request) {
  const Layout& weight = request.inputs[1];
  return Is<prim::Conv>(request.primitive) ? weight.element_count() / weight.dim(0)
                                           : weight.dim(-2);
}

// The cheapest dtype with kernels that adds up the request's products exactly.
DType ExactDTypeFor(const KernelRequest& request) {
  const DType result = request.output.dtype;
  if (IsFloat(result)) return result;
  const Layout &x = request.inputs[0], &weight = request.inputs[1];
  const auto largest = [](const Layout& bytes) { return bytes.dtype == DType::kInt8 ? 128 : 255; };
  if (request.inputs.size() == 2 && ByteSize(x.dtype) == 1 && ByteSize(weight.dtype) == 1 &&
      TermCount(request) <= (1 << 24) / (largest(x) * largest(weight))) {
    return DType::kFloat32;
  }
  // Convolutions have only float kernels, and float64 holds any sum of 8-bit products exactly.
  return Is<prim::Conv>(request.primitive) ? DType::kFloat64 : result;
}

}  // namespace

std::optional<KernelRequest> WithWidenedOperands(const KernelRequest& request) {
  const DType result = request.output.dtype;
  if (!Is<prim::Conv, prim::MatMul>(request.primitive) ||
      (request.inputs[0].dtype == result && request.inputs[1].dtype == result)) {
    return std::nullopt;
  }
  const DType wide = ExactDTypeFor(request);
  KernelRequest widened = request;
  if (!IsFloat(result)) {
    widened.allow_tf32 = widened.allow_winograd = false;
    widened.operand_dtype.reset();
  }
  widened.output.dtype = wide;
  for (size_t i = 0; i < widened.inputs.size(); ++i) {
    Layout& input = widened.inputs[i];
    if (input.dtype == wide) continue;
    input = Layout::InOrder(input.WithDType(wide), input.AxisOrder());
    if (i < widened.byte_offsets.size()) widened.byte_offsets[i] = 0;
  }
  return widened;
}

DType OperandDTypeOf(const KernelRequest& request, int operand) {
  constexpr int64_t kMinTerms = 16;
  const DType own = request.inputs[operand].dtype;
  const bool may_round = own == DType::kFloat32 && TermCount(request) >= kMinTerms;
  return may_round ? request.operand_dtype.value_or(own) : own;
}

}  // namespace opserve
