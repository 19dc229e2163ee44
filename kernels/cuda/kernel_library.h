// Every kernel for one GPU, ranked by primitive.
#pragma once

#include <memory>

#include "kernels/cuda/conv/cudnn.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/families.h"
#include "kernels/cuda/generated/generator.h"
#include "kernels/cuda/matmul/cublas.h"

namespace opserve::cuda {

// Thread-safe, and outlives its kernels.
class KernelLibrary {
 public:
  explicit KernelLibrary(std::unique_ptr<CudaDevice> device) : device_(std::move(device)) {}

  CudaDevice& device() const { return *device_; }

  // The best kernel of `families` that takes the request, or kUnsupported. The device is current.
  KernelOr Prepare(const KernelRequest& request, const Families& families) const;

 private:
  const std::unique_ptr<CudaDevice> device_;
  const Cudnn cudnn_;
  const Cublas cublas_;
  mutable Generator generator_{*device_};
};

}  // namespace opserve::cuda
