// A stand-in for libcudart, linked in its place. It is as unhelpful as CUDA is allowed to be: work
// runs only when something waits for it, new memory is poison, the current device is per thread,
// capture refuses what it refuses on a GPU, and under AddressSanitizer the host cannot touch device
// memory. It has two devices, so that code which forgets cudaSetDevice fails on the second.
//
// These environment variables steer it, so that they also reach it inside a server:
//   EMU_REVERSE=1        runs blocks, warps and lanes last to first
//   EMU_MACHINE=KIND     no_driver, no_device or old_gpu
//   EMU_FREE_BYTES=N     cudaMalloc fails beyond N bytes, whatever cudaMemGetInfo says
//   EMU_FAULT_FILE=PATH  once PATH exists, the next kernel makes an illegal access
//   EMU_TRACE_FILE=PATH  appends the name of each kernel, library call, copy and graph that is
//                        enqueued, a line each
//   EMU_DRY_RUN=PATH     once PATH exists, no kernel runs, so any network can be traced
//   EMU_FAULTY=GLOB      plants EMU_FAULT in the work whose name matches
//   EMU_FAULT=KIND       wrong zeroes its last result, and wrong_in_graphs does so when replayed;
//                        overrun writes past that result; refuse fails the call; illegal loses
//                        the device; decline has "cublasLt heuristics DTYPE" find nothing
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string>

namespace emu {

inline constexpr int kDeviceCount = 2;
inline constexpr unsigned char kPoison = 0xff;  // NaN in every float type, -1 in every integer.

// Reports a bug in the code under test, and aborts.
[[noreturn]] void Fail(const char* message);

// Whether EMU_REVERSE is set. Right code cannot tell.
bool Reversed();

// Launches `work`, which may touch device memory, as a kernel. The library doubles use it too.
[[nodiscard]] cudaError_t Enqueue(cudaStream_t stream, const std::string& name,
                                  std::function<void()> work);

// The EMU_FAULT that is planted in work of this name, or nothing.
std::string FaultIn(const std::string& name);

// Whether a kernel on the current device may touch these bytes.
bool IsDeviceMemory(const void* pointer, size_t bytes);

struct Counters {
  int64_t graphs_launched = 0;
  int64_t device_allocations = 0;
};
Counters Count();

// Clears a sticky error, as only a new process could on a GPU.
void Restart();

}  // namespace emu
