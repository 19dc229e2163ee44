#include "kernels/cuda/special/prepare.h"

#include "kernels/cuda/device.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/special/kernels.h"

namespace opserve::cuda {

KernelOr PrepareSpecial(const KernelRequest& request) {
  const SpecialFunction function = std::get<prim::Special>(request.primitive).function;
  const int64_t count = request.output.element_count();
  return MakeCudaKernel(
      KernelSpec::RowMajor("series", request), [=](const KernelArgs& args, CudaStream& stream) {
        const auto operand = [&](size_t index) {
          return args.input<double>(std::min(index, args.inputs.size() - 1));
        };
        return ToStatus(LaunchSpecial(function, operand(0), operand(1), operand(2), count,
                                      args.output_as<double>(), stream.handle()),
                        "launching a special function");
      });
}

}  // namespace opserve::cuda
