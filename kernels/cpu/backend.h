// The tuned CPU back end: Highway kernels dispatched at run time, and oneDNN.
#pragma once

#include <memory>

#include "kernels/backend/backend.h"

namespace opserve::cpu {

std::unique_ptr<Backend> CreateBackend(Device& host, int thread_count);

}  // namespace opserve::cpu
