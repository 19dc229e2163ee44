// The one symbol that libopserve_cuda.so exports.

#include "kernels/backend/cuda_entry.h"
#include "kernels/cuda/backend.h"
#include "kernels/cuda/self_check/self_check.h"

namespace opserve::cuda {
namespace {

absl::StatusOr<std::unique_ptr<Backend>> CreateCheckedBackend(const CudaOptions& options,
                                                              const Backend& reference) {
  ASSIGN_OR_RETURN(std::unique_ptr<CudaDevice> device, CudaDevice::Open(options));
  Families families;
  for (const std::string& name : options.disabled_kernels) {
    const auto family = std::ranges::find(kFamilyNames, name) - kFamilyNames.begin();
    families.Disable(static_cast<Family>(family), "--disable-kernel names it");
  }
  auto library = std::make_unique<KernelLibrary>(std::move(device));
  RETURN_IF_ERROR(SelfCheck(*library, reference, kSlotCount, families));
  return CreateBackend(std::move(library), std::move(families));
}

}  // namespace

extern "C" CreateCudaBackendFunction OpserveCreateCudaBackend;

void OpserveCreateCudaBackend(const CudaOptions& options, const Backend& reference,
                              absl::StatusOr<std::unique_ptr<Backend>>& result) {
  result = CreateCheckedBackend(options, reference);
  if (result.ok() || HasReason(result.status(), Reason::kBackendUnavailable)) return;
  result = MakeError(Reason::kBackendUnavailable, result.status().message());
}

}  // namespace opserve::cuda
