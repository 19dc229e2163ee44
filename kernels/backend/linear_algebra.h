// prim::LinearAlgebra on the host, through Eigen.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve {

// A request, as work on one row-major matrix after another.
class MatrixRoutine {
 public:
  explicit MatrixRoutine(const KernelRequest& request);

  const KernelSpec& spec() const { return spec_; }
  int64_t matrix_count() const { return matrix_count_; }
  double multiply_adds_each() const;

  // Thread-safe.
  absl::Status Run(const KernelArgs& args, int64_t matrix) const;

 private:
  template <typename T>
  absl::Status RunAs(const KernelArgs& args, int64_t matrix) const;
  absl::Status Cholesky(const KernelArgs& args, int64_t matrix) const;
  void Svd(const KernelArgs& args, int64_t matrix) const;

  prim::LinearAlgebra primitive_;
  KernelSpec spec_;
  int64_t matrix_count_, rows_, columns_;         // Of the first input.
  int64_t solutions_ = 0;                         // The columns of a solve's result.
  int64_t left_vectors_ = 0, right_vectors_ = 0;  // The columns of U and of V.
};

}  // namespace opserve
