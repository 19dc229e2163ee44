// Plans convolutions and their gradients with cuDNN's backend API, and runs the plans.
#pragma once

#include <cudnn.h>

#include <memory>
#include <mutex>

#include "kernels/backend/layout.h"
#include "kernels/cuda/conv/cudnn_descriptor.h"
#include "kernels/cuda/device.h"
#include "kernels/ir/primitive.h"

namespace opserve::cuda {

// A convolution as cuDNN's precompiled engines take it. The three layouts are all row-major or all
// channels-last, and a residual has the layout of `y`.
struct CudnnConv {
  // The tensor that is written. If it is not y, it and y are gradients, and there is no bias.
  enum class Gives : uint8_t { kY, kX, kWeight };

  Layout x, weight, y;
  Window window;
  bool bias = false, residual = false;  // No residual without a bias.
  bool allow_tf32 = false;
  Gives gives = Gives::kY;
};

// Aligned to Cudnn::kAlignment. Those that the convolution lacks are null.
struct CudnnOperands {
  const void *x, *weight, *bias, *residual, *y;
  void* workspace;
};

class CudnnPlan {
 public:
  CudnnPlan(Descriptor plan, int64_t workspace_bytes, bool uses_tensor_cores)
      : plan_(std::move(plan)),
        workspace_bytes_(workspace_bytes),
        uses_tensor_cores_(uses_tensor_cores) {}

  int64_t workspace_bytes() const { return workspace_bytes_; }
  bool uses_tensor_cores() const { return uses_tensor_cores_; }

  // Enqueues the convolution. Thread-safe. The first one on a stream allocates that stream's cuDNN
  // handle, so it cannot be captured.
  absl::Status Execute(const CudnnOperands& operands, CudaStream& stream) const;

 private:
  // Executing changes a plan, so execution slots enqueue it one at a time. The work still overlaps.
  mutable std::mutex mutex_;
  Descriptor plan_;
  int64_t workspace_bytes_;
  bool uses_tensor_cores_;
};

using CudnnHandle = std::unique_ptr<cudnnContext, Releaser<cudnnDestroy>>;

// Plans for the device that is current, with a handle that its first plan makes. Thread-safe.
class Cudnn {
 public:
  static constexpr int64_t kAlignment = 16;
  static constexpr int64_t kMaxWorkspaceBytes = int64_t{256} << 20;

  // Of the library that was loaded: "9.19.0".
  static std::string Version();

  // Number `rank`, from 0, of the heuristics' choices that are deterministic, keep the precision
  // and fit the workspace. Nothing is timed, so the choice is deterministic too. kUnsupported if
  // there are not that many.
  absl::StatusOr<std::shared_ptr<const CudnnPlan>> Plan(
      const CudnnConv& conv, int rank = 0, int64_t max_workspace_bytes = kMaxWorkspaceBytes) const;

 private:
  mutable std::mutex mutex_;  // A handle serves one thread at a time.
  mutable CudnnHandle handle_;
};

}  // namespace opserve::cuda
