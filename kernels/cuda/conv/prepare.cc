#include "kernels/cuda/conv/prepare.h"

#include "kernels/cuda/conv/kernels.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/matmul/epilogue.h"

namespace opserve::cuda {
namespace {

static_assert(kVectorAlignment == Cudnn::kAlignment);

Strides StridesOf(const Layout& layout) {
  Dims strides = layout.BroadcastStrides();
  if (layout.rank() == 4) strides.insert(strides.begin() + 2, 0);
  const auto at = [&](int axis) { return static_cast<int>(strides[axis]); };
  return {at(0), at(1), at(2), at(3), at(4)};
}

ConvProblem ProblemOf(const Window& window, int64_t groups, const KernelSpec& spec) {
  const Layout &x = spec.inputs[0].layout, &weight = spec.inputs[1].layout, &y = spec.output;
  const auto axis = [&](int from_end) {
    const int i = window.rank() - from_end;
    if (i < 0) return ConvAxis{};
    return ConvAxis{.in = static_cast<int>(x.dim(i + 2)),
                    .out = static_cast<int>(y.dim(i + 2)),
                    .taps = static_cast<int>(window.size[i]),
                    .stride = window.stride[i],
                    .dilation = window.dilation[i],
                    .pad = window.pad_before[i]};
  };
  return {.dtype = y.dtype,
          .batch = static_cast<int>(y.dim(0)),
          .channels = static_cast<int>(x.dim(1)),
          .filters = static_cast<int>(y.dim(1)),
          .groups = static_cast<int>(groups),
          .depth = axis(3),
          .height = axis(2),
          .width = axis(1),
          .x = StridesOf(x),
          .weight = StridesOf(weight),
          .y = StridesOf(y)};
}

ConvArgs BindConv(const Epilogue& epilogue, const KernelArgs& args) {
  return {args.inputs[0], args.inputs[1], BindEpilogue(epilogue, args), args.output};
}

using Launcher = std::function<cudaError_t(const ConvProblem&, const ConvArgs&, cudaStream_t)>;

std::unique_ptr<Kernel> MakeOwnKernel(const prim::Conv& conv, KernelSpec spec, Launcher launch) {
  const ConvProblem problem = ProblemOf(conv.window, conv.groups, spec);
  return MakeCudaKernel(
      std::move(spec), [problem, epilogue = conv.epilogue, launch = std::move(launch)](
                           const KernelArgs& args, CudaStream& stream) {
        return ToStatus(launch(problem, BindConv(epilogue, args), stream.handle()),
                        "launching a convolution");
      });
}

std::string WithWindow(std::string_view name, const Window& window) {
  return fmt::format("{} {}", name, fmt::join(window.size, "x"));
}

// cuDNN's engines also keep cells in 32 bits.
bool IsModest(const Window& window, const Layout& x) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t room = kMaxModestExtent - x.dim(axis + 2);
    if (window.stride[axis] > kMaxModestStep || window.dilation[axis] > kMaxModestStep ||
        window.pad_before[axis] > room || window.pad_after[axis] > room - window.pad_before[axis]) {
      return false;
    }
  }
  return true;
}

// Null if neither kernel suits the convolution.
std::unique_ptr<Kernel> PrepareFewChannels(const prim::Conv& conv, const KernelRequest& request) {
  KernelSpec spec =
      SpecWithEpilogue("", request, {{request.inputs[0]}, {Layout::RowMajor(request.inputs[1])}},
                       Layout::RowMajor(request.output));
  const ConvProblem problem = ProblemOf(conv.window, conv.groups, spec);
  const auto tiled = [&](std::string_view name, auto launch, const HaloTiling& tiling) {
    spec.name = WithWindow(name, conv.window);
    return MakeOwnKernel(conv, spec,
                         [=](const ConvProblem& p, const ConvArgs& args, cudaStream_t stream) {
                           return launch(p, tiling, args, stream);
                         });
  };
  if (const std::optional<HaloTiling> tiling = TileFewChannelConv(problem)) {
    return tiled("few channels", LaunchFewChannelConv, *tiling);
  }
  if (const std::optional<HaloTiling> tiling = TileTensorCoreConv(problem)) {
    spec.inputs[1].packing = Packing{
        "tensor-core fragments", TensorCoreWeightBytes(problem),
        [problem](const std::byte* source, std::byte* packed, Stream& any) -> absl::Status {
          ASSIGN_OR_RETURN(const CudaStream* stream, CudaStream::Use(any));
          return ToStatus(LaunchPackTensorCoreWeight(problem, source, packed, stream->handle()),
                          "packing weights");
        }};
    return tiled("tensor-core", LaunchTensorCoreConv, *tiling);
  }
  return nullptr;
}

// It stays in the layout that it is offered: two transposes would cost more than the work.
std::unique_ptr<Kernel> PrepareDepthwise(const prim::Conv& conv, const KernelRequest& request) {
  const Layout &x = request.inputs[0], &weight = request.inputs[1];
  DepthwiseOrder order = DepthwiseOrder::kColumns;
  std::vector<InputSpec> operands{{x}, {weight}};
  Layout y = Layout::RowMajor(request.output);
  if (x.dim(1) > 1 && x.strides[1] == 1) {
    const bool in_runs =
        x.is_channels_last() && y.dim(1) == x.dim(1) && y.dim(1) % kChannelRun == 0;
    order = in_runs ? DepthwiseOrder::kChannelRuns : DepthwiseOrder::kChannels;
    operands = {{x, in_runs ? kVectorAlignment : 1},
                {Layout::InOrder(weight, {1, 2, 3, 0}), kVectorAlignment}};
    y = Layout::ChannelsLast(y);
  }
  const std::string name = WithWindow(
      order == DepthwiseOrder::kChannelRuns ? "vector depthwise" : "depthwise", conv.window);
  return MakeOwnKernel(conv, SpecWithEpilogue(name, request, std::move(operands), y),
                       [order](const ConvProblem& p, const ConvArgs& args, cudaStream_t stream) {
                         return LaunchDepthwise(p, order, args, stream);
                       });
}

// cuDNN's tensor-core engines are channels-last and the others row-major. Given the other layout,
// each transposes every tensor in every run.
CudnnConv AsCudnnTakesIt(const prim::Conv& conv, const KernelRequest& request) {
  const DType dtype = request.output.dtype;
  const bool on_tensor_cores =
      IsFloat16Bit(dtype) || (dtype == DType::kFloat32 && request.allow_tf32);
  const auto lay_out = on_tensor_cores ? Layout::ChannelsLast : Layout::RowMajor;
  const bool relu = Rectifies(conv.epilogue.activation);
  return {.x = lay_out(request.inputs[0]),
          .weight = lay_out(request.inputs[1]),
          .y = lay_out(request.output),
          .window = conv.window,
          .epilogue = {.bias = conv.epilogue.bias || conv.epilogue.residual || relu,
                       .residual = conv.epilogue.residual,
                       .activation = relu ? Activation::kRelu : Activation::kNone},
          .allow_tf32 = request.allow_tf32};
}

KernelOr PrepareWithCudnn(const prim::Conv& conv, const KernelRequest& request,
                          const Cudnn& cudnn) {
  const CudnnConv wanted = AsCudnnTakesIt(conv, request);
  ASSIGN_OR_RETURN(const std::shared_ptr<const CudnnPlan> plan, cudnn.Plan(wanted));
  const Layout& y = wanted.y;
  const char* cores = y.dtype == DType::kFloat32 ? " TF32" : " on tensor cores";
  KernelSpec spec = SpecWithEpilogue(
      WithWindow("cuDNN", conv.window) + (plan->uses_tensor_cores() ? cores : ""), request,
      {{wanted.x, kVectorAlignment}, {wanted.weight, kVectorAlignment}}, y);
  // Where only cuDNN needs a bias, it gets zeros from the start of the scratch.
  const int64_t zero_bytes = wanted.epilogue.bias && !conv.epilogue.bias
                                 ? RoundUp(y.dim(1) * ByteSize(y.dtype), Device::kAlignment)
                                 : 0;
  spec.scratch_bytes = zero_bytes + plan->workspace_bytes();

  return MakeCudaKernel(std::move(spec), [plan, y, zero_bytes, epilogue = conv.epilogue](
                                             const KernelArgs& args, CudaStream& stream) {
    EpilogueArgs addends = BindEpilogue(epilogue, args);
    if (zero_bytes > 0) {
      RETURN_IF_ERROR(ToStatus(cudaMemsetAsync(args.scratch, 0, zero_bytes, stream.handle()),
                               "clearing a bias"));
      addends.bias = args.scratch;
    }
    void* workspace = plan->workspace_bytes() > 0 ? args.scratch + zero_bytes : nullptr;
    RETURN_IF_ERROR(plan->Execute(
        {args.inputs[0], args.inputs[1], addends.bias, addends.residual, args.output, workspace},
        stream));
    return FinishActivation(epilogue, y, args, stream);
  });
}

}  // namespace

KernelOr PrepareConv(const prim::Conv& conv, const KernelRequest& request, const Cudnn& cudnn) {
  const Layout &x = request.inputs[0], &weight = request.inputs[1];
  std::string name = WithWindow("direct", conv.window);
  if (IsModest(conv.window, x)) {
    if (x.dtype != DType::kFloat64) {
      if (conv.groups == 1 && x.dim(1) <= kFewChannels) {
        if (std::unique_ptr<Kernel> kernel = PrepareFewChannels(conv, request)) return kernel;
      }
      if (conv.window.rank() == 2 && weight.dim(1) == 1) return PrepareDepthwise(conv, request);
    }
    KernelOr kernel = PrepareWithCudnn(conv, request, cudnn);
    if (!HasReason(kernel.status(), Reason::kUnsupported)) return kernel;
    name += ", for want of a library plan";
  }
  return MakeOwnKernel(
      conv, SpecWithEpilogue(name, request, {{x}, {weight}}, Layout::RowMajor(request.output)),
      LaunchDirectConv);
}

KernelOr PrepareDeformConv(const prim::DeformConv& conv, const KernelRequest& request) {
  const Layout &x = request.inputs[0], &weight = request.inputs[1], &offsets = request.inputs[2];
  const Deformation deformation{.offset_groups = static_cast<int>(conv.offset_groups),
                                .offsets = StridesOf(offsets),
                                .in_runs = x.dtype != DType::kFloat64 &&
                                           weight.dim(1) % kChannelRun == 0 &&
                                           x.dim(1) / conv.offset_groups % kChannelRun == 0};
  KernelSpec spec = SpecWithEpilogue(
      WithWindow(deformation.in_runs ? "vector deformable" : "deformable", conv.window), request,
      {deformation.in_runs ? InputSpec{Layout::ChannelsLast(x), kVectorAlignment} : InputSpec{x},
       {Layout::ChannelsLast(weight), kVectorAlignment},
       {offsets}},
      Layout::RowMajor(request.output));
  const ConvProblem problem = ProblemOf(conv.window, conv.groups, spec);
  return MakeCudaKernel(std::move(spec), [problem, deformation, epilogue = conv.epilogue](
                                             const KernelArgs& args, CudaStream& stream) {
    return ToStatus(LaunchDeformConv(problem, deformation, BindConv(epilogue, args), args.inputs[2],
                                     stream.handle()),
                    "launching a deformable convolution");
  });
}

}  // namespace opserve::cuda
