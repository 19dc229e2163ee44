// Elements as kernels see them: their types, their conversions and their vectors. For .cu files.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/core/dtype.h"
#include "kernels/cuda/intrinsics.h"

namespace opserve::cuda {

// Calls `visitor(std::type_identity<T>{})` with the device's type for a float dtype.
template <typename Visitor>
decltype(auto) VisitFloat(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kFloat16: return visitor(std::type_identity<__half>{});
    case DType::kBFloat16: return visitor(std::type_identity<__nv_bfloat16>{});
    case DType::kFloat32: return visitor(std::type_identity<float>{});
    default: return visitor(std::type_identity<double>{});
  }
}

// The same with an unsigned type of 1, 2, 4, 8 or 16 bytes, for kernels that only move elements.
template <typename Visitor>
decltype(auto) VisitWord(int64_t bytes, Visitor&& visitor) {
  switch (bytes) {
    case 1: return visitor(std::type_identity<uint8_t>{});
    case 2: return visitor(std::type_identity<uint16_t>{});
    case 4: return visitor(std::type_identity<uint32_t>{});
    case 8: return visitor(std::type_identity<uint64_t>{});
    default: return visitor(std::type_identity<uint4>{});
  }
}

template <typename T>
inline constexpr bool kIsFloat16Bit = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

// The type in which values of type T are computed and summed.
template <typename T>
using Accumulator = std::conditional_t<kIsFloat16Bit<T>, float, T>;

template <typename T>
__device__ Accumulator<T> Widen(T value) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half2float(value);
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __bfloat162float(value);
  } else {
    return value;
  }
}

// Rounds to nearest even.
template <typename T>
__device__ T Narrow(Accumulator<T> value) {
  if constexpr (std::is_same_v<T, __half>) {
    return __float2half_rn(value);
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __float2bfloat16_rn(value);
  } else {
    return value;
  }
}

// The widest access that a thread can make.
inline constexpr int kVectorBytes = 16;
template <typename T>
inline constexpr int kVectorSize = kVectorBytes / sizeof(T);

// Elements that move in one access. Index them only in unrolled loops, or they leave the registers.
template <typename T, int kSize = kVectorSize<T>>
struct alignas(sizeof(T) * kSize) Vector {
  T elements[kSize];

  __device__ T& operator[](int i) { return elements[i]; }
  __device__ const T& operator[](int i) const { return elements[i]; }
};

template <typename To, typename From>
__device__ __forceinline__ To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

// The vector of `function`'s value at each element.
template <typename T, int kSize, typename Function>
__device__ __forceinline__ auto Transform(const Vector<T, kSize>& vector,
                                          const Function& function) {
  Vector<decltype(function(vector[0])), kSize> result;
#pragma unroll
  for (int i = 0; i < kSize; ++i) result[i] = function(vector[i]);
  return result;
}

// `address` is aligned to the whole vector, which UndefinedBehaviorSanitizer checks on the host,
// but only where a reference is bound.
template <int kSize, typename T>
__device__ Vector<T, kSize> LoadVector(const T* address) {
  const auto& source = *reinterpret_cast<const Vector<T, kSize>*>(address);
  return source;
}

template <int kSize, typename T>
__device__ void StoreVector(T* address, const Vector<T, kSize>& vector) {
  auto& target = *reinterpret_cast<Vector<T, kSize>*>(address);
  target = vector;
}

__host__ __device__ inline bool IsAligned(const void* address, int bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

}  // namespace opserve::cuda
