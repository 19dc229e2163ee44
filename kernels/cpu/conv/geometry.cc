#include "kernels/cpu/conv/geometry.h"

namespace opserve::cpu {
namespace {

// `from_end` is 1 for the last axis.
ConvAxis AxisOf(const KernelRequest& request, const Window& window, int from_end) {
  const int axis = window.rank() - from_end;
  if (axis < 0) return {};
  const int64_t out = request.output.dim(-from_end);
  return {.in = request.inputs[0].dim(-from_end),
          .out = out,
          .taps = window.size[axis],
          .stride = out > 1 ? window.stride[axis] : 1,
          .dilation = window.size[axis] > 1 ? window.dilation[axis] : 1,
          .pad = window.pad_before[axis]};
}

}  // namespace

ConvGeometry::ConvGeometry(const KernelRequest& request, const Window& window, int64_t groups)
    : batch(request.output.dim(0)),
      groups(groups),
      in_channels(request.inputs[0].dim(1) / groups),
      out_channels(request.output.dim(1) / groups),
      depth(AxisOf(request, window, 3)),
      height(AxisOf(request, window, 2)),
      width(AxisOf(request, window, 1)) {}

KernelSpec ChannelsLastSpec(std::string name, const KernelRequest& request, DType dtype) {
  KernelSpec spec = KernelSpec::RowMajor(std::move(name), request);
  for (InputSpec& input : spec.inputs) input.layout.dtype = dtype;
  spec.inputs[0].layout = Layout::ChannelsLast(spec.inputs[0].layout);
  spec.output = Layout::ChannelsLast(request.output.WithDType(dtype));
  if (std::get<prim::Conv>(request.primitive).epilogue.residual) {
    spec.inputs.back().layout = spec.output;
  }
  return spec;
}

}  // namespace opserve::cpu
