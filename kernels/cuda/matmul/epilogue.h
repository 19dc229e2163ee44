// What the kernels of matmuls and convolutions share on the host.
#pragma once

#include <string>
#include <vector>

#include "kernels/cuda/device.h"
#include "kernels/cuda/matmul/epilogue_args.h"

namespace opserve::cuda {

// Of the widest access that a kernel makes, ours or a library's.
inline constexpr int64_t kVectorAlignment = 16;

// Takes `operands`, then a dense bias and a residual with the output's layout, where the
// request has them. Those two are aligned for vectors.
KernelSpec SpecWithEpilogue(std::string name, const KernelRequest& request,
                            std::vector<InputSpec> operands, const Layout& output);

// For the outputs from `byte_offset` on. Kernels ignore an activation that is not simple.
EpilogueArgs BindEpilogue(const Epilogue& epilogue, const KernelArgs& args,
                          int64_t byte_offset = 0);

// A library's ReLU may turn NaN into 0, so a simple activation follows it as a pass over the
// output. It sees rounded sums, as it would if it had not been fused.
absl::Status FinishActivation(const Epilogue& epilogue, const TensorType& type,
                              const KernelArgs& args, CudaStream& stream);

}  // namespace opserve::cuda
