// A block's tile of a GEMM without tensor cores. The caller loads the operands. For .cu files.
#pragma once

#include "kernels/cuda/elements.h"

namespace opserve::cuda {

// Fills `values` from an address that is aligned to kVectorBytes.
template <typename T, int kCount>
__device__ void LoadInVectors(const T* address, T (&values)[kCount]) {
  constexpr int kSize = kVectorSize<T>;
  static_assert(kCount % kSize == 0);
#pragma unroll
  for (int first = 0; first < kCount; first += kSize) {
    const Vector<T> vector = LoadVector<kSize>(address + first);
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[first + i] = vector[i];
  }
}

// A square tile of sums, of which each thread keeps a patch. In each K step, every thread supplies
// `kRun` neighbouring terms of one row's factors and of one column's. Zeros fill what is out of
// range, on both sides, since zero times infinity is not zero.
template <typename Sum, int kRun>
class GemmTile {
 public:
  static constexpr int kThreads = 256;
  static constexpr int kSide = 64;
  static constexpr int kPatch = 4;
  static constexpr int kRunsPerLine = kThreads / kSide;
  static constexpr int kTermsPerRound = kRunsPerLine * kRun;
  static constexpr int kPitch = kSide + 4;  // Spreads the runs over banks, and keeps alignment.
  static constexpr size_t kSharedBytes = sizeof(Sum) * 2 * kTermsPerRound * kPitch;

  // The row and the column that this thread supplies, and its first term in a K step.
  __device__ static int line() { return threadIdx.x / kRunsPerLine; }
  __device__ static int first_term() { return threadIdx.x % kRunsPerLine * kRun; }

  // Where this thread's patch starts.
  __device__ static int first_row() { return threadIdx.x / (kSide / kPatch) * kPatch; }
  __device__ static int first_column() { return threadIdx.x % (kSide / kPatch) * kPatch; }

  // The whole block calls these two in turn. Loads issued between them overlap the arithmetic.
  __device__ void Supply(const Sum (&of_row)[kRun], const Sum (&of_column)[kRun]) {
    __syncthreads();  // The last step has been read.
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      rows()[(first_term() + i) * kPitch + line()] = of_row[i];
      columns()[(first_term() + i) * kPitch + line()] = of_column[i];
    }
    __syncthreads();  // This step has been written.
  }

  __device__ void Accumulate() {
#pragma unroll
    for (int term = 0; term < kTermsPerRound; ++term) {
      Sum left[kPatch], right[kPatch];
      LoadInVectors(rows() + term * kPitch + first_row(), left);
      LoadInVectors(columns() + term * kPitch + first_column(), right);
#pragma unroll
      for (int i = 0; i < kPatch; ++i) {
#pragma unroll
        for (int j = 0; j < kPatch; ++j) sums[i][j] += left[i] * right[j];
      }
    }
  }

  Sum sums[kPatch][kPatch] = {};

 private:
  __device__ static Sum* rows() { return DynamicShared<Sum>(); }
  __device__ static Sum* columns() { return rows() + kTermsPerRound * kPitch; }
};

}  // namespace opserve::cuda
