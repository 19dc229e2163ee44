#include "kernels/cuda/error.h"
#include "kernels/cuda/program/assemble.h"
#include "kernels/cuda/program/kernels.h"
#include "kernels/cuda/program/prepare.h"
#include "kernels/cuda/program/source.h"

namespace opserve::cuda {

SpecializableOr PrepareMap(const KernelRequest& request, Machine machine) {
  const Program& program = std::get<prim::Map>(request.primitive).program;
  const Layout& output = request.output;
  MapArgs prepared{.count = static_cast<uint32_t>(output.element_count()),
                   .format = FormatOf(output.dtype)};
  ASSIGN_OR_RETURN(prepared.code,
                   Assemble(machine, program, request.inputs, output.shape, output.AxisOrder()));
  const auto run = [prepared](const KernelArgs& args, CudaStream& stream, cudaKernel_t generated) {
    MapArgs launch = prepared;
    Bind(args.inputs, launch.code);
    launch.output = args.output;
    return ToStatus(LaunchMap(launch, stream.handle(), generated), "launching map");
  };
  const auto specialize = [&request, &program, code = prepared.code]() -> Specialization {
    const bool has_whole_vectors = request.output.element_count() % LaneCount(code.machine) == 0;
    const SampleInputs sample(request.inputs, code, has_whole_vectors);
    return {KernelSource("program/map_body.h", "MapArgs", Code::kThreads, "MapElements<Evaluator>",
                         EvaluatorSource(program, code, has_whole_vectors)),
            {request.primitive, sample.inputs,
             Layout::RowMajor({request.output.dtype, sample.domain})}};
  };
  return Specializable{
      KernelSpec::AsOffered(machine == Machine::kFloat ? "map float" : "map general", request), run,
      prepared.count, specialize};
}

}  // namespace opserve::cuda
