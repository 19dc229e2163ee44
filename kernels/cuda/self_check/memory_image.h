// All the arguments of one call of a kernel in one block of memory, with guard bytes between them.
#pragma once

#include <random>
#include <span>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/cuda/device.h"

namespace opserve::cuda {

// A tensor's elements in row-major order, whatever its strides.
using Values = std::vector<double>;

// Exact in their dtype. Floats are in [-1, 1], and integers in [-9, 9].
Values DrawValues(const TensorType& type, std::mt19937& random);

class MemoryImage {
 public:
  // `kernel` outlives it. `extra_outputs` are those of its request.
  MemoryImage(const Kernel& kernel, std::span<const Values> inputs,
              std::span<const Layout> extra_outputs);

  // The block before the call. All but the inputs is NaN in every float type.
  const std::vector<std::byte>& bytes() const { return bytes_; }

  // Packs the weights and calls the kernel, on a copy of the block at `memory`.
  absl::Status Enqueue(std::byte* memory, Stream& stream) const;

  // All outputs, end to end, from the block after the call. Fails if a guard or an input has
  // changed.
  absl::StatusOr<Values> OutputIn(std::span<const std::byte> after) const;

  // The outputs of a call on the stream's GPU, which is launched or else `replayed` as a graph.
  absl::StatusOr<Values> RunOn(CudaStream& stream, bool replayed = false) const;

 private:
  struct Region {
    int64_t offset = 0, size = 0;
  };

  Region Append(int64_t size);

  const Kernel& kernel_;
  std::vector<std::byte> bytes_;
  std::vector<Region> inputs_, packed_;  // By input.
  std::vector<Layout> output_layouts_;
  std::vector<Region> outputs_;
  Region scratch_;
};

}  // namespace opserve::cuda
