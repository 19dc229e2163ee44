#include "kernels/cuda/generated/generator.h"

#include <spdlog/spdlog.h>

#include <atomic>
#include <cmath>

#include "kernels/cuda/error.h"
#include "kernels/cuda/generated/nvrtc.h"
#include "kernels/cuda/self_check/memory_image.h"

namespace opserve::cuda {
namespace {

// Less work takes hardly longer than its launch.
constexpr int64_t kMinElements = 1 << 15;
// No kernel is ever unloaded, since a graph may hold it.
constexpr size_t kMaxKernels = 4096;

using OwnedLibrary = std::unique_ptr<CUlib_st, Releaser<cudaLibraryUnload>>;

std::unique_ptr<Kernel> Bound(Specializable kernel, cudaKernel_t generated) {
  return MakeCudaKernel(std::move(kernel.spec), [run = std::move(kernel.run), generated](
                                                    const KernelArgs& args, CudaStream& stream) {
    return run(args, stream, generated);
  });
}

// The first input starts with the values on which functions most often differ.
std::vector<Values> SampleValues(const KernelRequest& sample) {
  std::mt19937 random;
  std::vector<Values> inputs;
  inputs.reserve(sample.inputs.size());
  for (const Layout& input : sample.inputs) inputs.push_back(DrawValues(input, random));
  if (!inputs.empty() && IsFloat(sample.inputs[0].dtype) && inputs[0].size() > 8) {
    std::ranges::copy(Values{0, 3, -20, 1000, INFINITY, -INFINITY, NAN}, inputs[0].begin());
  }
  return inputs;
}

absl::Status CheckAgainstPrecompiled(cudaKernel_t generated, const Specializable& kernel,
                                     const KernelRequest& sample, CudaDevice& device) {
  ASSIGN_OR_RETURN(const std::unique_ptr<CudaStream> stream, CudaStream::Create(device));
  const std::vector<Values> inputs = SampleValues(sample);
  const auto run = [&](cudaKernel_t chosen) {
    const std::unique_ptr<Kernel> bound = Bound(kernel, chosen);
    return MemoryImage(*bound, inputs, sample.extra_outputs).RunOn(*stream);
  };
  ASSIGN_OR_RETURN(const Values want, run(nullptr));
  ASSIGN_OR_RETURN(const Values got, run(generated));
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    return Error(Reason::kInternal, "element {} is {}, and the precompiled kernel gives {}", i,
                 got[i], want[i]);
  }
  return absl::OkStatus();
}

}  // namespace

struct Generator::Entry {
  const Specialization specialization;
  const Specializable on_sample;
  std::atomic<int> runs = 0;
  std::once_flag build;
  absl::Status outcome;
  OwnedLibrary library;
  std::atomic<cudaKernel_t> kernel = nullptr;  // Once it has passed its check.
  std::atomic<bool> is_settled = false;
};

KernelOr Generator::Prepare(const KernelRequest& request, Preparer prepare, Generation generation) {
  ASSIGN_OR_RETURN(Specializable own, prepare(request));
  const bool is_wanted = generation == Generation::kAtOnce ||
                         (generation == Generation::kInBackground && own.elements >= kMinElements);
  std::shared_ptr<Entry> entry;
  if (is_wanted && own.specialize) {
    ASSIGN_OR_RETURN(entry, FindEntry(own.specialize(), prepare));
  }
  if (entry == nullptr) return Bound(std::move(own), nullptr);
  own.spec.name += ", generated";
  if (generation == Generation::kAtOnce) {
    RETURN_IF_ERROR(Build(*entry));
    return Bound(std::move(own), entry->kernel);
  }
  return MakeCudaKernel(std::move(own.spec), [this, entry, run = std::move(own.run)](
                                                 const KernelArgs& args, CudaStream& stream) {
    if (!entry->is_settled) {
      if (++entry->runs == 2) BuildLater(entry);
      stream.NoteAwaited({entry, &entry->is_settled});
    }
    return run(args, stream, entry->kernel);
  });
}

absl::StatusOr<std::shared_ptr<Generator::Entry>> Generator::FindEntry(
    Specialization specialization, Preparer prepare) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(specialization.source); found != entries_.end())
    return found->second;
  if (entries_.size() >= kMaxKernels) return nullptr;
  ASSIGN_OR_RETURN(Specializable on_sample, prepare(specialization.sample));
  if (!on_sample.specialize ||
      std::exchange(on_sample.specialize, nullptr)().source != specialization.source) {
    return nullptr;  // It could not be checked.
  }
  std::shared_ptr<Entry>& entry = entries_[specialization.source];
  return entry = std::make_shared<Entry>(std::move(specialization), std::move(on_sample));
}

absl::Status Generator::Build(Entry& entry) {
  const auto build = [&]() -> absl::Status {
    const cudaDeviceProp& gpu = device_.properties();
    const auto& [source, sample] = entry.specialization;
    ASSIGN_OR_RETURN(const std::string cubin, CompileCubin(source, 10 * gpu.major + gpu.minor));
    RETURN_IF_ERROR(device_.MakeCurrent());
    cudaLibrary_t library = nullptr;
    RETURN_IF_ERROR(ToStatus(
        cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "loading a generated kernel"));
    entry.library.reset(library);
    cudaKernel_t kernel = nullptr;
    RETURN_IF_ERROR(ToStatus(cudaLibraryGetKernel(&kernel, library, kGeneratedKernelName),
                             "finding a generated kernel"));
    RETURN_IF_ERROR(CheckAgainstPrecompiled(kernel, entry.on_sample, sample, device_));
    entry.kernel = kernel;
    return absl::OkStatus();
  };
  std::call_once(entry.build, [&] {
    entry.outcome = build();
    entry.is_settled = true;
  });
  return entry.outcome;
}

void Generator::BuildLater(std::shared_ptr<Entry> entry) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(entry));
  has_work_.notify_one();
  if (builder_.joinable()) return;
  builder_ = std::jthread([this](const std::stop_token& stop) { BuildQueued(stop); });
}

void Generator::BuildQueued(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const std::shared_ptr<Entry> entry = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    if (const absl::Status built = Build(*entry); !built.ok()) {
      spdlog::warn("cuda: {} stays on its precompiled kernel, since the generated one failed: {:?}",
                   NameOf(entry->specialization.sample.primitive), built.message());
    }
    lock.lock();
  }
}

}  // namespace opserve::cuda
