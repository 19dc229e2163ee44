// Memory and ordered work on a processor: the host, or an accelerator with its own address space.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/block_cache.h"
#include "kernels/core/status.h"

namespace opserve {

class Buffer;

// Work captured from a stream, with its addresses frozen.
class Recording {
 public:
  virtual ~Recording() = default;
  // Enqueues the work again, on the stream that captured it.
  virtual absl::Status Replay() = 0;
};

// What a stream needs for its work to be replayed.
class Recorder {
 public:
  virtual ~Recorder() = default;
  // Records what `enqueue` enqueues on the stream, without running it.
  virtual absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> enqueue) = 0;
  // Enqueues a copy within the device, such as to or from a recording's addresses.
  virtual absl::Status Copy(const std::byte* from, std::byte* to, int64_t bytes) = 0;
};

// A queue of work, for one thread at a time. On the host, work is done when it is enqueued.
class Stream {
 public:
  virtual ~Stream() = default;

  // Waits for all enqueued work, and reports what went wrong in it.
  virtual absl::Status Synchronize() = 0;

  // Null if this stream does not record.
  virtual Recorder* recorder() { return nullptr; }
};

struct MemoryBudget {
  int64_t limit_bytes = INT64_MAX;
  // Freed blocks are kept for reuse up to this total. With 0, every block has exactly the size
  // asked for, so that sanitizers see overruns.
  int64_t cache_bytes = 0;
  // The last part of the limit, which only allocations of up to 1 MiB may use. However large
  // requests add up, small ones then still run.
  int64_t small_only_bytes = 0;
};

// Thread-safe, and outlives its buffers and streams.
class Device {
 public:
  // Of every buffer, on every device.
  static constexpr int64_t kAlignment = 256;

  // Bytes of the budget for memory that is no buffer, or that is about to be allocated.
  class Reservation {
   public:
    explicit Reservation(Device& device) : device_(&device) {}
    Reservation(Reservation&& other) noexcept
        : device_(other.device_), bytes_(std::exchange(other.bytes_, 0)) {}
    Reservation& operator=(Reservation&& other) noexcept;
    ~Reservation() { ShrinkTo(0); }

    Device& device() const { return *device_; }
    int64_t bytes() const { return bytes_; }
    // Fails as Allocate does, and then keeps what it had.
    absl::Status GrowTo(int64_t bytes);
    void ShrinkTo(int64_t bytes);

   private:
    Device* device_;
    int64_t bytes_ = 0;
  };

  // While one lives, no device caches a block that its thread frees.
  class UncachedScope {
   public:
    UncachedScope();
    UncachedScope(const UncachedScope&) = delete;
    UncachedScope& operator=(const UncachedScope&) = delete;
    ~UncachedScope();
  };

  // While one lives, its thread loads a model beside those that serve. On every device, it then
  // evicts nothing, caches no block that it frees, and leaves the headroom free: what the runs of
  // served models need. It may take a sixteenth of the headroom, so that a small load always fits.
  class LoadingScope {
   public:
    explicit LoadingScope(std::map<const Device*, int64_t> headroom);
    LoadingScope(const LoadingScope&) = delete;
    LoadingScope& operator=(const LoadingScope&) = delete;
    ~LoadingScope();

   private:
    friend class Device;

    std::map<const Device*, int64_t> headroom_, taken_from_headroom_;
    LoadingScope* const outer_;
    const UncachedScope uncached_;
  };

  struct Usage {
    int64_t used = 0;       // Buffers and reservations.
    int64_t reserved = 0;   // Of those.
    int64_t cached = 0;     // Freed blocks. Together with `used`, they stay within the limit.
    int64_t set_aside = 0;  // What served models hold of `used`.
  };

  Device(std::string name, MemoryBudget budget) : name_(std::move(name)), budget_(budget) {}
  virtual ~Device() = default;

  const std::string& name() const { return name_; }
  int64_t limit_bytes() const { return budget_.limit_bytes; }
  int64_t used_bytes() const { return usage().used; }
  Usage usage() const;

  // The limit, less what has been set aside for served models: the base of the clients' quotas.
  int64_t shared_bytes() const { return budget_.limit_bytes - set_aside_bytes_; }
  // A negative amount gives it back. It changes nothing about allocation.
  void SetAside(int64_t bytes) { set_aside_bytes_ += bytes; }

  // Fails with kOutOfMemory.
  absl::StatusOr<Reservation> Reserve(int64_t bytes);

  // Uninitialised memory, charged to the budget first. Fails with kOutOfMemory.
  // Once freed, an `owner`'s block is cached for that owner alone, who therefore gets the same
  // address for the same size until the cache is trimmed.
  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes, const void* owner = nullptr);

  // Whether the host can read and write this device's memory directly.
  virtual bool is_host() const = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream() = 0;

  // Blocking copies from and to ordinary host memory. They wait for no stream.
  virtual absl::Status Upload(const std::byte* host, std::byte* device, int64_t bytes) = 0;
  virtual absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes) = 0;
  // Uploads `parts` end to end, without first joining them on the host.
  virtual absl::Status UploadParts(std::span<const std::span<const std::byte>> parts,
                                   std::byte* device);

  // Frees the cached blocks. The destructor of each subclass calls it.
  void Trim();
  // Frees those that have not been reused since the last call.
  void TrimIdle();
  // Evicts that much recomputable data, if there is enough. Returns whether memory was freed.
  bool Evict(int64_t bytes);

  // `relieve` may free buffers that can be made again. It is told how many bytes an allocation
  // lacks, on that thread, before the allocation fails. Null removes it.
  void OnShortage(std::function<void(int64_t bytes)> relieve);

 protected:
  bool caches_blocks() const { return budget_.cache_bytes > 0; }

 private:
  friend class Buffer;

  virtual absl::StatusOr<std::byte*> AllocateBlock(int64_t bytes) = 0;
  virtual void FreeBlock(std::byte* block) = 0;

  int64_t BlockSizeFor(int64_t bytes) const;
  // What a block or a reservation of that size must leave free.
  int64_t MarginFor(int64_t bytes) const;
  absl::StatusOr<std::byte*> TakeBlock(BlockCache::Key key);
  void ReturnBlock(std::byte* block, BlockCache::Key key);
  absl::Status AddReserved(int64_t bytes, int64_t margin);
  // Calls `attempt`, and once more if it is out of memory and `bytes` can be freed.
  absl::Status WithRoomFor(int64_t bytes, absl::FunctionRef<absl::Status()> attempt);
  // Evicts idle prepacked weights and device copies (Buffer::Derived), if that leaves `bytes` free.
  void MakeRoomFor(int64_t bytes);
  // Unlocks, and frees the blocks.
  void Free(const BlockCache::Blocks& blocks, std::unique_lock<std::mutex>& lock);

  // These need `mutex_`.
  absl::Status Charge(int64_t bytes, int64_t margin);
  void Refund(int64_t bytes);
  int64_t CacheLimit() const;

  const std::string name_;
  const MemoryBudget budget_;
  std::atomic<uint64_t> next_buffer_id_ = 0;
  std::atomic<int64_t> set_aside_bytes_ = 0;

  mutable std::mutex mutex_;
  int64_t used_bytes_ = 0, reserved_bytes_ = 0;
  int64_t least_used_ = 0, most_used_ = 0;  // In the recent past.
  BlockCache cache_;
  std::map<uint64_t, std::shared_ptr<const Buffer>> derived_;  // By id, so the oldest first.
  std::function<void(int64_t)> relieve_;
};

// A block of a device's memory. Whoever allocates it fills it; once shared, it never changes.
//
// A stand-in is a placeholder for a weight that is kept only in prepacked form. It has no address,
// and frees the original bytes once it has a form from which they can be rebuilt exactly.
class Buffer {
 public:
  using Shared = std::shared_ptr<const Buffer>;
  // Writes the contents from which `form` was derived.
  using Rebuild = std::function<absl::Status(const std::byte* form, std::byte* contents)>;

  // A stand-in keeps contents that every run reads, while memory lasts.
  enum class Reading { kOnce, kInEveryRun };

  static Shared StandIn(Shared contents);
  // `buffer` itself, or what it stands in for.
  static absl::StatusOr<Shared> Contents(const Shared& buffer, Reading reading = Reading::kOnce);

  Buffer(Device& device, std::byte* data, int64_t size, const void* owner)
      : device_(device), data_(data), size_(size), owner_(owner), id_(device.next_buffer_id_++) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  Device& device() const { return device_; }
  // Null for a stand-in.
  std::byte* data() const { return data_; }
  bool is_stand_in() const { return data_ == nullptr; }
  int64_t size() const { return size_; }
  // Never reused on its device, unlike the address.
  uint64_t id() const { return id_; }

  // Another form of the contents, such as a prepacked weight or a copy on another device. `derive`
  // runs once per `form`. The result dies with this buffer, or sooner if its device runs short of
  // memory, and is then derived again. A stand-in's forms are stand-ins, and the last that came
  // with `rebuild` is never dropped. Thread-safe.
  absl::StatusOr<Shared> Derived(const std::string& form,
                                 absl::FunctionRef<absl::StatusOr<Shared>()> derive,
                                 const Rebuild& rebuild = nullptr) const;

  // What it and all its forms now take of the budget of `device`.
  int64_t BytesHeldOn(const Device& device) const;

 private:
  absl::StatusOr<Shared> Rebuilt() const;
  absl::StatusOr<Shared> Cached(const std::string& form,
                                absl::FunctionRef<absl::StatusOr<Shared>()> derive) const;

  Device& device_;
  std::byte* const data_;
  const int64_t size_;
  const void* const owner_;
  const uint64_t id_;

  mutable std::mutex deriving_;  // Held while a form is derived.
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::weak_ptr<const Buffer>> derived_;  // Their devices own them.
  // A stand-in has either its contents, or the form that they are rebuilt from.
  mutable Shared contents_, lossless_form_;
  mutable Rebuild rebuild_;
  mutable bool is_read_by_runs_ = false;
};

class HostDevice final : public Device {
 public:
  explicit HostDevice(MemoryBudget budget = {}) : Device("host", budget) {}
  ~HostDevice() override { Trim(); }

  bool is_host() const override { return true; }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override;
  absl::Status Upload(const std::byte* host, std::byte* device, int64_t bytes) override;
  absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes) override;

 private:
  absl::StatusOr<std::byte*> AllocateBlock(int64_t bytes) override;
  void FreeBlock(std::byte* block) override;
};

// Host memory with no budget, for clients, tests and small literals.
HostDevice& UnmeteredHost();

}  // namespace opserve
