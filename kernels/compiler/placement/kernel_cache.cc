#include "kernels/compiler/placement/kernel_cache.h"

#include "kernels/ir/key.h"

namespace opserve {

void WriteKey(const KernelRequest& request, KeyWriter& writer) {
  // The binding stops compiling when a field is added.
  const auto& [primitive, inputs, output, is_constant, allow_tf32, allow_winograd, is_last,
               byte_offsets, extra_outputs, operand_dtype] = request;
  WriteKey(primitive, writer);
  writer.Write(inputs, output, is_constant, allow_tf32, allow_winograd, is_last, byte_offsets,
               extra_outputs, operand_dtype);
}

KernelCache::Shared KernelCache::Find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = kernels_.find(key);
  return found == kernels_.end() ? nullptr : found->second.lock();
}

void KernelCache::Add(std::string key, const Shared& kernel) {
  const std::lock_guard lock(mutex_);
  if (kernels_.size() >= next_sweep_) {
    absl::erase_if(kernels_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * kernels_.size() + kFirstSweep;
  }
  kernels_.insert_or_assign(std::move(key), kernel);
}

}  // namespace opserve
