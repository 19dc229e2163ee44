#include "kernels/engine/key_maker.h"

#include <random>

#include "kernels/compiler/run_keys.h"
#include "kernels/core/seeds.h"

namespace opserve {
namespace {

// As in ONNX Runtime, nodes with a seed of their own go through one sequence from the time that
// their network is created. An eager call stands alone.
std::array<uint64_t, 2> SeedsOfUnseededRun(const Network& network) {
  thread_local std::random_device entropy;
  return {std::uniform_int_distribution<uint64_t>()(entropy),
          network.is_one_op() ? 0 : network.CountUnseededRun()};
}

}  // namespace

absl::StatusOr<Tensor> KeyMaker::Make(std::optional<uint64_t> seed,
                                      std::optional<int64_t> slice_count,
                                      std::span<const int64_t> iterations) {
  if (!seeds_) seeds_ = seed ? std::array{*seed, *seed} : SeedsOfUnseededRun(network_);
  RETURN_IF_ERROR(ValidateType(RunKeysType(slice_count)));
  ASSIGN_OR_RETURN(Tensor keys, Tensor::Allocate(RunKeysType(slice_count), host_));
  uint32_t* word = keys.elements<uint32_t>().data();
  for (int64_t slice = 0; slice < slice_count.value_or(1); ++slice) {
    uint64_t place = slice_ + slice;
    for (const int64_t iteration : iterations) place = MixSeed(place) + iteration;
    for (const uint64_t key : *seeds_) {
      // The counter's low half is left to count a tensor's elements.
      for (const uint64_t part : {key, uint64_t{0}, place}) {
        *word++ = static_cast<uint32_t>(part);
        *word++ = static_cast<uint32_t>(part >> 32);
      }
    }
  }
  return keys;
}

}  // namespace opserve
