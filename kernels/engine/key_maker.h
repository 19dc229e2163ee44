// Fills the input of kernels/compiler/run_keys.h, for the stages of one run.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "kernels/compiler/network.h"

namespace opserve {

class KeyMaker {
 public:
  KeyMaker(const Network& network, Device& host) : network_(network), host_(host) {}

  // For a vmap whose slices run one by one.
  void NextSlice() { ++slice_; }

  // `iterations` are the numbers of the loops around the stage, the innermost last.
  absl::StatusOr<Tensor> Make(std::optional<uint64_t> seed, std::optional<int64_t> slice_count,
                              std::span<const int64_t> iterations);

 private:
  const Network& network_;
  Device& host_;
  int64_t slice_ = 0;
  std::optional<std::array<uint64_t, 2>> seeds_;  // Of the two keys, once a stage has drawn.
};

}  // namespace opserve
