#include "kernels/cuda/recurrent/prepare.h"

#include "kernels/backend/recurrent.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/recurrent/kernels.h"

namespace opserve::cuda {
namespace {

template <typename T>
KernelOr PrepareIn(const KernelRequest& request) {
  const RecurrentProblem problem = RecurrentProblemOf(request);
  const int64_t states = problem.directions * problem.batch * problem.units;
  KernelSpec spec = KernelSpec::RowMajor("fused steps", request);
  // So that neighbouring threads read neighbours.
  Layout& weights = spec.inputs[Recurrence::kWeights].layout;
  weights = Layout::InOrder(weights, {0, 2, 1});
  spec.scratch_bytes = (1 + problem.gates) * states * int64_t{sizeof(T)};
  return MakeCudaKernel(std::move(spec), [=](const KernelArgs& args, CudaStream& stream) {
    T* const scratch = reinterpret_cast<T*>(args.scratch);
    const RecurrentArgs<T> launch{.problem = problem,
                                  .operands = RecurrentOperandsOf<T>(problem.recurrence, args),
                                  .sums = scratch + states,
                                  .factors = scratch,
                                  .bad_length = stream.bad_index()};
    return ToStatus(LaunchRecurrent(launch, stream.handle()), "launching a recurrence");
  });
}

}  // namespace

KernelOr PrepareRecurrent(const KernelRequest& request) {
  return request.output.dtype == DType::kFloat32 ? PrepareIn<float>(request)
                                                 : PrepareIn<double>(request);
}

}  // namespace opserve::cuda
