#include "kernels/cuda/copy/kernels.h"
#include "kernels/cuda/copy/prepare.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/error.h"

namespace opserve::cuda {

KernelOr PrepareGather(const prim::Gather& gather, const KernelRequest& request) {
  const Layout &x = request.inputs[0], &indices = request.inputs[1];
  // A dense input keeps its layout, and the output follows it.
  const Dims order = (x.is_dense() ? x : request.output).AxisOrder();
  // Indices into a long axis are checked by gathering from such a vector, which must not be written
  // out.
  const bool is_uniform = x.rank() == 1 && x.strides[0] == 0;
  const KernelSpec spec{
      .name = "gather",
      .inputs = {{is_uniform ? x : Layout::InOrder(x, order)}, {Layout::RowMajor(indices)}},
      .output = Layout::InOrder(request.output, order)};
  const GatherArgs prepared{.element_bytes = static_cast<int>(ByteSize(x.dtype)),
                            .wide_indices = indices.dtype == DType::kInt64,
                            .is_uniform = is_uniform,
                            .picks = Divisor(indices.element_count()),
                            .inner = Divisor(spec.output.strides[gather.axis]),
                            .size = static_cast<uint32_t>(x.shape[gather.axis]),
                            .count = static_cast<uint32_t>(spec.output.element_count())};
  return MakeCudaKernel(spec, [prepared](const KernelArgs& args, CudaStream& stream) {
    GatherArgs launch = prepared;
    launch.input = args.inputs[0];
    launch.indices = args.inputs[1];
    launch.output = args.output;
    launch.bad_index = stream.bad_index();
    return ToStatus(LaunchGather(launch, stream.handle()), "launching gather");
  });
}

}  // namespace opserve::cuda
