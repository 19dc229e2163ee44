#include "kernels/cuda/random/prepare.h"

#include "kernels/cuda/device.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/random/kernels.h"

namespace opserve::cuda {

KernelOr PrepareRandomBits(const KernelRequest& request) {
  return MakeCudaKernel(
      KernelSpec::RowMajor("philox", request),
      [count = request.output.element_count()](const KernelArgs& args, CudaStream& stream) {
        return ToStatus(LaunchRandomBits(args.input<uint32_t>(0), count, args.output_as<uint32_t>(),
                                         stream.handle()),
                        "launching random bits");
      });
}

}  // namespace opserve::cuda
