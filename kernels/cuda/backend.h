// The CUDA back end: cuDNN and cuBLASLt where they win, and our own kernels for the rest.
#pragma once

#include <memory>

#include "kernels/cuda/kernel_library.h"

namespace opserve::cuda {

// One slot's kernels run while the other slot copies.
inline constexpr int kSlotCount = 2;

// It takes its kernels from those of `families` that are on.
std::unique_ptr<Backend> CreateBackend(std::unique_ptr<KernelLibrary> library, Families families);

inline std::unique_ptr<Backend> CreateBackend(std::unique_ptr<CudaDevice> device,
                                              Families families = {}) {
  return CreateBackend(std::make_unique<KernelLibrary>(std::move(device)), std::move(families));
}

}  // namespace opserve::cuda
