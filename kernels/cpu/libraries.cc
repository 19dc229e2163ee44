#include "kernels/cpu/libraries.h"

#include <mutex>

#include "kernels/backend/linear_algebra.h"
#include "kernels/backend/special_functions.h"

namespace opserve::cpu {

KernelOr PrepareSpecial(const KernelRequest& request, ThreadPool& pool) {
  const SpecialFunction function = std::get<prim::Special>(request.primitive).function;
  const double nanoseconds = OperandCount(function) == 1 ? 50 : 400;
  const int64_t count = request.output.element_count();
  return MakeKernel(KernelSpec::RowMajor("series", request),
                    [=, &pool](const KernelArgs& args, Stream&) {
                      pool.ParallelFor(count, nanoseconds, [&](int64_t begin, int64_t end, int) {
                        ApplySpecial(function, args, begin, end);
                      });
                      return absl::OkStatus();
                    });
}

KernelOr PrepareLinearAlgebra(const KernelRequest& request, ThreadPool& pool) {
  constexpr double kSetUpNanoseconds = 200;
  const MatrixRoutine routine(request);
  KernelSpec spec = routine.spec();
  spec.scratch_bytes *= std::min<int64_t>(pool.thread_count(), routine.matrix_count());
  return MakeKernel(std::move(spec), [routine, &pool](const KernelArgs& args, Stream&) {
    std::mutex mutex;
    int64_t first_failure = INT64_MAX;
    absl::Status status;
    pool.ParallelFor(routine.matrix_count(), kSetUpNanoseconds + routine.multiply_adds_each(),
                     [&](int64_t begin, int64_t end, int) {
                       for (int64_t matrix = begin; matrix < end; ++matrix) {
                         absl::Status own = routine.Run(args, matrix);
                         if (own.ok()) continue;
                         const std::scoped_lock lock(mutex);
                         if (matrix < first_failure) status = std::move(own);
                         first_failure = std::min(first_failure, matrix);
                       }
                     });
    return status;
  });
}

}  // namespace opserve::cpu
