#include <algorithm>
#include <new>
#include <utility>

#include "kernels/backend/outdated_recording.h"
#include "kernels/backend/recurrent.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/error.h"

namespace opserve::cuda {
namespace {

class GraphRecording final : public Recording {
 public:
  GraphRecording(CudaStream& stream, OwnedGraphExec graph, std::set<CudaStream::Awaited> awaited)
      : stream_(stream), graph_(std::move(graph)), awaited_(std::move(awaited)) {}

  absl::Status Replay() override {
    const auto is_set = [](const CudaStream::Awaited& flag) { return flag->load(); };
    if (!awaited_.empty() && std::ranges::all_of(awaited_, is_set)) return OutdatedRecording();
    RETURN_IF_ERROR(stream_.device().MakeCurrent());
    return ToStatus(cudaGraphLaunch(graph_.get(), stream_.handle()), "launching a graph");
  }

 private:
  CudaStream& stream_;
  const OwnedGraphExec graph_;
  const std::set<CudaStream::Awaited> awaited_;
};

// Capture is ended whatever `enqueue` gives, or the stream would take no more work. In the
// thread-local mode, other threads stay free to allocate and to wait.
absl::StatusOr<OwnedGraph> CaptureGraph(cudaStream_t stream,
                                        absl::FunctionRef<absl::Status()> enqueue) {
  constexpr std::string_view kCapturing = "capturing a graph";
  RETURN_IF_ERROR(
      ToStatus(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), kCapturing));
  absl::Status status = enqueue();
  cudaGraph_t captured = nullptr;
  status.Update(ToStatus(cudaStreamEndCapture(stream, &captured), kCapturing));
  OwnedGraph graph(captured);
  RETURN_IF_ERROR(status);
  return graph;
}

}  // namespace

absl::StatusOr<std::unique_ptr<CudaStream>> CudaStream::Create(CudaDevice& device) {
  RETURN_IF_ERROR(device.MakeCurrent());
  std::unique_ptr<CudaStream> stream(new CudaStream(device));
  ASSIGN_OR_RETURN(stream->stream_, CreateStream());
  ASSIGN_OR_RETURN(stream->bad_index_, AllocatePinned(sizeof(BadIndex), cudaHostAllocMapped));
  void* on_host = new (stream->bad_index_.get()) BadIndex;
  void* on_device = nullptr;
  RETURN_IF_ERROR(
      ToStatus(cudaHostGetDevicePointer(&on_device, on_host, 0), "mapping host memory"));
  stream->bad_index_on_device_ = static_cast<BadIndex*>(on_device);
  return stream;
}

CudaStream::~CudaStream() {
  if (stream_ != nullptr && bad_index_ != nullptr) Synchronize().IgnoreError();
  const std::lock_guard lock(device_.capture_mutex_);
  locals_.clear();
  bad_index_.reset();
}

absl::StatusOr<CudaStream*> CudaStream::Use(Stream& stream) {
  auto& ours = static_cast<CudaStream&>(stream);
  RETURN_IF_ERROR(ours.device_.MakeCurrent());
  return &ours;
}

absl::Status CudaStream::Synchronize() {
  RETURN_IF_ERROR(device_.MakeCurrent());
  RETURN_IF_ERROR(ToStatus(cudaStreamSynchronize(handle()), "running kernels"));
  const BadIndex bad = std::exchange(*reinterpret_cast<BadIndex*>(bad_index_.get()), {});
  if (bad.size == 0) return absl::OkStatus();
  if (bad.is_length) return BadSequenceLength(bad.index, bad.size);
  return Error(Reason::kIndexOutOfRange, "indices holds {}, which is outside [{}, {})", bad.index,
               -bad.size, bad.size);
}

absl::StatusOr<std::unique_ptr<Recording>> CudaStream::Capture(
    absl::FunctionRef<absl::Status()> enqueue) {
  RETURN_IF_ERROR(device_.MakeCurrent());
  const std::lock_guard lock(device_.capture_mutex_);
  is_capturing_ = true;
  awaited_.clear();
  const absl::StatusOr<OwnedGraph> graph = CaptureGraph(handle(), enqueue);
  is_capturing_ = false;
  RETURN_IF_ERROR(graph.status());
  cudaGraphExec_t executable = nullptr;
  RETURN_IF_ERROR(
      ToStatus(cudaGraphInstantiate(&executable, graph->get(), 0), "instantiating a graph"));
  return std::make_unique<GraphRecording>(*this, OwnedGraphExec(executable), awaited_);
}

absl::Status CudaStream::Copy(const std::byte* from, std::byte* to, int64_t bytes) {
  RETURN_IF_ERROR(device_.MakeCurrent());
  return ToStatus(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, handle()),
                  "copying a tensor");
}

std::unique_ptr<Kernel> MakeCudaKernel(KernelSpec spec, CudaRun run) {
  return MakeKernel(std::move(spec),
                    [run = std::move(run)](const KernelArgs& args, Stream& stream) -> absl::Status {
                      ASSIGN_OR_RETURN(CudaStream * ours, CudaStream::Use(stream));
                      return run(args, *ours);
                    });
}

}  // namespace opserve::cuda
