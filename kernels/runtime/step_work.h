// Nothing can stop a kernel, and a few bytes can ask for one that would take hours.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve {

// Fails if the kernel would do more than `limit` operations. One is a multiply-add of a tuned
// product on a processor. Slower work counts for more, and an accelerator's for less.
absl::Status CheckStepWork(const KernelRequest& request, const Backend& backend, int64_t limit);

}  // namespace opserve
