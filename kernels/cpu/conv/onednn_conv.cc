#include "kernels/cpu/conv/onednn_conv.h"

#include <absl/container/inlined_vector.h>

#include "kernels/cpu/conv/packing.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/ranking.h"

namespace opserve::cpu {
namespace {

// oneDNN keeps sizes in 32 bits, and sizes its buffers and its generated code by the attributes.
bool IsOrdinary(const KernelRequest& request, const Window& window) {
  constexpr int64_t kMaxStep = 64;
  constexpr int64_t kMaxImageElements = INT32_MAX / sizeof(float);
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (std::max(window.stride[axis], window.dilation[axis]) > kMaxStep ||
        std::max(window.pad_before[axis], window.pad_after[axis]) >= window.span(axis)) {
      return false;
    }
  }
  const auto fits = [](const TensorType& type) {
    return type.dim(0) <= INT32_MAX && type.element_count() / type.dim(0) <= kMaxImageElements;
  };
  return fits(request.inputs[0]) && fits(request.output);
}

// Row-major weights, with the axis of groups that oneDNN wants.
Layout GroupedWeights(TensorType weight, int64_t groups) {
  if (groups > 1) {
    weight.shape[0] /= groups;
    weight.shape.insert(weight.shape.begin(), groups);
  }
  return Layout::RowMajor(std::move(weight));
}

absl::Status CheckOrdinary(const KernelRequest& request) {
  if (request.output.dtype != DType::kFloat64 &&
      IsOrdinary(request, std::get<prim::Conv>(request.primitive).window)) {
    return absl::OkStatus();
  }
  return Decline("oneDNN takes neither float64 nor such large sizes or steps");
}

// A convolution in oneDNN's terms.
struct Description {
  Description(const KernelRequest& request, DType dtype)
      : conv(std::get<prim::Conv>(request.primitive)),
        spec(ChannelsLastSpec("", request, dtype)),
        weights(GroupedWeights(spec.inputs[1].layout, conv.groups)) {}

  // Calls `make(x, weight, y, strides, gaps, padding before, padding after)`. It may throw.
  auto Apply(const auto& make) const {
    const Window& window = conv.window;
    Dims gaps = window.dilation;  // oneDNN counts the pixels between taps.
    for (int64_t& gap : gaps) --gap;
    return make(onednn::Describe(spec.inputs[0].layout), onednn::DescribeAny(weights),
                onednn::Describe(spec.output), onednn::ToDims(window.stride), onednn::ToDims(gaps),
                onednn::ToDims(window.pad_before), onednn::ToDims(window.pad_after));
  }

  dnnl::primitive_attr Attributes() const { return onednn::Attributes(conv.epilogue, spec.output); }

  dnnl::convolution_forward::primitive_desc Forward(dnnl::prop_kind kind) const {
    return Apply([&](const auto& x, const auto& weight, const auto& y, const auto&... window) {
      return dnnl::convolution_forward::primitive_desc(
          onednn::Engine(), kind, dnnl::algorithm::convolution_direct, x, weight,
          conv.epilogue.bias ? onednn::Describe(spec.inputs[2].layout) : dnnl::memory::desc(), y,
          window..., Attributes());
    });
  }

  template <typename Gradient>
  typename Gradient::primitive_desc Backward() const {
    return Apply([&](const auto&... arguments) {
      return typename Gradient::primitive_desc(
          onednn::Engine(), dnnl::algorithm::convolution_direct, arguments...,
          Forward(dnnl::prop_kind::forward_training), Attributes());
    });
  }

  std::string NameOf(const onednn::Primitive& primitive) const {
    return fmt::format("oneDNN {} {}", fmt::join(conv.window.size, "x"),
                       primitive.implementation());
  }

  const prim::Conv& conv;
  KernelSpec spec;  // Of the forward convolution.
  Layout weights;
};

absl::StatusOr<onednn::Primitive> CreateFast(ThreadPool& pool,
                                             absl::FunctionRef<dnnl::primitive_desc()> describe) {
  ASSIGN_OR_RETURN(onednn::Primitive primitive, onednn::Primitive::Create(pool, describe));
  // Its "gemm" kernels write out a whole column matrix.
  if (primitive.is_reference() || primitive.implementation().find("gemm:") != std::string::npos) {
    return Error(Reason::kUnsupported, "oneDNN has only {}", primitive.implementation());
  }
  return primitive;
}

KernelOr PrepareAs(DType dtype, const KernelRequest& request, ThreadPool& pool) {
  const Description described(request, dtype);
  ASSIGN_OR_RETURN(const onednn::Primitive primitive, CreateFast(pool, [&] {
                     return described.Forward(dnnl::prop_kind::forward_inference);
                   }));
  KernelSpec spec = described.spec;
  spec.name = described.NameOf(primitive);
  spec.inputs[1].packing = primitive.WeightPacking(described.weights);
  spec.scratch_bytes = primitive.scratch_bytes();
  return MakeKernel(std::move(spec),
                    [primitive, epilogue = described.conv.epilogue](const KernelArgs& args,
                                                                    Stream&) -> absl::Status {
                      absl::InlinedVector<onednn::Argument, 5> arguments = {
                          {DNNL_ARG_SRC, args.inputs[0]},
                          {DNNL_ARG_WEIGHTS, args.inputs[1]},
                          {DNNL_ARG_DST, args.output}};
                      const EpilogueArgs operands(epilogue, args);
                      if (epilogue.bias) arguments.push_back({DNNL_ARG_BIAS, operands.bias});
                      if (epilogue.residual)
                        arguments.push_back({onednn::kResidualArgument, operands.residual});
                      return primitive.Run(arguments, args.scratch);
                    });
}

}  // namespace

KernelOr PrepareOneDnnConv(const KernelRequest& request, const ConvGeometry& /*geometry*/,
                           ThreadPool& pool) {
  const DType dtype = request.output.dtype;
  RETURN_IF_ERROR(CheckOrdinary(request));
  // Not for bfloat16, whose instructions flush subnormals.
  if (dtype == DType::kFloat16) {
    KernelOr native = PrepareAs(dtype, request, pool);
    if (!HasReason(native.status(), Reason::kUnsupported)) return native;
  }
  return PrepareAs(DType::kFloat32, request, pool);
}

KernelOr PrepareOneDnnBackwardData(const KernelRequest& forward, ThreadPool& pool) {
  RETURN_IF_ERROR(CheckOrdinary(forward));
  const Description described(forward, DType::kFloat32);
  ASSIGN_OR_RETURN(const onednn::Primitive primitive, CreateFast(pool, [&] {
                     return described.Backward<dnnl::convolution_backward_data>();
                   }));
  const InputSpec &x = described.spec.inputs[0], &weight = described.spec.inputs[1];
  KernelSpec spec{
      .name = described.NameOf(primitive),
      .inputs = {{described.spec.output},
                 {.layout = weight.layout, .packing = primitive.WeightPacking(described.weights)}},
      .output = x.layout,
      .scratch_bytes = primitive.scratch_bytes()};
  return MakeKernel(std::move(spec), [primitive](const KernelArgs& args, Stream&) {
    const onednn::Argument arguments[] = {{DNNL_ARG_DIFF_DST, args.inputs[0]},
                                          {DNNL_ARG_WEIGHTS, args.inputs[1]},
                                          {DNNL_ARG_DIFF_SRC, args.output}};
    return primitive.Run(arguments, args.scratch);
  });
}

KernelOr PrepareOneDnnBackwardFilter(const KernelRequest& forward, ThreadPool& pool) {
  RETURN_IF_ERROR(CheckOrdinary(forward));
  const Description described(forward, DType::kFloat32);
  ASSIGN_OR_RETURN(const onednn::Primitive primitive, CreateFast(pool, [&] {
                     return described.Backward<dnnl::convolution_backward_weights>();
                   }));
  // The gradient goes to the start of the scratch, in oneDNN's format.
  const Packing format = primitive.WeightPacking(described.weights);
  const int64_t rest = OffsetAfter(format);
  KernelSpec spec{.name = described.NameOf(primitive),
                  .inputs = {{described.spec.output}, described.spec.inputs[0]},
                  .output = described.spec.inputs[1].layout,
                  .scratch_bytes = rest + primitive.scratch_bytes()};
  return MakeKernel(std::move(spec),
                    [primitive, rest, unpack = format.unpack](const KernelArgs& args,
                                                              Stream& stream) -> absl::Status {
                      const onednn::Argument arguments[] = {{DNNL_ARG_DIFF_DST, args.inputs[0]},
                                                            {DNNL_ARG_SRC, args.inputs[1]},
                                                            {DNNL_ARG_DIFF_WEIGHTS, args.scratch}};
                      RETURN_IF_ERROR(primitive.Run(arguments, args.scratch + rest));
                      return unpack(args.scratch, args.output, stream);
                    });
}

}  // namespace opserve::cpu
