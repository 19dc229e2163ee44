// Sorts the tiles of a channels-last convolution into those that Winograd's guard admits and those
// that it rejects.
#pragma once

#include <span>

#include "kernels/cpu/conv/winograd_guard.h"
#include "kernels/cpu/conv/winograd_plan.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

struct Triage {
  std::span<const int64_t> tiles;   // Those that are admitted.
  std::span<const int64_t> pixels;  // The outputs of all the others.
};

int64_t TriageScratchBytes(const WinogradPlan& plan);

// The result points into `scratch`.
Triage TriageTiles(const WinogradPlan& plan, const WinogradGuard& guard, const float* x,
                   std::byte* scratch, ThreadPool& pool);

}  // namespace opserve::cpu
