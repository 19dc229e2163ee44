// Prepared kernels, below the plans. The layers of a network mostly make equal requests, and a new
// input size changes only some of them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <mutex>
#include <string>

#include "kernels/backend/backend.h"

namespace opserve {

struct PreparedKernel {
  Primitive primitive;
  std::unique_ptr<Kernel> kernel;
  const Backend* backend;
  std::string step_name;
  std::string fallback_reason;
};

// Writes all that a kernel depends on.
void WriteKey(const KernelRequest& request, KeyWriter& writer);

// It owns nothing: a kernel lives while a plan uses it, so the plans' budget covers it.
// Thread-safe.
class KernelCache {
 public:
  using Shared = std::shared_ptr<const PreparedKernel>;

  // Null if there is none.
  Shared Find(const std::string& key);
  void Add(std::string key, const Shared& kernel);

 private:
  static constexpr size_t kFirstSweep = 1024;

  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::weak_ptr<const PreparedKernel>> kernels_;
  size_t next_sweep_ = kFirstSweep;  // The size at which dead entries are dropped.
};

}  // namespace opserve
