// Plans matmuls with cuBLASLt, and runs the plans.
#pragma once

#include <cublasLt.h>

#include <memory>
#include <mutex>
#include <vector>

#include "kernels/core/status.h"
#include "kernels/cuda/matmul/epilogue_args.h"
#include "kernels/cuda/matmul/gemm.h"

namespace opserve::cuda {

struct GemmPlan {
  Gemm gemm;
  cublasLtMatmulAlgo_t algorithm;
  int64_t workspace_bytes;
};

// cuBLASLt for the device that is current, started by its first plan. Thread-safe: unlike cuDNN's,
// its handle is tied to no stream.
class Cublas {
 public:
  // What NVIDIA recommends for Hopper.
  static constexpr int64_t kMaxWorkspaceBytes = int64_t{32} << 20;

  // Up to `limit` choices that keep partial sums in full precision, the heuristics' best first.
  // kUnsupported if there is none.
  absl::StatusOr<std::vector<GemmPlan>> Plan(const Gemm& gemm, int limit) const;

  // Enqueues the matmul. Only the addresses of `epilogue` are used.
  absl::Status Run(const GemmPlan& plan, const void* a, const void* b, const EpilogueArgs& epilogue,
                   void* y, void* workspace, cudaStream_t stream) const;

 private:
  absl::Status Start() const;

  mutable std::mutex start_mutex_;
  mutable std::unique_ptr<cublasLtContext, decltype(&cublasLtDestroy)> handle_{nullptr,
                                                                               cublasLtDestroy};
};

}  // namespace opserve::cuda
