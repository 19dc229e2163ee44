#include "kernels/cuda/backend.h"

#include <algorithm>

#include "kernels/backend/custom_call.h"
#include "kernels/cuda/conv/prepare.h"
#include "kernels/cuda/copy/prepare.h"
#include "kernels/cuda/divisor.h"
#include "kernels/cuda/matmul/prepare.h"
#include "kernels/cuda/ordered/prepare.h"
#include "kernels/cuda/pool/prepare.h"
#include "kernels/cuda/program/prepare.h"

namespace opserve::cuda {
namespace {

// The number of elements, or how many lie from the first to the last if that is more.
int64_t Reach(const Layout& layout) {
  int64_t span = 1;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    span += (layout.shape[axis] - 1) * layout.strides[axis];
  }
  return std::max(span, layout.element_count());
}

absl::Status CheckIndexesFit(const KernelRequest& request) {
  int64_t reach = Reach(request.output);
  for (const Layout& input : request.inputs) reach = std::max(reach, Reach(input));
  if (const auto* reduce = std::get_if<prim::Reduce>(&request.primitive)) {
    reach = std::max(reach, Product(reduce->domain));
  }
  if (reach <= kMaxElements) return absl::OkStatus();
  return Error(Reason::kUnsupported, "a tensor spans {} elements, and CUDA kernels take at most {}",
               reach, kMaxElements);
}

absl::StatusOr<void*> UseStream(Stream& stream) {
  ASSIGN_OR_RETURN(const CudaStream* ours, CudaStream::Use(stream));
  return ours->handle();
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::unique_ptr<CudaDevice> device, std::unique_ptr<Cudnn> cudnn,
              std::unique_ptr<Cublas> cublas)
      : device_(std::move(device)), cudnn_(std::move(cudnn)), cublas_(std::move(cublas)) {}

  std::string_view name() const override { return "cuda"; }
  Device& device() const override { return *device_; }
  // One lane's kernels run while the other lane copies.
  int lane_count() const override { return 2; }

  std::string description() const override {
    const cudaDeviceProp& gpu = device_->properties();
    return fmt::format("{} (GPU {}, sm_{}{}), CUDA {}.{}, cuDNN {}", gpu.name, device_->ordinal(),
                       gpu.major, gpu.minor, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
                       Cudnn::Version());
  }

  KernelOr Prepare(const KernelRequest& request) const override {
    RETURN_IF_ERROR(CheckIndexesFit(request));
    RETURN_IF_ERROR(device_->MakeCurrent());
    return std::visit(
        Overloaded{
            [&](const prim::Map& map) { return PrepareMap(map, request); },
            [&](const prim::Reduce& reduce) { return PrepareReduce(reduce, request, *device_); },
            [&](const prim::Conv& conv) { return PrepareConv(conv, request, *cudnn_); },
            [&](const prim::DeformConv& conv) { return PrepareDeformConv(conv, request); },
            [&](const prim::MatMul& matmul) { return PrepareMatMul(matmul, request, *cublas_); },
            [&](const prim::Pool& pool) { return PreparePool(pool, request, *device_); },
            [&](const prim::Pad& pad) { return PreparePad(pad, request); },
            [&](const prim::Concat& concat) { return PrepareConcat(concat, request); },
            [&](const prim::Gather& gather) { return PrepareGather(gather, request); },
            [&](const prim::Scatter& scatter) { return PrepareScatter(scatter, request); },
            [&](const prim::CumSum& sum) { return PrepareCumSum(sum, request); },
            [&](const prim::TopK& top) { return PrepareTopK(top, request); },
            [&](const prim::Suppress&) { return PrepareSuppress(request); },
            [&](const prim::Custom& custom) {
              return custom.call->Prepare(request, {name(), device_->ordinal(), UseStream});
            },
            [&](const auto&) -> KernelOr {
              return Error(Reason::kUnsupported, "{} has no CUDA kernel",
                           NameOf(request.primitive));
            },
        },
        request.primitive);
  }

 private:
  const std::unique_ptr<CudaDevice> device_;
  const std::unique_ptr<Cudnn> cudnn_;
  const std::unique_ptr<Cublas> cublas_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> CreateBackend(std::unique_ptr<CudaDevice> device) {
  RETURN_IF_ERROR(device->MakeCurrent());
  ASSIGN_OR_RETURN(std::unique_ptr<Cudnn> cudnn, Cudnn::Create(device->ordinal()));
  ASSIGN_OR_RETURN(std::unique_ptr<Cublas> cublas, Cublas::Create());
  return std::make_unique<CudaBackend>(std::move(device), std::move(cudnn), std::move(cublas));
}

}  // namespace opserve::cuda
