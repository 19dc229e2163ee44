// Chooses the shape of a block of outputs whose input is staged in shared memory.
#pragma once

#include "kernels/cuda/conv/kernels.h"

namespace opserve::cuda {

struct TileLimits {
  int output_bits;     // A tile has 2^this outputs,
  int min_width_bits;  // and is at least 2^this wide.
  int halo_width_multiple;
  int64_t max_halo_pixels;
};

// The tiling that computes and stages the least. Empty if no halo fits, or if the images are so
// small that a busy GPU would spend most of its time outside them.
std::optional<HaloTiling> ChooseTiling(const ConvProblem& problem, const TileLimits& limits);

}  // namespace opserve::cuda
