// How a back end gets the kernel of a prim::Custom, which a plugin provides.
#pragma once

#include <string_view>

#include "kernels/backend/backend.h"

namespace opserve {

class CustomCall {
 public:
  // The back end that asks.
  struct Site {
    std::string_view backend;
    // For CUDA: the GPU's ordinal, and a function that makes it current and gives a cudaStream_t.
    int device = 0;
    absl::StatusOr<void*> (*use_stream)(Stream&) = nullptr;
  };

  virtual ~CustomCall() = default;

  // As Backend::Prepare.
  virtual KernelOr Prepare(const KernelRequest& request, const Site& site) const = 0;
};

}  // namespace opserve
