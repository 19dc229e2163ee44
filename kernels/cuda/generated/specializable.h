// A precompiled kernel that a generated one can replace. The two have one body and take the same
// launch, so they give the same bits.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "kernels/cuda/device.h"

namespace opserve::cuda {

struct Specialization {
  std::string source;
  KernelRequest sample;  // A small request with the same source, on which the two are compared.
};

struct Specializable {
  // `generated` is null, or the kernel of the specialisation's source.
  using Run = std::function<absl::Status(const KernelArgs&, CudaStream&, cudaKernel_t generated)>;

  KernelSpec spec;
  Run run;
  int64_t elements;                            // That it computes.
  std::function<Specialization()> specialize;  // May be null. It needs the request to be alive.
};

using SpecializableOr = absl::StatusOr<Specializable>;

inline constexpr const char* kGeneratedKernelName = "Generated";

// A kernel of blocks of `threads` that passes its one parameter, of type `args`, to the function
// `body`. That comes from `header`, under kernels/cuda, and may name `definitions`.
std::string KernelSource(std::string_view header, std::string_view args, int64_t threads,
                         std::string_view body, std::string_view definitions = "");

// How kernels spell float32 or a 16-bit float.
std::string_view DeviceTypeOf(DType dtype);

}  // namespace opserve::cuda
