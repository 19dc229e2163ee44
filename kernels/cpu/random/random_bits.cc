#include "kernels/cpu/random/random_bits.h"

#include "kernels/backend/philox.h"

namespace opserve::cpu {

KernelOr PrepareRandomBits(const KernelRequest& request, ThreadPool& pool) {
  constexpr double kBlockNanoseconds = 6;
  const int64_t count = request.output.element_count();
  return MakeKernel(KernelSpec::RowMajor("philox", request), [count, &pool](const KernelArgs& args,
                                                                            Stream&) {
    pool.ParallelFor(
        CeilDiv(count, kPhiloxBlockSize), kBlockNanoseconds, [&](int64_t begin, int64_t end, int) {
          for (int64_t block = begin; block < end; ++block) {
            WritePhiloxBlock(args.input<uint32_t>(0), block, count, args.output_as<uint32_t>());
          }
        });
    return absl::OkStatus();
  });
}

}  // namespace opserve::cpu
