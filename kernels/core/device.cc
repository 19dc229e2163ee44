#include "kernels/core/device.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernels/core/shape.h"

namespace opserve {
namespace {

constexpr int64_t kHugeBlockBytes = 32 << 20;

class HostStream final : public Stream {
 public:
  absl::Status Synchronize() override { return absl::OkStatus(); }
};

}  // namespace

int64_t Device::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_bytes_;
}

absl::StatusOr<std::shared_ptr<Buffer>> Device::Allocate(int64_t bytes) {
  ASSIGN_OR_RETURN(std::byte * block, TakeBlock(BlockSizeFor(bytes)));
  return std::make_shared<Buffer>(*this, block, bytes);
}

// Sixteen size classes per doubling waste at most 6%, and let similar shapes share blocks.
int64_t Device::BlockSizeFor(int64_t bytes) const {
  bytes = std::max<int64_t>(bytes, 1);
  if (budget_.cache_bytes == 0) return bytes;
  return RoundUp(bytes, std::max<int64_t>(kAlignment, std::bit_floor<uint64_t>(bytes) / 16));
}

absl::StatusOr<std::byte*> Device::TakeBlock(int64_t bytes) {
  bool cache_is_in_the_way = false;
  {
    const std::lock_guard lock(mutex_);
    const int64_t free_bytes = budget_.limit_bytes - used_bytes_;
    if (bytes > free_bytes) {
      return Error(Reason::kOutOfMemory,
                   "{} of {} memory is needed, but {} of the {} limit is free (--memory-limit)",
                   FormatBytes(bytes), name_, FormatBytes(free_bytes),
                   FormatBytes(budget_.limit_bytes));
    }
    used_bytes_ += bytes;
    if (const auto found = cached_blocks_.find(bytes);
        found != cached_blocks_.end() && !found->second.empty()) {
      std::byte* block = found->second.back();  // The last one freed may still be in a CPU cache.
      found->second.pop_back();
      cached_bytes_ -= bytes;
      return block;
    }
    cache_is_in_the_way = cached_bytes_ > free_bytes - bytes;
  }
  if (cache_is_in_the_way) Trim();
  absl::StatusOr<std::byte*> block = AllocateBlock(bytes);
  if (HasReason(block.status(), Reason::kOutOfMemory)) {
    Trim();
    block = AllocateBlock(bytes);
  }
  if (!block.ok()) {
    const std::lock_guard lock(mutex_);
    used_bytes_ -= bytes;
  }
  return block;
}

void Device::ReturnBlock(std::byte* block, int64_t bytes) {
  std::unique_lock lock(mutex_);
  used_bytes_ -= bytes;
  // A huge size that has come only once, as a model's file does, is not worth its memory.
  if (bytes > budget_.cache_bytes ||
      (bytes >= kHugeBlockBytes && cached_blocks_.try_emplace(bytes).second)) {
    lock.unlock();
    FreeBlock(block);
    return;
  }
  // Starting afresh drops the sizes that are no longer asked for.
  while (cached_bytes_ + bytes > budget_.cache_bytes) {
    lock.unlock();
    Trim();
    lock.lock();
  }
  cached_bytes_ += bytes;
  cached_blocks_[bytes].push_back(block);
}

void Device::Trim() {
  std::unique_lock lock(mutex_);
  const auto cached = std::exchange(cached_blocks_, {});
  cached_bytes_ = 0;
  lock.unlock();
  for (const auto& [bytes, blocks] : cached) {
    for (std::byte* block : blocks) FreeBlock(block);
  }
}

absl::StatusOr<std::shared_ptr<const Buffer>> Buffer::Derived(
    const std::string& form,
    absl::FunctionRef<absl::StatusOr<std::shared_ptr<const Buffer>>()> derive) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = derived_.find(form); found != derived_.end()) return found->second;
  ASSIGN_OR_RETURN(std::shared_ptr<const Buffer> buffer, derive());
  return derived_[form] = std::move(buffer);
}

absl::StatusOr<std::unique_ptr<Stream>> HostDevice::NewStream() {
  return std::make_unique<HostStream>();
}

absl::Status HostDevice::Upload(const std::byte* host, std::byte* device, int64_t bytes) {
  std::copy_n(host, bytes, device);
  return absl::OkStatus();
}

absl::Status HostDevice::Download(const std::byte* device, std::byte* host, int64_t bytes) {
  std::copy_n(device, bytes, host);
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> HostDevice::AllocateBlock(int64_t bytes) {
  constexpr int64_t kHugePageBytes = 2 << 20;
  const bool is_large = bytes >= kHugePageBytes;
  void* block = nullptr;
  if (posix_memalign(&block, is_large ? kHugePageBytes : kAlignment, bytes) != 0) {
    return Error(Reason::kOutOfMemory, "the system refused {} of memory", FormatBytes(bytes));
  }
  // A hint, which may be refused. TLB misses take up to a third of a memory-bound kernel's time.
  if (is_large) madvise(block, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(block);
}

void HostDevice::FreeBlock(std::byte* block) { std::free(block); }

HostDevice& UnmeteredHost() {
  static HostDevice& device = *new HostDevice;  // Never destroyed: statics may hold its buffers.
  return device;
}

}  // namespace opserve
