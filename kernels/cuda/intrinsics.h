// The few device facilities that need a wrapper to be testable. nvcc and NVRTC get the real thing,
// and any other compiler the host harness. For .cu files.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#ifndef __CUDACC__
#include "tests/kernels/cuda/harness/emulator.h"
#endif

// CUDA defines __noinline__ only for its own compilers.
#define OPSERVE_NOINLINE __attribute__((noinline))

namespace opserve::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kWholeWarp = ~0u;

// The block's LaunchConfig::shared_bytes of shared memory, aligned to 16 bytes.
template <typename T>
__device__ T* DynamicShared() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) unsigned char dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared);
#else
  return static_cast<T*>(emu::DynamicShared());
#endif
}

// Tensor cores would truncate it.
__device__ inline float RoundToTf32(float value) {
#ifdef __CUDACC__
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return __uint_as_float(bits);
#else
  return emu::RoundToTf32(value);
#endif
}

#define OPSERVE_MMA(shape, type)                                       \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type \
               ".f32 "                                                 \
               "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])        \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// Tensor cores: D(16x8) += A B, by a whole warp. A row of A and a column of B are eight words, each
// of two 16-bit floats, or of one TF32 if T is float. With g = lane / 4 and t = lane % 4, a lane
// holds these:
//   a[i] = word t + 4 * (i / 2) of row g + 8 * (i % 2)
//   b[i] = word t + 4 * i of column g
//   d[2 * i + {0, 1}] = D[g + 8 * i][2 * t + {0, 1}]
template <typename T>
__device__ __forceinline__ void Mma(float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#ifdef __CUDACC__
  if constexpr (std::is_same_v<T, __half>) {
    OPSERVE_MMA("m16n8k16", "f16");
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    OPSERVE_MMA("m16n8k16", "bf16");
  } else {
    OPSERVE_MMA("m16n8k8", "tf32");
  }
#else
  using enum emu::MmaOperand;
  emu::Mma(sizeof(T) == 4 ? kTf32 : std::is_same_v<T, __half> ? kFloat16 : kBFloat16, d, a, b);
#endif
}

#undef OPSERVE_MMA

}  // namespace opserve::cuda
