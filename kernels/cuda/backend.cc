#include "kernels/cuda/backend.h"

#include <algorithm>

#include "kernels/backend/custom_call.h"
#include "kernels/backend/widening.h"
#include "kernels/cuda/divisor.h"
#include "kernels/cuda/matmul/prepare.h"
#include "kernels/ir/attention.h"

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

// TF32 keeps at least the digits of either 16-bit float.
KernelRequest InTf32IfAllowed(KernelRequest request) {
  if (!request.operand_dtype) return request;
  request.allow_tf32 |= Is<prim::Conv, prim::MatMul>(request.primitive)
                            ? OperandDTypeOf(request, 0) != DType::kFloat32
                            : composites::IsAttention(request.primitive);
  return request;
}

absl::StatusOr<void*> UseStream(Stream& stream) {
  ASSIGN_OR_RETURN(const CudaStream* ours, CudaStream::Use(stream));
  return ours->handle();
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::unique_ptr<KernelLibrary> library, Families families)
      : library_(std::move(library)), families_(std::move(families)) {
    if (!families_.is_on(Family::kGraphs)) library_->device().DisableGraphs();
  }

  std::string_view name() const override { return "cuda"; }
  CudaDevice& device() const override { return library_->device(); }
  int slot_count() const override { return kSlotCount; }

  std::string description() const override {
    const cudaDeviceProp& gpu = device().properties();
    return fmt::format("{} (GPU {}, sm_{}{}), CUDA {}.{}, cuDNN {}", gpu.name, device().ordinal(),
                       gpu.major, gpu.minor, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
                       Cudnn::Version());
  }

  std::map<std::string, std::string> disabled_kernels() const override {
    std::map<std::string, std::string> by_name;
    for (const auto& [family, reason] : families_.disabled()) {
      by_name.emplace(NameOf(family), reason);
    }
    return by_name;
  }

  KernelOr Prepare(const KernelRequest& request) const override {
    if (const auto narrow = WithNarrowOperands(request)) {
      KernelOr kernel = PrepareAsItIs(*narrow);
      if (!HasReason(kernel.status(), Reason::kUnsupported)) return kernel;
    }
    if (const auto widened = WithWidenedOperands(request))
      return PrepareAsItIs(InTf32IfAllowed(*widened));
    return request.operand_dtype ? PrepareAsItIs(InTf32IfAllowed(request)) : PrepareAsItIs(request);
  }

 private:
  KernelOr PrepareAsItIs(const KernelRequest& request) const {
    RETURN_IF_ERROR(CheckIndexesFit(request));
    RETURN_IF_ERROR(device().MakeCurrent());
    if (const auto* custom = std::get_if<prim::Custom>(&request.primitive)) {
      return custom->call->Prepare(request, {name(), device().ordinal(), UseStream});
    }
    return library_->Prepare(request, families_);
  }

  const std::unique_ptr<KernelLibrary> library_;
  const Families families_;
};

}  // namespace

std::unique_ptr<Backend> CreateBackend(std::unique_ptr<KernelLibrary> library, Families families) {
  return std::make_unique<CudaBackend>(std::move(library), std::move(families));
}

}  // namespace opserve::cuda
