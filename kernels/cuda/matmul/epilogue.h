// What the kernels of products and convolutions share on the host.
#pragma once

#include <string>
#include <vector>

#include "kernels/cuda/device.h"
#include "kernels/cuda/matmul/epilogue_args.h"

namespace opserve::cuda {

// Of the widest access that a kernel makes, ours or a library's.
inline constexpr int64_t kVectorAlignment = 16;

// Takes `operands`, then a dense bias and a residual that lies as the output does, where the
// request has them. Those two are aligned for vectors.
KernelSpec SpecWithEpilogue(std::string name, const KernelRequest& request,
                            std::vector<InputSpec> operands, const Layout& output);

EpilogueArgs BindEpilogue(const Epilogue& epilogue, const KernelArgs& args);

// For what a library has computed with ReLU in place of ReLU6. Otherwise it does nothing.
absl::Status CapIfRelu6(const Epilogue& epilogue, const TensorType& type, void* values,
                        CudaStream& stream);

}  // namespace opserve::cuda
