#include "kernels/cpu/activation_pass.h"

#include <algorithm>

#include "kernels/cpu/program/in_place.h"

namespace opserve::cpu {
namespace {

bool IsFused(const Epilogue& epilogue, Fuses fuses) {
  return !epilogue.is_activated() || fuses == Fuses::kAnything ||
         (fuses == Fuses::kSimple && epilogue.is_simple()) ||
         (fuses == Fuses::kHardSwish && epilogue.ActivationIs(Opcode::kHardSwish));
}

void RunPass(const InPlaceProgram& program, const TensorType& type, const KernelArgs& args,
             ThreadPool& pool) {
  const int64_t count = type.element_count(), tile = program.tile_size();
  pool.ParallelFor(CeilDiv(count, tile), program.tile_cost(),
                   [&](int64_t begin, int64_t end, int worker) {
                     const int64_t length = std::min(end * tile, count) - begin * tile;
                     program.Run(args.output + begin * tile * ByteSize(type.dtype), {1, length},
                                 length, args.scratch + worker * program.scratch_bytes());
                   });
}

}  // namespace

std::unique_ptr<Kernel> WithActivationPass(std::unique_ptr<Kernel> kernel, const Epilogue& epilogue,
                                           Fuses fuses, ThreadPool& pool) {
  if (IsFused(epilogue, fuses)) return kernel;
  KernelSpec spec = kernel->spec();
  InPlaceProgram program(epilogue.ActivationOn(spec.output.dtype));
  spec.scratch_bytes = std::max(spec.scratch_bytes, pool.thread_count() * program.scratch_bytes());
  return MakeKernel(std::move(spec),
                    [inner = std::shared_ptr(std::move(kernel)), program = std::move(program),
                     &pool](const KernelArgs& args, Stream& stream) -> absl::Status {
                      RETURN_IF_ERROR(inner->Run(args, stream));
                      RunPass(program, inner->spec().output, args, pool);
                      return absl::OkStatus();
                    });
}

}  // namespace opserve::cpu
