#include "kernels/cpu/conv/onednn_conv.h"

#include <absl/container/inlined_vector.h>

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

KernelOr PrepareAs(DType dtype, const KernelRequest& request, ThreadPool& pool) {
  const auto& conv = std::get<prim::Conv>(request.primitive);
  KernelSpec spec = ChannelsLastSpec("", request, dtype);
  const Layout weights = GroupedWeights(spec.inputs[1].layout, conv.groups);

  const auto describe = [&] {
    Dims gaps = conv.window.dilation;  // oneDNN counts the pixels between taps.
    for (int64_t& gap : gaps) --gap;
    return dnnl::convolution_forward::primitive_desc(
        onednn::Engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
        onednn::Describe(spec.inputs[0].layout), onednn::DescribeAny(weights),
        conv.epilogue.bias ? onednn::Describe(spec.inputs[2].layout) : dnnl::memory::desc(),
        onednn::Describe(spec.output), onednn::ToDims(conv.window.stride), onednn::ToDims(gaps),
        onednn::ToDims(conv.window.pad_before), onednn::ToDims(conv.window.pad_after),
        onednn::Attributes(conv.epilogue, spec.output));
  };
  ASSIGN_OR_RETURN(onednn::Primitive primitive, onednn::Primitive::Create(pool, describe));
  // Its "gemm" kernels write out a whole column matrix.
  if (primitive.is_reference() || primitive.implementation().find("gemm:") != std::string::npos) {
    return Error(Reason::kUnsupported, "oneDNN has only {}", primitive.implementation());
  }

  spec.name =
      fmt::format("oneDNN {} {}", fmt::join(conv.window.size, "x"), primitive.implementation());
  spec.inputs[1].packing = primitive.WeightPacking(weights);
  spec.scratch_bytes = primitive.scratch_bytes();
  return MakeKernel(
      std::move(spec),
      [primitive, epilogue = conv.epilogue](const KernelArgs& args, Stream&) -> absl::Status {
        absl::InlinedVector<onednn::Argument, 5> arguments = {{DNNL_ARG_SRC, args.inputs[0]},
                                                              {DNNL_ARG_WEIGHTS, args.inputs[1]},
                                                              {DNNL_ARG_DST, args.output}};
        const EpilogueArgs operands(epilogue, args);
        if (epilogue.bias) arguments.push_back({DNNL_ARG_BIAS, operands.bias});
        if (epilogue.residual) arguments.push_back({onednn::kResidualArgument, operands.residual});
        return primitive.Run(arguments, args.scratch);
      });
}

}  // namespace

KernelOr PrepareOneDnnConv(const KernelRequest& request, const ConvGeometry& /*geometry*/,
                           ThreadPool& pool) {
  const DType dtype = request.output.dtype;
  if (dtype == DType::kFloat64 ||
      !IsOrdinary(request, std::get<prim::Conv>(request.primitive).window)) {
    return Decline("oneDNN takes neither float64 nor such large sizes or steps");
  }
  // Not for bfloat16, whose instructions flush subnormals.
  if (dtype == DType::kFloat16) {
    KernelOr native = PrepareAs(dtype, request, pool);
    if (!HasReason(native.status(), Reason::kUnsupported)) return native;
  }
  return PrepareAs(DType::kFloat32, request, pool);
}

}  // namespace opserve::cpu
