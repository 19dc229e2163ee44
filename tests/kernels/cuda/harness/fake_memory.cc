// The fake runtime's allocations and copies.
#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "tests/kernels/cuda/harness/fake_state.h"

#pragma weak __asan_poison_memory_region
#pragma weak __asan_unpoison_memory_region

namespace emu {
namespace {

constexpr size_t kDeviceBytes = size_t{4} << 30;

enum class Kind { kDevice, kPinned, kMapped };

struct Allocation {
  size_t bytes;
  Kind kind;
  int device;
};

// Never destroyed, so that statics can free what they hold.
auto& allocations = *new std::map<const char*, Allocation>;
size_t used_bytes[kDeviceCount];

const Allocation* Find(const void* pointer, size_t bytes) {
  const char* begin = static_cast<const char*>(pointer);
  auto found = allocations.upper_bound(begin);
  if (found == allocations.begin()) return nullptr;
  --found;
  return begin + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

bool IsOnDevice(const void* pointer, size_t bytes) {
  const Allocation* found = Find(pointer, bytes);
  return found != nullptr && found->kind == Kind::kDevice && found->device == current_device;
}

bool IsPinned(const void* pointer, size_t bytes) {
  const Allocation* found = Find(pointer, bytes);
  return found != nullptr && found->kind != Kind::kDevice;
}

bool IsMapped(const void* pointer, size_t bytes) {
  const Allocation* found = Find(pointer, bytes);
  return found != nullptr && found->kind == Kind::kMapped;
}

size_t ObtainableBytes() {
  const char* text = std::getenv("EMU_FREE_BYTES");
  return text != nullptr ? std::strtoull(text, nullptr, 10) : kDeviceBytes;
}

cudaError_t Allocate(Kind kind, void** pointer, size_t bytes) {
  return Call([&] {
    if (ViolatesCapture()) return cudaErrorStreamCaptureUnsupported;
    const bool on_device = kind == Kind::kDevice;
    if ((on_device && used_bytes[current_device] + bytes > ObtainableBytes()) ||
        posix_memalign(pointer, 256, bytes) != 0) {
      return cudaErrorMemoryAllocation;
    }
    if (!IsDryRun()) std::memset(*pointer, kPoison, bytes);
    allocations[static_cast<const char*>(*pointer)] = {bytes, kind, current_device};
    if (on_device) {
      used_bytes[current_device] += bytes;
      ++counters.device_allocations;
      if (__asan_poison_memory_region) __asan_poison_memory_region(*pointer, bytes);
    }
    return cudaSuccess;
  });
}

// Does not wait for queued work, so freeing too early shows as a use after free.
cudaError_t Free(bool on_device, void* pointer) {
  return ReleasingCall([&] {
    if (ViolatesCapture()) return cudaErrorStreamCaptureUnsupported;
    if (pointer == nullptr) return cudaSuccess;
    const auto found = allocations.find(static_cast<const char*>(pointer));
    if (found == allocations.end() || (found->second.kind == Kind::kDevice) != on_device) {
      Fail("freed what was not allocated");
    }
    if (on_device) used_bytes[found->second.device] -= found->second.bytes;
    allocations.erase(found);
    std::free(pointer);
    return cudaSuccess;
  });
}

}  // namespace

void SetDeviceMemoryReachable(bool reachable) {
  if (!__asan_poison_memory_region) return;
  const auto mark = reachable ? __asan_unpoison_memory_region : __asan_poison_memory_region;
  for (const auto& [begin, allocation] : allocations) {
    if (allocation.kind == Kind::kDevice) mark(begin, allocation.bytes);
  }
}

std::vector<std::span<char>> DeviceBlocks() {
  std::vector<std::span<char>> blocks;
  for (const auto& [begin, allocation] : allocations) {
    if (allocation.kind != Kind::kDevice || allocation.device != current_device) continue;
    blocks.emplace_back(const_cast<char*>(begin), allocation.bytes);
  }
  return blocks;
}

bool IsDeviceMemory(const void* pointer, size_t bytes) {
  const std::lock_guard lock(Mutex());
  return IsOnDevice(pointer, bytes) || IsMapped(pointer, bytes);
}

}  // namespace emu

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return emu::Allocate(emu::Kind::kDevice, pointer, bytes);
}
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  const bool mapped = (flags & cudaHostAllocMapped) != 0;
  return emu::Allocate(mapped ? emu::Kind::kMapped : emu::Kind::kPinned, pointer, bytes);
}
cudaError_t cudaFree(void* pointer) { return emu::Free(/*on_device=*/true, pointer); }
cudaError_t cudaFreeHost(void* pointer) { return emu::Free(/*on_device=*/false, pointer); }

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags) {
  return emu::Call([&] {
    if (flags != 0 || !emu::IsMapped(host, 1)) return cudaErrorInvalidValue;
    *device = host;
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return emu::Call([&] {
    *total = emu::kDeviceBytes;
    *free = emu::kDeviceBytes - emu::used_bytes[emu::current_device];
    return cudaSuccess;
  });
}

// Stricter than CUDA: the host side must be pinned, or the copy would not be asynchronous.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return emu::Call([&] {
    const auto is_target = kind == cudaMemcpyDeviceToHost ? emu::IsPinned : emu::IsOnDevice;
    const auto is_source = kind == cudaMemcpyHostToDevice ? emu::IsPinned : emu::IsOnDevice;
    if (!is_target(to, bytes) || !is_source(from, bytes)) return cudaErrorInvalidValue;
    emu::Trace(kind == cudaMemcpyHostToDevice   ? "upload"
               : kind == cudaMemcpyDeviceToHost ? "download"
                                                : "copy");
    return emu::EnqueueTransfer(stream, [=] { std::memcpy(to, from, bytes); });
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return emu::Call([&] {
    if (!emu::IsOnDevice(to, bytes)) return cudaErrorInvalidValue;
    emu::Trace("fill");
    return emu::EnqueueTransfer(stream, [=] { std::memset(to, value, bytes); });
  });
}
