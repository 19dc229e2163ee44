// Checks each family of kernels on this GPU, driver and libraries before a request can reach it.
#pragma once

#include "kernels/cuda/kernel_library.h"

namespace opserve::cuda {

// Runs small cases of those `families` that are on, launched and replayed, and switches off any
// that disagree with `reference` or write outside their output and workspace. That also loads the
// libraries, and leaves the device with `slot_count` streams that are ready for work. Fails only if
// the device is lost or full.
absl::Status SelfCheck(const KernelLibrary& library, const Backend& reference, int slot_count,
                       Families& families);

}  // namespace opserve::cuda
