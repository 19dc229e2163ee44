#include "kernels/cuda/generated/specializable.h"

#include <fmt/format.h>

namespace opserve::cuda {

std::string KernelSource(std::string_view header, std::string_view args, int64_t threads,
                         std::string_view body, std::string_view definitions) {
  return fmt::format(R"(#include "kernels/cuda/{}"
namespace opserve::cuda {{
{}extern "C" __global__ void __launch_bounds__({}) {}(const __grid_constant__ {} args) {{
  {}(args);
}}
}}
)",
                     header, definitions, threads, kGeneratedKernelName, args, body);
}

std::string_view DeviceTypeOf(DType dtype) {
  if (dtype == DType::kFloat32) return "float";
  return dtype == DType::kFloat16 ? "__half" : "__nv_bfloat16";
}

}  // namespace opserve::cuda
