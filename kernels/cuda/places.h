// Loads and stores of a thread's few consecutive elements, at any strides. Each thread sees for
// itself whether they make one aligned vector, so no kernel has a variant for odd sizes or
// addresses. For .cu files.
#pragma once

#include "kernels/cuda/elements.h"
#include "kernels/cuda/walk.h"

namespace opserve::cuda {

template <int kSize>
struct Places {
  static constexpr uint32_t kUneven = UINT32_MAX;

  uint32_t offsets[kSize];
  uint32_t stride;  // Between all neighbours, or kUneven.
};

// Of the elements from number `first` on. `locate(number)` gives the Run that starts there.
template <int kSize, typename Locate>
__device__ __forceinline__ Places<kSize> FindPlaces(uint32_t first, const Locate& locate) {
  Places<kSize> places;
  Run run = locate(first);
  if (run.length >= kSize) {
    places.stride = run.stride;
#pragma unroll
    for (int i = 0; i < kSize; ++i) places.offsets[i] = run.offset + i * run.stride;
    return places;
  }
  places.stride = Places<kSize>::kUneven;
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    if (i > 0 && run.length == 0) run = locate(first + i);
    places.offsets[i] = run.offset;
    run.offset += run.stride;
    --run.length;
  }
  return places;
}

template <int kSize>
__device__ __forceinline__ Places<kSize> FindPlaces(uint32_t first, const WalkTable& table,
                                                    Walk walk) {
  return FindPlaces<kSize>(first, [&](uint32_t number) { return table.Locate(walk, number); });
}

template <int kSize>
__device__ __forceinline__ Places<kSize> DensePlaces(uint32_t first) {
  return FindPlaces<kSize>(first, [](uint32_t number) { return Run{number, 1, kSize}; });
}

// T is an unsigned integer: these move bits.
template <typename T, int kSize>
__device__ __forceinline__ Vector<T, kSize> Load(const void* tensor, const Places<kSize>& places) {
  const T* base = static_cast<const T*>(tensor);
  if (places.stride == 1 && IsAligned(base + places.offsets[0], sizeof(T) * kSize)) {
    return LoadVector<kSize>(base + places.offsets[0]);
  }
  const auto load = [&](uint32_t offset) { return offset == Run::kZeros ? T{0} : base[offset]; };
  Vector<T, kSize> values;
  values[0] = load(places.offsets[0]);
#pragma unroll
  for (int i = 1; i < kSize; ++i) {
    values[i] = places.stride == 0 ? values[0] : load(places.offsets[i]);
  }
  return values;
}

// Stores no more than the first `count` values.
template <typename T, int kSize>
__device__ __forceinline__ void Store(void* tensor, const Places<kSize>& places, uint32_t count,
                                      const Vector<T, kSize>& values) {
  T* base = static_cast<T*>(tensor);
  if (count >= kSize && places.stride == 1 &&
      IsAligned(base + places.offsets[0], sizeof(T) * kSize)) {
    StoreVector(base + places.offsets[0], values);
    return;
  }
#pragma unroll
  for (uint32_t i = 0; i < kSize; ++i) {
    if (i < count) base[places.offsets[i]] = values[i];
  }
}

}  // namespace opserve::cuda
