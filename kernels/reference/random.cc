#include "kernels/backend/philox.h"
#include "kernels/reference/kernels.h"

namespace opserve::reference {

std::unique_ptr<Kernel> Prepare(const prim::RandomBits& /*random*/, const KernelRequest& request) {
  const int64_t count = request.output.element_count();
  return MakeKernel(
      KernelSpec::RowMajor("loops", request), [count](const KernelArgs& args, Stream&) {
        ForEachIndex({CeilDiv(count, kPhiloxBlockSize)}, [&](const Dims& block) {
          WritePhiloxBlock(args.input<uint32_t>(0), block[0], count, args.output_as<uint32_t>());
        });
        return absl::OkStatus();
      });
}

}  // namespace opserve::reference
