#include "kernels/cuda/batch_split.h"
#include "kernels/cuda/candidates.h"
#include "kernels/cuda/conv/prepare.h"
#include "kernels/cuda/conv/problem.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/matmul/epilogue.h"

namespace opserve::cuda {
namespace {

static_assert(kVectorAlignment == Cudnn::kAlignment);

// cuDNN's tensor-core engines are channels-last and the others row-major. Given the other layout,
// each transposes every tensor in every run.
CudnnConv AsCudnnTakesIt(const prim::Conv& conv, const KernelRequest& request) {
  const DType dtype = request.output.dtype;
  const bool on_tensor_cores =
      IsFloat16Bit(dtype) || (dtype == DType::kFloat32 && request.allow_tf32);
  const auto lay_out = on_tensor_cores ? Layout::ChannelsLast : Layout::RowMajor;
  return {.x = lay_out(request.inputs[0]),
          .weight = lay_out(request.inputs[1]),
          .y = lay_out(request.output),
          .window = conv.window,
          .bias = conv.epilogue.bias || conv.epilogue.residual,
          .residual = conv.epilogue.residual,
          .allow_tf32 = request.allow_tf32};
}

// The plans that one call has needed. Only the first is made ahead, since a plan takes
// milliseconds. Thread-safe.
class RankedPlans {
 public:
  RankedPlans(const Cudnn& cudnn, CudnnConv call) : cudnn_(cudnn), call_(std::move(call)) {}

  const CudnnConv& call() const { return call_; }

  // Later plans fit the workspace of the first.
  absl::StatusOr<const CudnnPlan*> PlanOf(int rank) {
    const std::lock_guard lock(mutex_);
    if (plans_[rank] == nullptr) {
      const int64_t room = rank == 0 ? Cudnn::kMaxWorkspaceBytes : plans_[0]->workspace_bytes();
      ASSIGN_OR_RETURN(plans_[rank], cudnn_.Plan(call_, rank, room));
    }
    return plans_[rank].get();
  }

 private:
  const Cudnn& cudnn_;
  const CudnnConv call_;

  std::mutex mutex_;
  std::array<std::shared_ptr<const CudnnPlan>, kMaxLibraryCandidates> plans_;
};

CudnnConv WithBatch(CudnnConv conv, int64_t batch) {
  conv.x.shape[0] = conv.y.shape[0] = batch;
  return conv;
}

// One convolution with its epilogue. Thread-safe.
class CudnnStep {
 public:
  CudnnStep(const Cudnn& cudnn, const CudnnConv& whole, const Epilogue& epilogue)
      : y_(whole.y),
        epilogue_(epilogue),
        split_(y_.dim(0)),
        plans_(cudnn, WithBatch(whole, split_.size)) {
    if (whole.bias && !epilogue.bias) {
      zero_bytes_ = RoundUp(y_.dim(1) * ByteSize(y_.dtype), Device::kAlignment);
    }
  }

  // Where only cuDNN needs a bias, it gets zeros from the start of the scratch.
  int64_t zero_bytes() const { return zero_bytes_; }
  RankedPlans& plans() { return plans_; }

  absl::Status Run(int rank, const KernelArgs& args, CudaStream& stream) {
    ASSIGN_OR_RETURN(const CudnnPlan* plan, plans_.PlanOf(rank));
    if (zero_bytes_ > 0) {
      RETURN_IF_ERROR(ToStatus(cudaMemsetAsync(args.scratch, 0, zero_bytes_, stream.handle()),
                               "clearing a bias"));
    }
    void* workspace = plan->workspace_bytes() > 0 ? args.scratch + zero_bytes_ : nullptr;
    for (const int64_t start : split_.starts) {
      const auto offset = [&](const Layout& tensor) {
        return start * tensor.strides[0] * ByteSize(tensor.dtype);
      };
      const EpilogueArgs addends = BindEpilogue(epilogue_, args, offset(y_));
      RETURN_IF_ERROR(plan->Execute({args.inputs[0] + offset(plans_.call().x), args.inputs[1],
                                     zero_bytes_ > 0 ? args.scratch : addends.bias,
                                     addends.residual, args.output + offset(y_), workspace},
                                    stream));
    }
    return FinishActivation(epilogue_, y_, args, stream);
  }

 private:
  const Layout y_;
  const Epilogue epilogue_;
  const BatchSplit split_;
  RankedPlans plans_;
  int64_t zero_bytes_ = 0;
};

absl::Status RunBackward(const std::shared_ptr<RankedPlans>& plans, int rank,
                         const KernelArgs& args, CudaStream& stream) {
  ASSIGN_OR_RETURN(const CudnnPlan* plan, plans->PlanOf(rank));
  const bool gives_x = plans->call().gives == CudnnConv::Gives::kX;
  return plan->Execute({.x = gives_x ? args.output : args.inputs[1],
                        .weight = gives_x ? args.inputs[1] : args.output,
                        .y = args.inputs[0],
                        .workspace = plan->workspace_bytes() > 0 ? args.scratch : nullptr},
                       stream);
}

std::string KernelName(const CudnnConv& conv, const CudnnPlan& plan) {
  const char* cores = conv.y.dtype == DType::kFloat32 ? " TF32" : " on tensor cores";
  return WithWindow("cuDNN", conv.window) + (plan.uses_tensor_cores() ? cores : "");
}

}  // namespace

KernelOr PrepareCudnnConv(const prim::Conv& conv, const KernelRequest& request, const Cudnn& cudnn,
                          bool ends_with_direct) {
  if (!IsModest(conv.window, request.inputs[0])) {
    return Error(Reason::kUnsupported, "cuDNN keeps positions in 32 bits");
  }
  const CudnnConv wanted = AsCudnnTakesIt(conv, request);
  const auto step = std::make_shared<CudnnStep>(cudnn, wanted, conv.epilogue);
  ASSIGN_OR_RETURN(const CudnnPlan* first, step->plans().PlanOf(0));
  KernelSpec spec =
      SpecWithEpilogue(KernelName(wanted, *first), request,
                       {{wanted.x, kVectorAlignment}, {wanted.weight, kVectorAlignment}}, wanted.y);
  spec.scratch_bytes = step->zero_bytes() + first->workspace_bytes();

  std::vector<CudaRun> candidates(kMaxLibraryCandidates);
  for (int rank = 0; rank < kMaxLibraryCandidates; ++rank) {
    candidates[rank] = std::bind_front(&CudnnStep::Run, step, rank);
  }
  if (ends_with_direct) candidates.push_back(ConvRun(conv, spec, LaunchDirectConv));
  return MakeKernelOfCandidates(std::move(spec), std::move(candidates));
}

KernelOr PrepareCudnnConvBackward(const composites::Backward& backward,
                                  const KernelRequest& request, const Cudnn& cudnn) {
  const KernelRequest forward = ForwardOf(backward, request);
  if (!IsModest(backward.window, forward.inputs[0]) ||
      forward.output.dim(0) > BatchSplit::kMaxSize) {
    return Error(Reason::kUnsupported, "cuDNN takes neither such sizes nor such a batch");
  }
  const bool gives_x = backward.name == composites::kConvBackwardData;
  CudnnConv wanted = AsCudnnTakesIt(std::get<prim::Conv>(forward.primitive), forward);
  wanted.gives = gives_x ? CudnnConv::Gives::kX : CudnnConv::Gives::kWeight;
  const auto plans = std::make_shared<RankedPlans>(cudnn, wanted);
  const absl::StatusOr<const CudnnPlan*> first = plans->PlanOf(0);
  // It was without TF32 that the composite was claimed, and now its body is no longer a choice.
  if (request.allow_tf32 && HasReason(first.status(), Reason::kUnsupported)) {
    KernelRequest strict = request;
    strict.allow_tf32 = false;
    return PrepareCudnnConvBackward(backward, strict, cudnn);
  }
  RETURN_IF_ERROR(first.status());

  KernelSpec spec{.name = KernelName(wanted, **first),
                  .inputs = {{wanted.y, kVectorAlignment},
                             {gives_x ? wanted.weight : wanted.x, kVectorAlignment}},
                  .output = gives_x ? wanted.x : wanted.weight,
                  .scratch_bytes = (*first)->workspace_bytes()};
  std::vector<CudaRun> candidates(kMaxLibraryCandidates);
  for (int rank = 0; rank < kMaxLibraryCandidates; ++rank) {
    candidates[rank] = std::bind_front(RunBackward, plans, rank);
  }
  return MakeKernelOfCandidates(std::move(spec), std::move(candidates));
}

}  // namespace opserve::cuda
