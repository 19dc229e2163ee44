#include <algorithm>
#include <numeric>

#include "kernels/cuda/copy/kernels.h"
#include "kernels/cuda/copy/prepare.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/error.h"

namespace opserve::cuda {
namespace {

// A matrix with a shorter side would leave most of a tile empty, and caches absorb its strides.
constexpr int64_t kMinTransposedSide = 12;

// Appends a piece that copies `input` to the output from `offset` on. False if it does not fit.
bool AddPiece(const Layout& input, const Dims& shape, const Layout& output, int64_t offset,
              CopyArgs& args) {
  const Dims order = output.AxisOrder();
  const std::optional<Walk> from = args.walks.Add(shape, input.BroadcastStrides(), order);
  const std::optional<Walk> to = args.walks.Add(shape, output.strides, order);
  if (!from || !to) return false;
  const int64_t count = Product(shape);
  const int64_t first_block =
      args.piece_count > 0 ? args.pieces[args.piece_count - 1].end_block : 0;
  const int64_t blocks = CeilDiv(count * args.element_bytes, CopyArgs::kBlockBytes);
  args.pieces[args.piece_count++] = {.from = *from,
                                     .to = *to,
                                     .output_offset = static_cast<uint32_t>(offset),
                                     .count = static_cast<uint32_t>(count),
                                     .end_block = static_cast<uint32_t>(first_block + blocks)};
  return true;
}

CopyArgs EmptyCopy(DType dtype) { return {.element_bytes = static_cast<int>(ByteSize(dtype))}; }

// The launches' pieces are the inputs, in order.
std::unique_ptr<Kernel> MakeCopyKernel(KernelSpec spec, std::vector<CopyArgs> launches) {
  return MakeCudaKernel(std::move(spec), [launches = std::move(launches)](const KernelArgs& args,
                                                                          CudaStream& stream) {
    auto input = args.inputs.begin();
    for (CopyArgs launch : launches) {
      for (int i = 0; i < launch.piece_count; ++i) launch.pieces[i].source = *input++;
      launch.output = args.output;
      RETURN_IF_ERROR(ToStatus(LaunchCopy(launch, stream.handle()), "launching copy"));
    }
    return absl::OkStatus();
  });
}

// Empty unless the input is contiguous along one long loop, and the output along another.
std::optional<TransposeArgs> AsTranspose(const Layout& input, const Layout& output) {
  const Dims input_strides = input.BroadcastStrides();
  LoopNest nest{{}, {{}, {}}};
  for (const int64_t axis : output.AxisOrder()) {
    nest.sizes.push_back(output.shape[axis]);
    nest.strides[0].push_back(input_strides[axis]);
    nest.strides[1].push_back(output.strides[axis]);
  }
  nest = nest.Collapsed();
  const Dims &from = nest.strides[0], &to = nest.strides[1];
  const int64_t down = std::ssize(nest.sizes) - 1;
  const int64_t across = std::ranges::find(from, 1) - from.begin();
  if (across >= down || from[down] <= 1 ||
      std::min(nest.sizes[down], nest.sizes[across]) < kMinTransposedSide) {
    return std::nullopt;
  }
  Dims others(down);
  std::iota(others.begin(), others.end(), 0);
  Erase(others, across);
  TransposeArgs args{.element_bytes = static_cast<int>(ByteSize(output.dtype)),
                     .rows = static_cast<uint32_t>(nest.sizes[down]),
                     .columns = static_cast<uint32_t>(nest.sizes[across]),
                     .input_pitch = static_cast<uint32_t>(from[down]),
                     .output_pitch = static_cast<uint32_t>(to[across])};
  args.matrices = output.element_count() / args.rows / args.columns;
  args.from = *args.walks.Add(nest.sizes, from, others);
  args.to = *args.walks.Add(nest.sizes, to, others);
  return args;
}

}  // namespace

KernelOr PrepareTranspose(const KernelRequest& request) {
  const std::optional<TransposeArgs> transpose = AsTranspose(request.inputs[0], request.output);
  if (!transpose) return Error(Reason::kUnsupported, "the copy transposes no large matrix");
  return MakeCudaKernel(KernelSpec::AsOffered("transpose", request),
                        [prepared = *transpose](const KernelArgs& args, CudaStream& stream) {
                          TransposeArgs launch = prepared;
                          launch.input = args.inputs[0];
                          launch.output = args.output;
                          return ToStatus(LaunchTranspose(launch, stream.handle()),
                                          "launching transpose");
                        });
}

KernelOr PrepareCopy(const KernelRequest& request) {
  const Layout &input = request.inputs[0], &output = request.output;
  CopyArgs launch = EmptyCopy(output.dtype);
  AddPiece(input, output.shape, output, 0, launch);
  return MakeCopyKernel(KernelSpec::AsOffered("copy", request), {launch});
}

KernelOr PrepareConcat(const prim::Concat& concat, const KernelRequest& request) {
  const Layout& output = request.output;
  std::vector<CopyArgs> launches = {EmptyCopy(output.dtype)};
  int64_t offset = 0;
  for (const Layout& input : request.inputs) {
    // Any one piece fits an empty launch.
    while (!AddPiece(input, input.shape, output, offset, launches.back())) {
      launches.push_back(EmptyCopy(output.dtype));
    }
    offset += input.shape[concat.axis] * output.strides[concat.axis];
  }
  return MakeCopyKernel(KernelSpec::AsOffered("concat", request), std::move(launches));
}

}  // namespace opserve::cuda
