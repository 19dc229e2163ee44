#include "kernels/cuda/ordered/sort.h"

#include <algorithm>

#include "kernels/cuda/error.h"

namespace opserve::cuda {
namespace {

// Runs of one position need no search, so more of them merge at once.
constexpr int64_t kFanIn = 4, kFanInOfSingles = 32;

// What is left of a row of `size` once each `span` of it is a run of at most `k`.
MergeArgs::Runs RunsOf(int64_t size, int64_t span, int64_t k) {
  const int64_t length = std::min(span, k);
  return {Divisor(length), Divisor(size / span * length + std::min(size % span, k))};
}

}  // namespace

Sort::Sort(const TensorType& values, int64_t k, bool largest) {
  const int64_t size = values.dim(-1), rows = values.element_count() / size;
  for (int64_t span = 1;;) {
    const MergeArgs::Runs from = RunsOf(size, span, k);
    const int64_t fan_in = from.length.value() == 1 ? kFanInOfSingles : kFanIn;
    span *= fan_in;
    const MergeArgs::Runs to = RunsOf(size, span, k);
    passes_.push_back({values.dtype, largest, static_cast<uint32_t>(rows),
                       static_cast<uint32_t>(size), from, to, Divisor(fan_in)});
    if (span >= size) break;
    int64_t& buffer_size = buffer_sizes_[(passes_.size() - 1) % 2];
    buffer_size = std::max(buffer_size, rows * to.per_row.value());
  }
}

absl::Status Sort::Run(const std::byte* values, int64_t* positions, std::byte* scratch,
                       CudaStream& stream) const {
  const uint32_t* input = nullptr;
  for (size_t i = 0; i < passes_.size(); ++i) {
    MergeArgs pass = passes_[i];
    pass.values = values;
    pass.input = input;
    if (i + 1 < passes_.size()) {
      input = pass.output =
          reinterpret_cast<uint32_t*>(scratch) + (i % 2 == 0 ? 0 : buffer_sizes_[0]);
    } else {
      pass.wide_output = positions;
    }
    RETURN_IF_ERROR(ToStatus(LaunchMerge(pass, stream.handle()), "launching sort"));
  }
  return absl::OkStatus();
}

}  // namespace opserve::cuda
