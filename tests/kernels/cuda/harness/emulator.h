// Lets a host compiler build and run CUDA kernel source. Kernels get it from
// kernels/cuda/intrinsics.h. An intrinsic that is missing here is a compile error: add it when a
// kernel needs it.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <math.h>
#include <vector_functions.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <source_location>
#include <string>
#include <type_traits>

#include "tests/kernels/cuda/harness/fake_runtime.h"

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.
#undef __shared__
#define __shared__ static  // Blocks run one at a time.
#define __launch_bounds__(...)

namespace emu {

constexpr int kWarpSize = 32;

struct Builtins {
  uint3 thread, block;
  dim3 block_size, grid_size;
};

// What one lane hands to a warp-wide instruction, and what every lane gets back.
using Registers = std::array<unsigned char, 32>;
struct WarpValues {
  unsigned present;
  Registers lanes[kWarpSize];
};

extern Builtins builtins;
void RunGrid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()>& kernel);
void* DynamicShared();
int Lane();
void SyncThreads(int line);
void SyncWarp(unsigned mask);
const WarpValues& Exchange(unsigned mask, const Registers& mine);

enum class MmaOperand : uint8_t { kFloat16, kBFloat16, kTf32 };
void Mma(MmaOperand operand, float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]);

inline constexpr uint32_t kTf32Bits = ~uint32_t{0} << 13;

// Ties go away from zero.
inline float RoundToTf32(float value) {
  if (isnan(value)) return NAN;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + (~kTf32Bits + 1) / 2) & kTf32Bits);
}

// How a generated kernel, which is a library of its own, reaches the emulator.
struct Services {
  const Builtins* builtins;
  decltype(&DynamicShared) dynamic_shared;
  decltype(&Lane) lane;
  decltype(&SyncThreads) sync_threads;
  decltype(&Exchange) exchange;
  decltype(&Mma) mma;
};

inline std::string NameOf(std::source_location launch) {
  return std::string("kernel ") + launch.file_name() + " " + launch.function_name();
}

template <typename T>
void CheckKernelArgument(const T& argument) {
  if constexpr (std::is_pointer_v<T>) {
    if (argument != nullptr && !IsDeviceMemory(argument, 0)) Fail("kernel given a host pointer");
  }
}

// A lane that took no part has an undefined value on the device, and poison here.
template <typename T>
T Shuffle(unsigned mask, T value, int source) {
  Registers bytes{};
  std::memcpy(&bytes, &value, sizeof value);
  const WarpValues& all = Exchange(mask, bytes);
  bytes = all.lanes[source];
  if (!(all.present >> source & 1)) bytes.fill(kPoison);
  std::memcpy(static_cast<void*>(&value), &bytes, sizeof value);
  return value;
}

}  // namespace emu

inline const uint3 &threadIdx = emu::builtins.thread, &blockIdx = emu::builtins.block;
inline const dim3 &blockDim = emu::builtins.block_size, &gridDim = emu::builtins.grid_size;

inline void __syncthreads(int line = __builtin_LINE()) { emu::SyncThreads(line); }
inline void __syncwarp(unsigned mask = ~0u) { emu::SyncWarp(mask); }

template <typename T>
T __shfl_sync(unsigned mask, T value, int source) {
  return emu::Shuffle(mask, value, source & (emu::kWarpSize - 1));
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
  return __shfl_sync(mask, value, emu::Lane() ^ lane_mask);
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta) {
  const unsigned source = emu::Lane() + delta;
  return emu::Shuffle(mask, value, source < emu::kWarpSize ? source : emu::Lane());
}
template <typename T>
T __ldg(const T* pointer) {
  return *pointer;
}
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }  // NOLINT(readability-identifier-naming)
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
// NOLINTEND(bugprone-reserved-identifier)
