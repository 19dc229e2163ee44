// One GPU, and its streams.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <typeindex>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/backend/cuda_entry.h"
#include "kernels/cuda/bad_index.h"
#include "kernels/cuda/handles.h"
#include "kernels/cuda/staging.h"

namespace opserve::cuda {

// cudaFree waits for the whole device, so a server keeps freed blocks. Without that, each block has
// exactly the size asked for, and sanitizers see overruns.
enum class BlockCache { kOn, kOff };

class CudaDevice final : public Device {
 public:
  // Fails with the cause if there is no driver, no such GPU or too old a one.
  static absl::StatusOr<std::unique_ptr<CudaDevice>> Open(const CudaOptions& options,
                                                          BlockCache cache = BlockCache::kOn);
  ~CudaDevice() override { Trim(); }

  int ordinal() const { return ordinal_; }
  const cudaDeviceProp& properties() const { return properties_; }

  // CUDA keeps a current device per thread. Every way into the back end starts with this.
  absl::Status MakeCurrent() const;

  bool is_host() const override { return false; }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override;
  // Keeps a stream that is ready for work, which the next NewStream returns.
  void KeepStream(std::unique_ptr<Stream> stream);
  absl::Status Upload(const std::byte* host, std::byte* device, int64_t bytes) override;
  absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes) override;
  absl::Status UploadParts(std::span<const std::span<const std::byte>> parts,
                           std::byte* device) override;

  bool captures_graphs() const { return captures_graphs_; }
  // Only before the device is shared between threads.
  void DisableGraphs() { captures_graphs_ = false; }

 private:
  friend class CudaStream;

  CudaDevice(const CudaOptions& options, const cudaDeviceProp& properties, MemoryBudget budget,
             std::unique_ptr<StagingPool> staging);

  absl::StatusOr<std::byte*> AllocateBlock(int64_t bytes) override;
  void FreeBlock(std::byte* block) override;

  const int ordinal_;
  bool captures_graphs_;
  const cudaDeviceProp properties_;
  const std::unique_ptr<StagingPool> staging_;
  // Held while a stream captures, and while one is destroyed: releasing a library's handle may wait
  // for the whole device, which would spoil the capture.
  std::mutex capture_mutex_;

  std::mutex kept_mutex_;
  std::vector<std::unique_ptr<Stream>> kept_streams_;
};

class CudaStream final : public Stream, public Recorder {
 public:
  static absl::StatusOr<std::unique_ptr<CudaStream>> Create(CudaDevice& device);
  ~CudaStream() override;

  // `stream` is one of a CudaDevice, which this makes current.
  static absl::StatusOr<CudaStream*> Use(Stream& stream);

  cudaStream_t handle() const { return stream_.get(); }
  CudaDevice& device() const { return device_; }
  // For kernels. The next Synchronize reports what they write there.
  BadIndex* bad_index() const { return bad_index_on_device_; }

  // This stream's own T, such as a library's handle. The first call makes it with
  // `absl::StatusOr<std::unique_ptr<T>> T::Create(CudaStream&)`, and it dies with the stream.
  template <typename T>
  absl::StatusOr<T*> Local() {
    std::shared_ptr<void>& local = locals_[typeid(T)];
    if (local == nullptr) {
      ASSIGN_OR_RETURN(local, T::Create(*this));
    }
    return static_cast<T*>(local.get());
  }

  absl::Status Synchronize() override;
  Recorder* recorder() override { return device_.captures_graphs_ ? this : nullptr; }
  // As a CUDA graph. `enqueue` may not allocate, free, copy to or from the host, or wait.
  absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> enqueue) override;
  absl::Status Copy(const std::byte* from, std::byte* to, int64_t bytes) override;
  bool is_capturing() const { return is_capturing_; }

  // Says that a kernel stands in for a faster one until the flag is set. A graph that is being
  // captured is outdated once all its flags are.
  using Awaited = std::shared_ptr<const std::atomic<bool>>;
  void NoteAwaited(Awaited flag) {
    if (is_capturing_) awaited_.insert(std::move(flag));
  }

 private:
  explicit CudaStream(CudaDevice& device) : device_(device) {}

  CudaDevice& device_;
  PinnedMemory bad_index_;
  BadIndex* bad_index_on_device_ = nullptr;
  OwnedStream stream_;
  bool is_capturing_ = false;
  std::set<Awaited> awaited_;
  std::map<std::type_index, std::shared_ptr<void>> locals_;
};

using CudaRun = std::function<absl::Status(const KernelArgs&, CudaStream&)>;

// MakeKernel, with the device current while `run` runs.
std::unique_ptr<Kernel> MakeCudaKernel(KernelSpec spec, CudaRun run);

}  // namespace opserve::cuda
