// What the doubles of cuDNN and cuBLASLt share: checks, and device memory read as doubles.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/shape.h"

namespace opserve::testing {

// Some of the real kernels put the batch on an axis of the grid that ends here.
inline constexpr int64_t kMaxLibraryBatch = 65'535;

// Aborts with `message`. The real library might return an error, or might compute nonsense.
void Require(bool condition, const char* message);

struct DeviceArray {
  // Aborts unless the current device can reach it all, and it starts at that alignment.
  void Check(int64_t alignment) const;
  bool Overlaps(const DeviceArray& other) const;

  // Row-major, whatever the strides. Only enqueued work may call these two.
  std::vector<double> Read() const;
  void Write(std::span<const double> values) const;

  const void* data = nullptr;
  DType dtype = DType::kUint8;
  Dims shape, strides;
};

// Drops what tensor cores drop of float32 values.
void TruncateToTf32(std::span<double> values);

// Enqueues a library's work, and has it trash the workspace first. Checks that the output and the
// workspace overlap nothing that is read.
cudaError_t EnqueueLibraryWork(cudaStream_t stream, const std::string& name,
                               std::span<const DeviceArray> inputs, const DeviceArray& output,
                               void* workspace, int64_t workspace_bytes,
                               std::function<std::vector<double>()> compute);

}  // namespace opserve::testing
