#include "kernels/cuda/matmul/epilogue.h"

#include "kernels/cuda/error.h"

namespace opserve::cuda {

KernelSpec SpecWithEpilogue(std::string name, const KernelRequest& request,
                            std::vector<InputSpec> operands, const Layout& output) {
  const Epilogue& epilogue = *EpilogueOf(request.primitive);
  if (epilogue.bias) {
    const Layout bias = Layout::RowMajor(request.inputs[operands.size()]);
    operands.push_back({bias, kVectorAlignment});
  }
  if (epilogue.residual) operands.push_back({output, kVectorAlignment});
  return {std::move(name), std::move(operands), output};
}

EpilogueArgs BindEpilogue(const Epilogue& epilogue, const KernelArgs& args, int64_t byte_offset) {
  size_t end = args.inputs.size();
  const void* residual = epilogue.residual ? args.inputs[--end] + byte_offset : nullptr;
  return {.bias = epilogue.bias ? args.inputs[--end] : nullptr,
          .residual = residual,
          .lower = epilogue.rectifies() ? 0 : -INFINITY,
          .upper = epilogue.ActivationIs(Opcode::kRelu6) ? 6 : INFINITY,
          .hard_swish = epilogue.ActivationIs(Opcode::kHardSwish)};
}

absl::Status FinishActivation(const Epilogue& epilogue, const TensorType& type,
                              const KernelArgs& args, CudaStream& stream) {
  if (!epilogue.is_activated() || !epilogue.is_simple()) return absl::OkStatus();
  return ToStatus(LaunchActivate(BindEpilogue(epilogue, args), type.dtype, args.output,
                                 type.element_count(), stream.handle()),
                  "launching an activation");
}

}  // namespace opserve::cuda
