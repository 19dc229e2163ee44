// The entry point of the CUDA back end's shared library, which the server loads at run time so
// that it starts on machines without CUDA. Both sides come from one build.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/backend/backend.h"

namespace opserve {

struct CudaOptions {
  int device = 0;
  int64_t memory_limit_bytes = 0;  // 0 is most of what the device has free.
  bool capture_graphs = true;
};

// Gives a back end that has been warmed up, or kBackendUnavailable with the cause.
using CreateCudaBackendFunction = void(const CudaOptions& options,
                                       absl::StatusOr<std::unique_ptr<Backend>>& result);

inline constexpr char kCudaLibraryName[] = "libopserve_cuda.so";
inline constexpr char kCudaEntryPoint[] = "OpserveCreateCudaBackend";

}  // namespace opserve
