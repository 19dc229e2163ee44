#include "kernels/cuda/conv/cudnn.h"

#include <algorithm>
#include <vector>

namespace opserve::cuda {
namespace {

// The tensors of a graph. Those from kSum on are virtual: they never reach memory.
enum TensorId : int64_t { kX = 1, kWeight, kBias, kResidual, kY, kSum, kWithResidual };

cudnnDataType_t DataTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CUDNN_DATA_HALF;
    case DType::kBFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::kFloat64: return CUDNN_DATA_DOUBLE;
    default: return CUDNN_DATA_FLOAT;
  }
}

Descriptor DescribeTensor(TensorId id, const Layout& layout) {
  const bool is_virtual = id >= kSum;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, int64_t{id})
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE,
           DataTypeOf(is_virtual ? AccumulatorOf(layout.dtype) : layout.dtype))
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.shape)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, layout.strides)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Cudnn::kAlignment)
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
      .Finalize();
}

// [1,O,1,...], in the same format as `y`.
Layout BiasLayout(const Layout& y) {
  TensorType type{y.dtype, Dims(y.rank(), 1)};
  type.shape[1] = y.dim(1);
  return y.strides.back() == 1 ? Layout::RowMajor(type) : Layout::ChannelsLast(type);
}

// What cuDNN calls the parts of an operation, in the order of CudnnConv::Gives.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Attribute convolution, x, weight, y;
};

constexpr OperationNames kOperationNames[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
};

// cuDNN works out the groups from the channels of x and of the weight.
Descriptor DescribeConvolution(const CudnnConv& conv, const Descriptor& y) {
  const Window& window = conv.window;
  const OperationNames& names = kOperationNames[static_cast<size_t>(conv.gives)];
  Descriptor operation(names.type);
  return operation
      .Set(names.convolution,
           Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
               .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, DataTypeOf(AccumulatorOf(conv.y.dtype)))
               .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
               .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{window.rank()})
               .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.pad_before)
               .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.pad_after)
               .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.stride)
               .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilation)
               .Finalize())
      .Set(names.x, DescribeTensor(kX, conv.x))
      .Set(names.weight, DescribeTensor(kWeight, conv.weight))
      .Set(names.y, y)
      .Finalize();
}

Descriptor DescribeAddition(DType dtype, const Descriptor& input, const Descriptor& addend,
                            const Descriptor& output) {
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
           Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
               .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_POINTWISE_ADD)
               .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, DataTypeOf(AccumulatorOf(dtype)))
               .Finalize())
      .Set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, input)
      .Set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, addend)
      .Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, output)
      .Finalize();
}

// The precompiled engines know only this order: the residual, then the bias.
Descriptor DescribeGraph(const CudnnConv& conv, cudnnHandle_t handle) {
  Descriptor value = DescribeTensor(conv.bias ? kSum : kY, conv.y);
  std::vector operations{DescribeConvolution(conv, value)};
  const auto add = [&](const Descriptor& addend, TensorId id) {
    Descriptor result = DescribeTensor(id, conv.y);
    operations.push_back(DescribeAddition(conv.y.dtype, value, addend, result));
    value = std::move(result);
  };
  if (conv.residual) add(DescribeTensor(kResidual, conv.y), kWithResidual);
  if (conv.bias) add(DescribeTensor(kBias, BiasLayout(conv.y)), kY);
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .Set(kGraphHandle, handle)
      .Finalize();
}

// Engine configurations, the most promising first.
absl::StatusOr<std::vector<Descriptor>> Suggestions(const Descriptor& graph,
                                                    cudnnBackendHeurMode_t mode) {
  const Descriptor heuristics = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_MODE, mode)
                                    .Finalize();
  ASSIGN_OR_RETURN(const int64_t count, heuristics.CountParts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
  return heuristics.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                             count);
}

bool IsAcceptable(cudnnBackendNumericalNote_t note, const CudnnConv& conv) {
  switch (note) {
    // On float32 this means TF32, although such engines do not say that they convert their inputs.
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return conv.y.dtype != DType::kFloat32 || conv.allow_tf32;
    case CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP: return true;
    // The rest lose precision or are nondeterministic. FFT and Winograd also spread NaN.
    default: return false;
  }
}

absl::StatusOr<std::shared_ptr<const CudnnPlan>> PlanWith(const Descriptor& config,
                                                          cudnnHandle_t handle,
                                                          const CudnnConv& conv,
                                                          int64_t max_workspace_bytes) {
  ASSIGN_OR_RETURN(
      const std::vector<Descriptor> engines,
      config.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  if (engines.empty()) return Error(Reason::kUnsupported, "a suggestion names no engine");
  ASSIGN_OR_RETURN(const auto notes,
                   engines[0].Get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                               CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  if (!std::ranges::all_of(notes, [&](auto note) { return IsAcceptable(note, conv); })) {
    return Error(Reason::kUnsupported, "the engine loses precision or does not repeat");
  }
  ASSIGN_OR_RETURN(const auto behaviors,
                   engines[0].Get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                              CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  if (std::ranges::count(behaviors, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0) {
    return Error(Reason::kUnsupported, "the engine compiles at run time");
  }

  Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                        .Set(kPlanHandle, handle)
                        .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
                        .Finalize();
  ASSIGN_OR_RETURN(const std::vector<int64_t> workspace,
                   plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1));
  if (workspace.empty() || workspace[0] > max_workspace_bytes) {
    return Error(Reason::kUnsupported, "the engine needs too much workspace");
  }
  return std::make_shared<const CudnnPlan>(
      std::move(plan), workspace[0],
      std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0);
}

absl::StatusOr<CudnnHandle> CreateHandle() {
  cudnnHandle_t handle = nullptr;
  RETURN_IF_ERROR(CudnnStatus(cudnnCreate(&handle), "start"));
  return CudnnHandle(handle);
}

// A handle serves one thread at a time, as a stream does.
struct StreamHandle {
  static absl::StatusOr<std::unique_ptr<StreamHandle>> Create(CudaStream& stream) {
    ASSIGN_OR_RETURN(CudnnHandle handle, CreateHandle());
    RETURN_IF_ERROR(CudnnStatus(cudnnSetStream(handle.get(), stream.handle()), "use a stream"));
    return std::make_unique<StreamHandle>(std::move(handle));
  }

  CudnnHandle handle;
};

}  // namespace

absl::Status CudnnPlan::Execute(const CudnnOperands& operands, CudaStream& stream) const {
  ASSIGN_OR_RETURN(const StreamHandle* local, stream.Local<StreamHandle>());
  Dims ids;
  std::vector<const void*> addresses;
  for (const auto& [id, address] : {std::pair<TensorId, const void*>{kX, operands.x},
                                    {kWeight, operands.weight},
                                    {kBias, operands.bias},
                                    {kResidual, operands.residual},
                                    {kY, operands.y}}) {
    if (address == nullptr) continue;
    ids.push_back(id);
    addresses.push_back(address);
  }
  const Descriptor pack =
      Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
          .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
          .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<const void*>(operands.workspace))
          .Finalize();
  RETURN_IF_ERROR(pack.status());
  const std::scoped_lock lock(mutex_);
  return CudnnStatus(cudnnBackendExecute(local->handle.get(), plan_.get(), pack.get()),
                     "run a convolution");
}

std::string Cudnn::Version() {
  const size_t version = cudnnGetVersion();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

absl::StatusOr<std::shared_ptr<const CudnnPlan>> Cudnn::Plan(const CudnnConv& conv, int rank,
                                                             int64_t max_workspace_bytes) const {
  const std::lock_guard lock(mutex_);
  if (handle_ == nullptr) {
    ASSIGN_OR_RETURN(handle_, CreateHandle());
  }
  const Descriptor graph = DescribeGraph(conv, handle_.get());
  std::string refusal = "it suggests no engine";
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    const auto configs = Suggestions(graph, mode);
    if (!configs.ok()) {
      refusal = configs.status().message();
      continue;
    }
    // A suggestion may still turn out to be unsupported.
    for (const Descriptor& config : *configs) {
      auto plan = PlanWith(config, handle_.get(), conv, max_workspace_bytes);
      if (plan.ok() ? rank-- == 0 : HasReason(plan.status(), Reason::kOutOfMemory)) return plan;
      if (!plan.ok()) refusal = plan.status().message();
    }
  }
  return Error(Reason::kUnsupported, "cuDNN has no plan for this convolution: {}", refusal);
}

}  // namespace opserve::cuda
