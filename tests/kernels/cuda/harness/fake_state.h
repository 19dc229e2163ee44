// What the files of the fake runtime share.
#pragma once

#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "tests/kernels/cuda/harness/fake_runtime.h"

namespace emu {

// Guards everything, and is held while kernels run.
std::recursive_mutex& Mutex();

extern Counters counters;
extern cudaError_t sticky_error;
extern thread_local int current_device;

// The frame of every API call: it locks, gives the machine's or the sticky error in place of
// running `body`, and leaves any error for cudaGetLastError.
cudaError_t Call(const std::function<cudaError_t()>& body);

// The same for a call that releases something, which it does even after a sticky error.
cudaError_t ReleasingCall(const std::function<cudaError_t()>& body);

// For the calls that a capturing thread may not make. If it is one, this spoils its capture.
bool ViolatesCapture();

// Enqueues a copy or a fill.
cudaError_t EnqueueTransfer(cudaStream_t stream, std::function<void()> work);

// Whether that environment variable names a file that exists.
bool NamesAFile(const char* variable);
inline bool IsDryRun() { return NamesAFile("EMU_DRY_RUN"); }

// Appends a line to EMU_TRACE_FILE.
void Trace(const std::string& name);

// Runs `work`, and spoils what it writes as `fault` says.
void RunWithFault(std::string_view fault, const std::function<void()>& work);

// The current device's allocations.
std::vector<std::span<char>> DeviceBlocks();

// Under AddressSanitizer, device memory can be touched only while work runs.
void SetDeviceMemoryReachable(bool reachable);

}  // namespace emu
