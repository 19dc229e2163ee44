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

EpilogueArgs BindEpilogue(const Epilogue& epilogue, const KernelArgs& args) {
  size_t end = args.inputs.size();
  const void* residual = epilogue.residual ? args.inputs[--end] : nullptr;
  return {.bias = epilogue.bias ? args.inputs[--end] : nullptr,
          .residual = residual,
          .lower = epilogue.activation == Activation::kNone ? -INFINITY : 0,
          .upper = epilogue.activation == Activation::kRelu6 ? 6 : INFINITY};
}

absl::Status CapIfRelu6(const Epilogue& epilogue, const TensorType& type, void* values,
                        CudaStream& stream) {
  if (epilogue.activation != Activation::kRelu6) return absl::OkStatus();
  return ToStatus(LaunchCapAtSix(type.dtype, values, type.element_count(), stream.handle()),
                  "launching ReLU6");
}

}  // namespace opserve::cuda
