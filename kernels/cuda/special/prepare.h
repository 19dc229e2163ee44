#pragma once

#include "kernels/backend/backend.h"

namespace opserve::cuda {

KernelOr PrepareSpecial(const KernelRequest& request);

}  // namespace opserve::cuda
