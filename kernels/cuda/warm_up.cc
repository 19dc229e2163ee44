#include "kernels/cuda/warm_up.h"

#include <algorithm>

#include "kernels/cuda/device.h"
#include "kernels/cuda/error.h"

namespace opserve::cuda {
namespace {

std::vector<KernelRequest> Requests() {
  constexpr DType kFloat = DType::kFloat32;
  const auto tensor = [](Dims shape) { return Layout::ChannelsLast({kFloat, std::move(shape)}); };
  const Layout image = tensor({1, 64, 4, 4}), small = tensor({1, 64, 2, 2});
  const Layout matrix = tensor({32, 32});
  const Window window{{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  const Program relu{{{Opcode::kInput, kFloat}, {Opcode::kRelu, kFloat}}};
  return {
      {prim::Map{Program::Copy(kFloat, kFloat)}, {image}, Layout::RowMajor(image), {false}},
      {prim::Map{relu}, {image}, image, {false}},
      {prim::Reduce{prim::Reduction::kSum, {1}, matrix.shape, relu},
       {matrix},
       tensor({32, 1}),
       {false}},
      {prim::Pool{prim::Pooling::kMax, window}, {image}, small, {false}},
      {prim::Conv{window}, {image, tensor({64, 64, 3, 3})}, small, {false, true}},
      {prim::MatMul{}, {matrix, matrix}, matrix, {false, true}},
  };
}

// Every input is zeros, which are their own packed form.
absl::Status RunOnZeros(const Backend& backend, const KernelRequest& request, CudaStream& stream) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, backend.Prepare(request));
  const KernelSpec& spec = kernel->spec();
  int64_t input_bytes = 0;
  for (const InputSpec& input : spec.inputs) {
    input_bytes =
        std::max(input_bytes, input.packing ? input.packing->bytes : input.layout.byte_size());
  }
  Device& device = backend.device();
  ASSIGN_OR_RETURN(const auto zeros, device.Allocate(input_bytes));
  ASSIGN_OR_RETURN(const auto output, device.Allocate(spec.output.byte_size()));
  ASSIGN_OR_RETURN(const auto scratch, device.Allocate(spec.scratch_bytes));
  RETURN_IF_ERROR(
      ToStatus(cudaMemsetAsync(zeros->data(), 0, input_bytes, stream.handle()), "clearing memory"));
  const std::vector<const std::byte*> inputs(spec.inputs.size(), zeros->data());
  absl::Status status = kernel->Run({inputs, output->data(), scratch->data()}, stream);
  status.Update(stream.Synchronize());
  return status;
}

absl::Status WarmUpStream(const Backend& backend, CudaStream& stream) {
  for (const KernelRequest& request : Requests()) {
    const absl::Status status = RunOnZeros(backend, request, stream);
    // Neither a declined node nor a small --memory-limit means that the device is broken.
    if (status.ok() || HasReason(status, Reason::kUnsupported) ||
        HasReason(status, Reason::kOutOfMemory)) {
      continue;
    }
    return WithContext(status, fmt::format("warming up {}", NameOf(request.primitive)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WarmUp(const Backend& backend, CudaDevice& device) {
  for (int lane = 0; lane < backend.lane_count(); ++lane) {
    ASSIGN_OR_RETURN(std::unique_ptr<CudaStream> stream, CudaStream::Create(device));
    RETURN_IF_ERROR(CudaStream::Use(*stream).status());
    RETURN_IF_ERROR(WarmUpStream(backend, *stream));
    device.KeepStream(std::move(stream));
  }
  return absl::OkStatus();
}

}  // namespace opserve::cuda
