#include "kernels/cuda/ordered/prepare.h"

#include "kernels/backend/along_axis.h"
#include "kernels/backend/combiner.h"
#include "kernels/cuda/copy/prepare.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/ordered/sort.h"

namespace opserve::cuda {
namespace {

// Sorts whole rows of a kernel's second input, and leaves their positions in its scratch.
class Presort {
 public:
  Presort(const KernelRequest& request, bool largest)
      : sort_(request.inputs[1], request.inputs[1].dim(-1), largest),
        order_bytes_(request.inputs[1].WithDType(DType::kInt64).byte_size()) {}

  int64_t scratch_bytes() const { return order_bytes_ + sort_.scratch_bytes(); }

  absl::StatusOr<const int64_t*> Run(const KernelArgs& args, CudaStream& stream) const {
    auto* order = reinterpret_cast<int64_t*>(args.scratch);
    RETURN_IF_ERROR(sort_.Run(args.inputs[1], order, args.scratch + order_bytes_, stream));
    return order;
  }

 private:
  Sort sort_;
  int64_t order_bytes_;
};

}  // namespace

KernelOr PrepareTopK(const prim::TopK& top, const KernelRequest& request) {
  const Sort sort(request.inputs[0], request.output.dim(-1), top.largest);
  KernelSpec spec = KernelSpec::RowMajor("merge sort", request);
  spec.scratch_bytes = sort.scratch_bytes();
  return MakeCudaKernel(std::move(spec), [sort](const KernelArgs& args, CudaStream& stream) {
    return sort.Run(args.inputs[0], args.output_as<int64_t>(), args.scratch, stream);
  });
}

KernelOr PrepareScatter(const prim::Scatter& scatter, const KernelRequest& request) {
  const Layout& x = request.inputs[0];
  const Presort presort(request, /*largest=*/false);
  KernelSpec spec = KernelSpec::RowMajor("sorted scatter", request);
  spec.inputs[0].layout = x;
  spec.scratch_bytes = presort.scratch_bytes();
  ASSIGN_OR_RETURN(const std::shared_ptr<Kernel> copy,
                   PrepareCopy({prim::Map{Program::Copy(x.dtype, x.dtype)}, {x}, spec.output}));
  const ScatterArgs prepared{
      .dtype = x.dtype,
      .combiner = scatter.reduction ? CombinerOf(*scatter.reduction) : Opcode::kInput,
      .rows = static_cast<uint32_t>(x.dim(0)),
      .update_count = static_cast<uint32_t>(request.inputs[1].dim(0)),
      .columns = Divisor(x.dim(1))};
  return MakeCudaKernel(
      std::move(spec), [=](const KernelArgs& args, CudaStream& stream) -> absl::Status {
        RETURN_IF_ERROR(copy->Run({args.inputs.first(1), args.output}, stream));
        ScatterArgs launch = prepared;
        ASSIGN_OR_RETURN(launch.order, presort.Run(args, stream));
        launch.indices = args.input<int64_t>(1);
        launch.updates = args.inputs[2];
        launch.output = args.output;
        return ToStatus(LaunchScatter(launch, stream.handle()), "launching scatter");
      });
}

KernelOr PrepareSuppress(const KernelRequest& request) {
  const Presort presort(request, /*largest=*/true);
  KernelSpec spec = KernelSpec::RowMajor("greedy suppression", request);
  spec.scratch_bytes = presort.scratch_bytes();
  const SuppressArgs prepared{.batch = static_cast<uint32_t>(request.output.dim(0)),
                              .classes = static_cast<uint32_t>(request.output.dim(1)),
                              .size = static_cast<uint32_t>(request.inputs[0].dim(1)),
                              .k = static_cast<uint32_t>(request.output.dim(2))};
  return MakeCudaKernel(
      std::move(spec), [=](const KernelArgs& args, CudaStream& stream) -> absl::Status {
        SuppressArgs launch = prepared;
        ASSIGN_OR_RETURN(launch.order, presort.Run(args, stream));
        launch.boxes = args.input<float>(0);
        launch.scores = args.input<float>(1);
        launch.thresholds = args.input<float>(2);
        launch.output = args.output_as<int64_t>();
        return ToStatus(LaunchSuppress(launch, stream.handle()), "launching suppress");
      });
}

KernelOr PrepareCumSum(const KernelRequest& request) {
  KernelSpec spec = KernelSpec::RowMajor("chunked cumsum", request);
  const auto [axis, outer, size, inner] = AlongAxis(request, spec);
  const CumSumArgs prepared{.dtype = spec.output.dtype,
                            .outer = static_cast<uint32_t>(outer),
                            .size = static_cast<uint32_t>(size),
                            .inner = static_cast<uint32_t>(inner)};
  spec.scratch_bytes = prepared.scratch_bytes();
  return MakeCudaKernel(std::move(spec), [prepared](const KernelArgs& args, CudaStream& stream) {
    CumSumArgs launch = prepared;
    launch.input = args.inputs[0];
    launch.output = args.output;
    launch.scratch = args.scratch;
    return ToStatus(LaunchCumSum(launch, stream.handle()), "launching cumsum");
  });
}

}  // namespace opserve::cuda
