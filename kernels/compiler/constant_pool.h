#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "kernels/compiler/passes/fold.h"

namespace opserve {

// The folded constants of one network, by the expression that made them, so that the plans for a
// hundred shapes share one copy of each weight. A constant lives while a plan uses it. Thread-safe.
// What is folded from a stand-in is one too.
class ConstantPool {
 public:
  absl::StatusOr<Tensor> GetOrEvaluate(const Graph& expression, Evaluate evaluate);

  std::vector<Buffer::Shared> Live();

 private:
  static constexpr size_t kFirstSweep = 256;

  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::weak_ptr<const Buffer>> constants_;
  size_t next_sweep_ = kFirstSweep;  // The size at which dead entries are dropped.
};

// Behind a stand-in if it is large enough to be a weight, so that only its packed form need stay.
Tensor AsWeight(const Tensor& constant);

}  // namespace opserve
