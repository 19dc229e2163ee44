// Replaces precompiled kernels with generated ones, once those are compiled and checked.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "kernels/cuda/generated/specializable.h"

namespace opserve::cuda {

enum class Generation : uint8_t {
  kOff,
  kInBackground,  // For large work, from its second run on.
  kAtOnce,        // For checks: the kernel is generated when it is prepared, or that fails.
};

// For one GPU. Thread-safe, and outlives its kernels.
class Generator {
 public:
  using Preparer = absl::FunctionRef<SpecializableOr(const KernelRequest&)>;

  explicit Generator(CudaDevice& device) : device_(device) {}

  KernelOr Prepare(const KernelRequest& request, Preparer prepare, Generation generation);

 private:
  struct Entry;

  // Null if nothing is to be generated.
  absl::StatusOr<std::shared_ptr<Entry>> FindEntry(Specialization specialization, Preparer prepare);
  absl::Status Build(Entry& entry);
  void BuildLater(std::shared_ptr<Entry> entry);
  void BuildQueued(const std::stop_token& stop);

  CudaDevice& device_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  absl::flat_hash_map<std::string, std::shared_ptr<Entry>> entries_;  // By source.
  std::deque<std::shared_ptr<Entry>> queue_;
  std::jthread builder_;  // Started by the first entry that is queued.
};

}  // namespace opserve::cuda
