// The inputs that a network is tuned on, and how far its outputs are off.
#pragma once

#include <functional>
#include <vector>

#include "kernels/core/network_spec.h"

namespace opserve::tuning {

// A tensor for each input, or for each output.
using Sample = std::vector<Tensor>;

// Of host tensors that count in the caller's quota.
using Allocate = std::function<absl::StatusOr<Tensor>(const TensorType&)>;

// Tuning keeps each one's outputs, and runs it many times.
inline constexpr int64_t kMaxSamples = 1024;

// Cuts a batch along the first axis of all its tensors, which are on the host. The parts have the
// declared size, or if that is dynamic, there are up to 16. Any other sample stays whole.
absl::StatusOr<std::vector<Sample>> SplitBatch(const Sample& batch,
                                               std::span<const NamedType> declared,
                                               const Allocate& allocate);

absl::Status CheckSampleCount(int64_t count);

// A NaN would hide any error.
absl::Status CheckHasNoNan(const Sample& outputs, std::span<const std::string> names);

// The largest relative L2 distance of any output. It is infinite where shapes differ, or only one
// side is finite. The tensors are on the host.
double ErrorOf(const Sample& got, const Sample& want);

// An error that few further samples would pass.
double LikelyLargest(std::span<const double> errors);

}  // namespace opserve::tuning
