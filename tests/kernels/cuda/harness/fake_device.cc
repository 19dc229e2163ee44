// The fake runtime's devices and errors.
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string_view>
#include <utility>

#include "tests/kernels/cuda/harness/fake_state.h"

namespace emu {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

bool MachineIs(std::string_view kind) {
  const char* machine = std::getenv("EMU_MACHINE");
  return machine != nullptr && machine == kind;
}

cudaError_t StandingError() {
  if (MachineIs("no_driver")) return cudaErrorInsufficientDriver;
  if (MachineIs("no_device")) return cudaErrorNoDevice;
  return sticky_error;
}

cudaError_t Remember(cudaError_t error) {
  if (error != cudaSuccess) last_error = error;
  return error;
}

bool Exists(int device) { return device >= 0 && device < kDeviceCount; }

struct ErrorText {
  const char* name;
  const char* description;
};

ErrorText TextOf(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation: return {"cudaErrorMemoryAllocation", "out of memory"};
    case cudaErrorNoDevice: return {"cudaErrorNoDevice", "no CUDA-capable device is detected"};
    case cudaErrorInsufficientDriver:
      return {"cudaErrorInsufficientDriver",
              "CUDA driver version is insufficient for CUDA runtime version"};
    case cudaErrorIllegalAddress:
      return {"cudaErrorIllegalAddress", "an illegal memory access was encountered"};
    case cudaErrorInvalidValue: return {"cudaErrorInvalidValue", "invalid argument"};
    case cudaErrorInvalidConfiguration:
      return {"cudaErrorInvalidConfiguration", "invalid configuration argument"};
    case cudaErrorInvalidResourceHandle:
      return {"cudaErrorInvalidResourceHandle", "invalid resource handle"};
    case cudaErrorStreamCaptureUnsupported:
      return {"cudaErrorStreamCaptureUnsupported",
              "operation not permitted when stream is capturing"};
    case cudaErrorStreamCaptureInvalidated:
      return {"cudaErrorStreamCaptureInvalidated",
              "operation failed due to a previous error during capture"};
    default: return {"unrecognized error code", "unrecognized error code"};
  }
}

}  // namespace

Counters counters;
cudaError_t sticky_error = cudaSuccess;
thread_local int current_device = 0;

std::recursive_mutex& Mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

cudaError_t Call(const std::function<cudaError_t()>& body) {
  const std::lock_guard lock(Mutex());
  const cudaError_t standing = StandingError();
  return Remember(standing != cudaSuccess ? standing : body());
}

cudaError_t ReleasingCall(const std::function<cudaError_t()>& body) {
  const std::lock_guard lock(Mutex());
  const cudaError_t error = body();
  return Remember(sticky_error != cudaSuccess ? sticky_error : error);
}

bool NamesAFile(const char* variable) {
  const char* path = std::getenv(variable);
  return path != nullptr && access(path, F_OK) == 0;
}

void Trace(const std::string& name) {
  if (const char* path = std::getenv("EMU_TRACE_FILE"))
    std::ofstream(path, std::ios::app) << name << '\n';
}

Counters Count() {
  const std::lock_guard lock(Mutex());
  return counters;
}

void Restart() {
  const std::lock_guard lock(Mutex());
  sticky_error = last_error = cudaSuccess;
}

}  // namespace emu

cudaError_t cudaPeekAtLastError() {
  return emu::Call([] { return emu::last_error; });
}
cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  emu::last_error = cudaSuccess;
  return error;
}
const char* cudaGetErrorName(cudaError_t error) { return emu::TextOf(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return emu::TextOf(error).description; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = emu::MachineIs("no_driver") ? 0 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return emu::Call([&] {
    *count = emu::kDeviceCount;
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  return emu::Call([&] {
    if (!emu::Exists(device)) return cudaErrorInvalidDevice;
    emu::current_device = device;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return emu::Call([&] {
    *device = emu::current_device;
    return cudaSuccess;
  });
}

// An H100's limits, under a name that nobody can take for a real one.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return emu::Call([&] {
    if (!emu::Exists(device)) return cudaErrorInvalidDevice;
    *properties = {
        .name = "Host harness",
        .totalGlobalMem = 85017493504,
        .sharedMemPerBlock = 49152,
        .regsPerBlock = 65536,
        .warpSize = 32,
        .maxThreadsPerBlock = 1024,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {INT32_MAX, 65535, 65535},
        .major = emu::MachineIs("old_gpu") ? 7 : 9,
        .multiProcessorCount = 132,
    };
    properties->canMapHostMemory = properties->unifiedAddressing = 1;
    properties->cooperativeLaunch = 1;
    properties->l2CacheSize = 52428800;
    properties->maxThreadsPerMultiProcessor = 2048;
    properties->maxBlocksPerMultiProcessor = 32;
    properties->regsPerMultiprocessor = 65536;
    properties->sharedMemPerMultiprocessor = 233472;
    properties->sharedMemPerBlockOptin = 232448;
    properties->reservedSharedMemPerBlock = 1024;
    return cudaSuccess;
  });
}
