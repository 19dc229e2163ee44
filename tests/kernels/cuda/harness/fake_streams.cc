// The fake runtime's streams, events and graphs.
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tests/kernels/cuda/harness/fake_state.h"

namespace emu {
namespace {

using Work = std::function<void()>;

struct Queue {
  std::deque<Work> pending;
  size_t done = 0;
};

// A position in a stream's queue.
struct Mark {
  std::shared_ptr<Queue> queue;
  size_t count = 0;
};

struct Capture {
  std::vector<Work> work;
  bool invalidated = false;
};

}  // namespace
}  // namespace emu

struct CUstream_st {
  int device = emu::current_device;
  emu::Mark end{std::make_shared<emu::Queue>()};
  std::optional<emu::Capture> capture;
};
struct CUevent_st {
  int device = emu::current_device;
  emu::Mark recorded;
};
struct CUgraph_st {
  std::vector<emu::Work> work;
};
struct CUgraphExec_st {
  std::vector<emu::Work> work;
};

namespace emu {
namespace {

thread_local cudaStream_t capturing_stream = nullptr;

// Runs what `mark` depends on and nothing else. After a sticky error, work is dropped.
cudaError_t RunUntil(const Mark& mark) {
  if (!mark.queue || mark.queue->done >= mark.count) return sticky_error;
  SetDeviceMemoryReachable(true);
  for (Queue& queue = *mark.queue; queue.done < mark.count; ++queue.done) {
    if (sticky_error == cudaSuccess) queue.pending.front()();
    queue.pending.pop_front();
  }
  SetDeviceMemoryReachable(false);
  return sticky_error;
}

// For the calls that a stream cannot take while it captures.
bool Invalidates(cudaStream_t stream) {
  if (stream->capture) stream->capture->invalidated = true;
  return stream->capture.has_value();
}

}  // namespace

bool ViolatesCapture() { return capturing_stream != nullptr && Invalidates(capturing_stream); }

// Stricter than CUDA, which takes a copy on the stream of another device.
cudaError_t EnqueueTransfer(cudaStream_t stream, Work work) {
  if (stream == nullptr) Fail("work on the default stream");
  if (stream->device != current_device) return cudaErrorInvalidResourceHandle;
  if (stream->capture) {
    if (stream->capture->invalidated) return cudaErrorStreamCaptureInvalidated;
    stream->capture->work.push_back(std::move(work));
  } else {
    stream->end.queue->pending.push_back(std::move(work));
    ++stream->end.count;
  }
  return cudaSuccess;
}

cudaError_t Enqueue(cudaStream_t stream, const std::string& name, Work work) {
  return Call([&] {
    std::string fault = FaultIn(name);
    if (fault == "refuse") return cudaErrorInvalidConfiguration;
    if (fault == "wrong_in_graphs") fault = stream != nullptr && stream->capture ? "wrong" : "";
    Trace(name);
    return EnqueueTransfer(stream, [kernel = std::move(work), fault, device = current_device] {
      if (NamesAFile("EMU_FAULT_FILE")) sticky_error = cudaErrorIllegalAddress;
      if (sticky_error != cudaSuccess || IsDryRun()) return;
      const int waiter_device = std::exchange(current_device, device);
      fault.empty() ? kernel() : RunWithFault(fault, kernel);
      current_device = waiter_device;
    });
  });
}

}  // namespace emu

// Stricter than CUDA: a blocking stream would wait for the default stream, and spoil captures.
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return emu::Call([&] {
    if (flags != cudaStreamNonBlocking) return cudaErrorInvalidValue;
    *stream = new CUstream_st;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return emu::Call([&] {
    if (emu::Invalidates(stream)) return cudaErrorStreamCaptureUnsupported;
    return emu::RunUntil(stream->end);
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return emu::ReleasingCall([&] {
    if (stream->capture) emu::Fail("destroyed a stream that is capturing");
    return emu::RunUntil(std::unique_ptr<CUstream_st>(stream)->end);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return emu::Call([&] {
    *event = new CUevent_st;
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return emu::Call([&] {
    if (stream->capture) emu::Fail("the harness does not capture events");
    if (event->device != stream->device) return cudaErrorInvalidResourceHandle;
    event->recorded = stream->end;
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return emu::Call([&] {
    if (emu::ViolatesCapture()) return cudaErrorStreamCaptureUnsupported;
    return emu::RunUntil(event->recorded);
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return emu::ReleasingCall([&] {
    delete event;
    return cudaSuccess;
  });
}

// Stricter than CUDA: the global mode would forbid other threads to allocate, and the relaxed mode
// would hide mistakes.
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return emu::Call([&] {
    if (stream == nullptr) return cudaErrorStreamCaptureUnsupported;
    if (mode != cudaStreamCaptureModeThreadLocal) return cudaErrorInvalidValue;
    if (stream->capture || emu::capturing_stream != nullptr) return cudaErrorIllegalState;
    stream->capture.emplace();
    emu::capturing_stream = stream;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return emu::ReleasingCall([&] {
    if (!stream->capture) return cudaErrorIllegalState;
    if (emu::capturing_stream != stream) return cudaErrorStreamCaptureWrongThread;
    emu::capturing_stream = nullptr;
    emu::Capture capture = *std::exchange(stream->capture, std::nullopt);
    const bool failed = capture.invalidated || emu::sticky_error != cudaSuccess;
    *graph = failed ? nullptr : new CUgraph_st{std::move(capture.work)};
    return failed ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return emu::Call([&] {
    if (graph == nullptr || flags != 0) return cudaErrorInvalidValue;
    if (emu::FaultIn("instantiate") == "refuse") return cudaErrorMemoryAllocation;
    *executable = new CUgraphExec_st{graph->work};
    return cudaSuccess;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return emu::Call([&] {
    if (emu::Invalidates(stream)) return cudaErrorStreamCaptureUnsupported;
    if (emu::FaultIn("graph") == "refuse") return cudaErrorInvalidValue;
    emu::Trace("graph");
    for (const emu::Work& work : executable->work) {
      if (const cudaError_t error = emu::EnqueueTransfer(stream, work)) return error;
    }
    ++emu::counters.graphs_launched;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return emu::ReleasingCall([&] {
    delete graph;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return emu::ReleasingCall([&] {
    delete executable;
    return cudaSuccess;
  });
}
