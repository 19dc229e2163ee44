#include <algorithm>
#include <ranges>

#include "kernels/cuda/copy/kernels.h"
#include "kernels/cuda/copy/prepare.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/error.h"

namespace opserve::cuda {
namespace {

// Merges `outer` into `inner` where that has no padding and the input steps evenly across both, as
// over the channels and columns of a channels-last image. Runs are then longer.
bool Absorb(const PadArgs::Axis& outer, PadArgs::Axis& inner) {
  const int64_t size = inner.input_size;
  if (inner.output_size.value() != size || outer.spacing.value() != 1 ||
      outer.input_stride != size * inner.input_stride) {
    return false;
  }
  inner.output_size = Divisor(outer.output_size.value() * size);
  inner.before = outer.before * size;
  inner.input_size = outer.input_size * size;
  return true;
}

}  // namespace

KernelOr PreparePad(const prim::Pad& pad, const KernelRequest& request) {
  const Layout &input = request.inputs[0], &output = request.output;
  PadArgs prepared{.element_bytes = static_cast<int>(ByteSize(output.dtype)),
                   .count = static_cast<uint32_t>(output.element_count())};
  PadArgs::Axis* const axes = prepared.axes;
  axes[0] = {.input_size = 1, .input_stride = 1};  // For an output of one element.
  const Dims strides = input.BroadcastStrides(), order = output.AxisOrder();
  int count = 0;
  for (const int64_t a : std::views::reverse(order)) {
    if (output.shape[a] == 1) continue;
    const PadArgs::Axis axis{.output_size = Divisor(output.shape[a]),
                             .spacing = Divisor(input.shape[a] > 1 ? pad.between[a] + 1 : 1),
                             .before = static_cast<uint32_t>(pad.before[a]),
                             .input_size = static_cast<uint32_t>(input.shape[a]),
                             .input_stride = static_cast<uint32_t>(strides[a])};
    if (count == 0 || !Absorb(axis, axes[count - 1])) axes[count++] = axis;
  }
  prepared.axis_count = std::max(count, 1);
  return MakeCudaKernel(KernelSpec::AsOffered("pad", request),
                        [prepared](const KernelArgs& args, CudaStream& stream) {
                          PadArgs launch = prepared;
                          launch.input = args.inputs[0];
                          launch.output = args.output;
                          return ToStatus(LaunchPad(launch, stream.handle()), "launching pad");
                        });
}

}  // namespace opserve::cuda
