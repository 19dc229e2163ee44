#include "kernels/cpu/conv/backward.h"

#include "kernels/cpu/conv/onednn_conv.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/conv/winograd_filter.h"
#include "kernels/cpu/ranking.h"

namespace opserve::cpu {

KernelOr PrepareConvBackward(const composites::Backward& backward, const KernelRequest& request,
                             ThreadPool& pool) {
  const KernelRequest forward = ForwardOf(backward, request);
  const ConvGeometry geometry(forward, backward.window, backward.groups);
  if (backward.name == composites::kConvBackwardData) {
    // The body is then one Conv, which can also take the sum that follows as its residual.
    if (WinogradRepaysPacking(geometry)) return Decline("the body can use Winograd's method");
    return PrepareOneDnnBackwardData(forward, pool);
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Kernel> direct, PrepareOneDnnBackwardFilter(forward, pool));
  // 16-bit floats are all round, so the guard would reject them.
  if (!request.allow_winograd || request.output.dtype != DType::kFloat32) return direct;
  return WithWinogradFilterGradient(std::move(direct), geometry, pool);
}

}  // namespace opserve::cpu
