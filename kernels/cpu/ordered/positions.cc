#include "kernels/cpu/ordered/positions.h"

namespace opserve::cpu {

KernelOr PreparePositionsOfOnes(const KernelRequest& request) {
  const int64_t size = request.inputs[0].dim(0), count = request.output.dim(0);
  return MakeKernel(KernelSpec::RowMajor("compaction", request),
                    [=](const KernelArgs& args, Stream&) {
                      const auto* mask = args.input<uint8_t>(0);
                      auto* positions = args.output_as<int64_t>();
                      // It writes before it looks, since a branch on the mask would be
                      // mispredicted.
                      for (int64_t i = 0, found = 0; i < size && found < count; found += mask[i++])
                        positions[found] = i;
                      return absl::OkStatus();
                    });
}

}  // namespace opserve::cpu
