// prim::TopK on the rows of a row-major tensor, which Scatter and Suppress also start with.
#pragma once

#include <vector>

#include "kernels/cuda/device.h"
#include "kernels/cuda/ordered/kernels.h"

namespace opserve::cuda {

// A stable merge sort whose runs keep only their first `k` positions. So for a small `k` the work
// is linear, and for any it is at most n log^2 n.
class Sort {
 public:
  Sort(const TensorType& values, int64_t k, bool largest);

  int64_t scratch_bytes() const {
    return (buffer_sizes_[0] + buffer_sizes_[1]) * int64_t{sizeof(uint32_t)};
  }

  absl::Status Run(const std::byte* values, int64_t* positions, std::byte* scratch,
                   CudaStream& stream) const;

 private:
  std::vector<MergeArgs> passes_;
  int64_t buffer_sizes_[2] = {};  // The passes before the last write to them alternately.
};

}  // namespace opserve::cuda
