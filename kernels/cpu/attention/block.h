// Attention for a block of queries, by the kernels of its parts, on one thread and in its cache.
#pragma once

#include <memory>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/cpu/copy/copy_tile.h"
#include "kernels/ir/attention.h"

namespace opserve::cpu {

class AttentionBlock {
 public:
  // The layouts are those of the block's own matrices. An operand's sizes of 1 broadcast.
  static absl::StatusOr<AttentionBlock> Create(const composites::Attention& attention,
                                               std::span<const Layout> inputs,
                                               const Layout& output);

  // The same for blocks of any number of queries.
  const Packing& key_packing() const { return *scores_->spec().inputs[1].packing; }
  const Packing& value_packing() const { return *sums_->spec().inputs[1].packing; }

  // A multiple of Device::kAlignment.
  int64_t scratch_bytes() const { return 2 * buffer_bytes_ + kernels_scratch_bytes_; }

  // The key and the value are packed.
  absl::Status Run(std::span<const std::byte* const> inputs, std::byte* output, std::byte* scratch,
                   Stream& stream) const;

 private:
  // A kernel from one buffer of scores to the other.
  struct Pass {
    std::unique_ptr<Kernel> kernel;
    int operand_count = 0;
    bool changes_only_nan = false;
  };

  bool HasRowOfNan(const std::byte* probabilities) const;

  std::unique_ptr<Kernel> scores_, sums_;
  std::vector<Pass> passes_;
  TileStrides output_strides_{};
  TileCopy copy_ = TileCopyFor(sizeof(float));
  int64_t buffer_bytes_ = 0, kernels_scratch_bytes_ = 0;
};

}  // namespace opserve::cpu
