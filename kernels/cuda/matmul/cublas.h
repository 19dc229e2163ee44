// Plans matrix products with cuBLASLt, and runs the plans.
#pragma once

#include <cublasLt.h>

#include <memory>

#include "kernels/core/dtype.h"
#include "kernels/core/status.h"
#include "kernels/cuda/matmul/epilogue_args.h"

namespace opserve::cuda {

// y[rows,columns] = a[rows,terms] b[terms,columns] in floats, for each of evenly spaced batches.
// The output and a residual are row-major.
struct Gemm {
  struct Operand {
    bool transposed = false;   // Whether a column's elements are neighbours, rather than a row's.
    int64_t pitch = 0;         // From one such row or column to the next, and at least its length.
    int64_t batch_stride = 0;  // May be 0.
  };

  DType dtype = DType::kFloat32;
  int64_t batches = 1, rows = 0, columns = 0, terms = 0;
  Operand a, b;
  bool bias = false, residual = false, relu = false;
  bool allow_tf32 = false;
  int64_t alignment = 0;  // Of every address that a run gives, in bytes.
};

struct GemmPlan {
  Gemm gemm;
  cublasLtMatmulAlgo_t algorithm;
  int64_t workspace_bytes;
};

// cuBLASLt for the device that is current. Thread-safe: unlike cuDNN's, its handle is tied to no
// stream.
class Cublas {
 public:
  // What NVIDIA recommends for Hopper.
  static constexpr int64_t kMaxWorkspaceBytes = int64_t{32} << 20;

  static absl::StatusOr<std::unique_ptr<Cublas>> Create();

  explicit Cublas(cublasLtHandle_t handle) : handle_(handle) {}
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas() { cublasLtDestroy(handle_); }

  // The heuristics' first choice that keeps partial sums in full precision, or kUnsupported.
  absl::StatusOr<GemmPlan> Plan(const Gemm& gemm) const;

  // Enqueues the product. Only the addresses of `epilogue` are used.
  absl::Status Run(const GemmPlan& plan, const void* a, const void* b, const EpilogueArgs& epilogue,
                   void* y, void* workspace, cudaStream_t stream) const;

 private:
  cublasLtHandle_t handle_;
};

}  // namespace opserve::cuda
