#include "kernels/core/device.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernels/core/shape.h"

namespace opserve {
namespace {

constexpr int64_t kHugeBlockBytes = 32 << 20;
constexpr int64_t kSmallAllocationBytes = 1 << 20;
constexpr int64_t kSmallCacheBytes = 32 << 20;

thread_local int uncached_scopes = 0;
thread_local Device::LoadingScope* loading_scope = nullptr;

class HostStream final : public Stream {
 public:
  absl::Status Synchronize() override { return absl::OkStatus(); }
};

}  // namespace

Device::Reservation& Device::Reservation::operator=(Reservation&& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

absl::Status Device::Reservation::GrowTo(int64_t bytes) {
  if (bytes <= bytes_) return absl::OkStatus();
  const int64_t more = bytes - bytes_, margin = device_->MarginFor(bytes);
  RETURN_IF_ERROR(
      device_->WithRoomFor(more + margin, [&] { return device_->AddReserved(more, margin); }));
  bytes_ = bytes;
  return absl::OkStatus();
}

void Device::Reservation::ShrinkTo(int64_t bytes) {
  const int64_t less = bytes_ - std::max<int64_t>(bytes, 0);
  if (less <= 0) return;
  const std::lock_guard lock(device_->mutex_);
  device_->Refund(less);
  device_->reserved_bytes_ -= less;
  bytes_ -= less;
}

Device::UncachedScope::UncachedScope() { ++uncached_scopes; }
Device::UncachedScope::~UncachedScope() { --uncached_scopes; }

Device::LoadingScope::LoadingScope(std::map<const Device*, int64_t> headroom)
    : headroom_(std::move(headroom)), outer_(std::exchange(loading_scope, this)) {}
Device::LoadingScope::~LoadingScope() { loading_scope = outer_; }

Device::Usage Device::usage() const {
  const std::lock_guard lock(mutex_);
  return {used_bytes_, reserved_bytes_, cache_.bytes(), set_aside_bytes_};
}

absl::StatusOr<Device::Reservation> Device::Reserve(int64_t bytes) {
  Reservation reservation(*this);
  RETURN_IF_ERROR(reservation.GrowTo(bytes));
  return reservation;
}

absl::StatusOr<std::shared_ptr<Buffer>> Device::Allocate(int64_t bytes, const void* owner) {
  const BlockCache::Key key{BlockSizeFor(bytes), owner};
  std::byte* block = nullptr;
  RETURN_IF_ERROR(WithRoomFor(key.bytes + MarginFor(key.bytes), [&]() -> absl::Status {
    ASSIGN_OR_RETURN(block, TakeBlock(key));
    return absl::OkStatus();
  }));
  return std::make_shared<Buffer>(*this, block, bytes, owner);
}

absl::Status Device::UploadParts(std::span<const std::span<const std::byte>> parts,
                                 std::byte* device) {
  for (const std::span<const std::byte> part : parts) {
    RETURN_IF_ERROR(Upload(part.data(), device, std::ssize(part)));
    device += part.size();
  }
  return absl::OkStatus();
}

void Device::OnShortage(std::function<void(int64_t)> relieve) {
  const std::lock_guard lock(mutex_);
  relieve_ = std::move(relieve);
}

absl::Status Device::WithRoomFor(int64_t bytes, absl::FunctionRef<absl::Status()> attempt) {
  absl::Status status = attempt();
  if (!HasReason(status, Reason::kOutOfMemory) || bytes > limit_bytes() ||
      loading_scope != nullptr) {
    return status;
  }
  MakeRoomFor(bytes);
  return attempt();
}

bool Device::Evict(int64_t bytes) {
  const int64_t before = used_bytes();
  MakeRoomFor(limit_bytes() - before + bytes);
  return used_bytes() < before;
}

void Device::MakeRoomFor(int64_t bytes) {
  std::vector<std::shared_ptr<const Buffer>> dropped;  // Freed once the lock is released.
  std::unique_lock lock(mutex_);
  const auto missing = [&] { return bytes - (budget_.limit_bytes - used_bytes_); };
  const auto idle = [&] {
    int64_t total = 0;
    for (const auto& [id, form] : derived_) {
      if (form.use_count() == 1) total += BlockSizeFor(form->size());
    }
    return total;
  };
  if (const int64_t lacking = missing() - idle(); lacking > 0 && relieve_) {
    const std::function<void(int64_t)> relieve = relieve_;
    lock.unlock();
    relieve(lacking);
    lock.lock();
  }
  int64_t to_free = missing();
  if (to_free > idle()) return;
  for (auto each = derived_.begin(); each != derived_.end() && to_free > 0;) {
    if (each->second.use_count() > 1) {
      ++each;
      continue;
    }
    to_free -= BlockSizeFor(dropped.emplace_back(std::move(each->second))->size());
    each = derived_.erase(each);
  }
}

// Sixteen size classes per doubling waste at most 6%, and let similar shapes share blocks.
int64_t Device::BlockSizeFor(int64_t bytes) const {
  bytes = std::max<int64_t>(bytes, 1);
  if (budget_.cache_bytes == 0) return bytes;
  return RoundUp(bytes, std::max<int64_t>(kAlignment, std::bit_floor<uint64_t>(bytes) / 16));
}

int64_t Device::MarginFor(int64_t bytes) const {
  return bytes > kSmallAllocationBytes && bytes <= limit_bytes() ? budget_.small_only_bytes : 0;
}

absl::Status Device::Charge(int64_t bytes, int64_t margin) {
  const int64_t free_bytes = limit_bytes() - used_bytes_;
  const auto refuse = [&](std::string_view detail) {
    return Error(Reason::kOutOfMemory,
                 "{} of {} memory is needed, but {} of the {} limit is free{} (--memory-limit)",
                 FormatBytes(bytes), name_, FormatBytes(free_bytes), FormatBytes(limit_bytes()),
                 detail);
  };
  if (bytes > free_bytes) return refuse("");
  if (bytes > free_bytes - margin) {
    return refuse(
        fmt::format(", and the last {} are kept for small requests", FormatBytes(margin)));
  }
  if (loading_scope != nullptr) {
    const int64_t headroom = loading_scope->headroom_[this];
    const int64_t from_headroom = std::clamp<int64_t>(headroom - (free_bytes - bytes), 0, bytes);
    int64_t& taken = loading_scope->taken_from_headroom_[this];
    if (taken + from_headroom > headroom / 16) {
      return refuse(fmt::format(", and the requests of served models need {} of that",
                                FormatBytes(headroom)));
    }
    taken += from_headroom;
  }
  used_bytes_ += bytes;
  most_used_ = std::max(most_used_, used_bytes_);
  return absl::OkStatus();
}

void Device::Refund(int64_t bytes) {
  used_bytes_ -= bytes;
  least_used_ = std::min(least_used_, used_bytes_);
}

// Requests of ever new sizes would fill the host's cache with blocks that never fit again. So the
// cache is limited to twice what recent runs have needed at once.
int64_t Device::CacheLimit() const {
  const int64_t room = std::min(budget_.cache_bytes, limit_bytes() - used_bytes_);
  if (!is_host()) return room;
  const int64_t spare = std::max(most_used_ - least_used_, kSmallCacheBytes);
  return std::min(room, most_used_ - used_bytes_ + spare);
}

absl::Status Device::AddReserved(int64_t bytes, int64_t margin) {
  std::unique_lock lock(mutex_);
  RETURN_IF_ERROR(Charge(bytes, margin));
  reserved_bytes_ += bytes;
  Free(cache_.ShrinkTo(limit_bytes() - used_bytes_), lock);
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> Device::TakeBlock(BlockCache::Key key) {
  std::unique_lock lock(mutex_);
  RETURN_IF_ERROR(Charge(key.bytes, MarginFor(key.bytes)));
  if (std::byte* cached = cache_.Take(key)) return cached;
  int64_t kept = CacheLimit();
  // At a new peak, cached blocks are freed to offset this one, so that they do not raise the peak.
  if (is_host() && used_bytes_ == most_used_) {
    kept = std::min(kept, std::max(cache_.bytes() - key.bytes, kSmallCacheBytes / 4));
  }
  Free(cache_.ShrinkTo(kept), lock);
  absl::StatusOr<std::byte*> block = AllocateBlock(key.bytes);
  if (HasReason(block.status(), Reason::kOutOfMemory)) {
    Trim();
    block = AllocateBlock(key.bytes);
  }
  if (!block.ok()) {
    lock.lock();
    Refund(key.bytes);
  }
  return block;
}

void Device::ReturnBlock(std::byte* block, BlockCache::Key key) {
  std::unique_lock lock(mutex_);
  // A huge block is not cached the first time that its size is seen: it may be an uploaded file.
  if (key.bytes > budget_.cache_bytes || (uncached_scopes > 0 && key.owner == nullptr) ||
      (key.bytes >= kHugeBlockBytes && key.owner == nullptr && cache_.IsNew(key))) {
    lock.unlock();
    FreeBlock(block);
    lock.lock();
    Refund(key.bytes);
    return;
  }
  Refund(key.bytes);
  cache_.Put(key, block);
  Free(cache_.ShrinkTo(budget_.cache_bytes), lock);
}

void Device::Free(const BlockCache::Blocks& blocks, std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  for (std::byte* block : blocks) FreeBlock(block);
}

void Device::Trim() {
  std::unique_lock lock(mutex_);
  least_used_ = most_used_ = used_bytes_;
  Free(cache_.ShrinkTo(0), lock);
}

void Device::TrimIdle() {
  std::unique_lock lock(mutex_);
  least_used_ = most_used_ = used_bytes_;
  Free(cache_.TakeIdle(), lock);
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

void HostDevice::FreeBlock(std::byte* block) {
  // The heap would keep the pages as a second cache, which nothing counts.
  static const int64_t kPageBytes = sysconf(_SC_PAGESIZE);
  const auto start = static_cast<int64_t>(reinterpret_cast<uintptr_t>(block));
  const int64_t skipped = RoundUp(start, kPageBytes) - start;
  const int64_t pages = (static_cast<int64_t>(malloc_usable_size(block)) - skipped) / kPageBytes;
  if (caches_blocks() && pages >= 16) madvise(block + skipped, pages * kPageBytes, MADV_DONTNEED);
  std::free(block);
}

HostDevice& UnmeteredHost() {
  static HostDevice& device = *new HostDevice;  // Never destroyed: statics may hold its buffers.
  return device;
}

}  // namespace opserve
