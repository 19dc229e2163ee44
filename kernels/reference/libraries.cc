// The primitives that a library computes.
#include "kernels/backend/linear_algebra.h"
#include "kernels/backend/special_functions.h"
#include "kernels/reference/kernels.h"

namespace opserve::reference {

std::unique_ptr<Kernel> Prepare(const prim::Special& special, const KernelRequest& request) {
  const int64_t count = request.output.element_count();
  return MakeKernel(KernelSpec::RowMajor("loops", request), [=](const KernelArgs& args, Stream&) {
    ForEachIndex({count},
                 [&](const Dims& i) { ApplySpecial(special.function, args, i[0], i[0] + 1); });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> Prepare(const prim::LinearAlgebra& /*algebra*/,
                                const KernelRequest& request) {
  const MatrixRoutine routine(request);
  return MakeKernel(routine.spec(), [routine](const KernelArgs& args, Stream&) -> absl::Status {
    for (int64_t matrix = 0; matrix < routine.matrix_count() && Yield(); ++matrix) {
      RETURN_IF_ERROR(routine.Run(args, matrix));
    }
    return absl::OkStatus();
  });
}

}  // namespace opserve::reference
