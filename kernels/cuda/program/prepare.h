// The primitives that run a Program: Map and Reduce.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/generated/specializable.h"
#include "kernels/cuda/program/code.h"

namespace opserve::cuda {

// These decline a program that `machine` cannot run.
SpecializableOr PrepareMap(const KernelRequest& request, Machine machine);
SpecializableOr PrepareReduce(const KernelRequest& request, Machine machine,
                              const CudaDevice& device);

}  // namespace opserve::cuda
