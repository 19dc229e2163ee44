#include "kernels/backend/sort_key.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/ordered/kernels.h"
#include "kernels/cuda/ordered/numbers.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 256;

// A thread takes one position. Its place in the merged run is the number of those before it, which
// it counts by a binary search in each of the other runs.
template <typename Word>
__global__ void __launch_bounds__(kThreads)
    MergeKernel(const __grid_constant__ MergeArgs args, SortKey<Word> key_of) {
  const uint32_t number = blockIdx.x * kThreads + threadIdx.x;
  const uint32_t length = args.from.length.value(), per_row = args.from.per_row.value();
  if (number >= args.rows * per_row) return;
  const QuotientAndRemainder in_row = args.from.per_row.Divide(number);
  const uint32_t row = in_row.quotient, entry = in_row.remainder;
  const Word* values = static_cast<const Word*>(args.values) + row * args.size;
  const auto position_at = [&](uint32_t i) {
    return args.input == nullptr ? i : args.input[row * per_row + i];
  };
  const uint32_t position = position_at(entry);
  const Word key = key_of(values[position]);

  const auto [own_run, offset] = args.from.length.Divide(entry);
  const uint32_t merged_run = args.fan_in.Divide(own_run).quotient,
                 first_run = merged_run * args.fan_in.value();
  const uint32_t room = args.to.length.value();
  uint32_t place = offset;
  for (uint32_t run = first_run;
       run < first_run + args.fan_in.value() && run * length < per_row && place < room; ++run) {
    if (run == own_run) continue;
    const uint32_t begin = run * length;
    uint32_t low = begin, high = begin + length < per_row ? begin + length : per_row;
    while (low < high) {
      const uint32_t middle = (low + high) / 2;
      const Word other = key_of(values[position_at(middle)]);
      if (other < key || (other == key && run < own_run)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place += low - begin;
  }
  if (place >= room) return;
  const uint32_t target = row * args.to.per_row.value() + merged_run * room + place;
  if (args.output != nullptr) {
    args.output[target] = position;
  } else {
    args.wide_output[target] = position;
  }
}

}  // namespace

cudaError_t LaunchMerge(const MergeArgs& args, cudaStream_t stream) {
  return VisitBits(args.dtype, [&]<typename Word>(std::type_identity<Word>) {
    const int64_t blocks = BlocksFor(int64_t{args.rows} * args.from.per_row.value(), kThreads);
    return Launch(MergeKernel<Word>, {{blocks}, {kThreads}, 0, stream}, args,
                  SortKey<Word>(args.dtype, args.largest));
  });
}

}  // namespace opserve::cuda
