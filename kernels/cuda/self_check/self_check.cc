#include "kernels/cuda/self_check/self_check.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <cmath>

#include "kernels/cuda/self_check/cases.h"
#include "kernels/cuda/self_check/memory_image.h"

namespace opserve::cuda {
namespace {

// Loose enough for any summation order, since a false alarm costs speed, but tight enough to catch
// TF32 where float32 was asked for.
double ToleranceAt(double want, const KernelRequest& request) {
  const DType dtype = request.output.dtype;
  if (!IsFloat(dtype)) return 0;
  return (IsFloat16Bit(dtype) || request.allow_tf32 ? 1e-2 : 5e-5) * (2 + std::abs(want));
}

absl::Status Compare(const Values& got, const Values& want, const KernelRequest& request) {
  for (size_t i = 0; i < want.size(); ++i) {
    if (std::abs(got[i] - want[i]) <= ToleranceAt(want[i], request)) continue;
    if (std::isnan(got[i]) && std::isnan(want[i])) continue;
    return Error(Reason::kInternal, "element {} is {:g}, and should be {:g}", i, got[i], want[i]);
  }
  return absl::OkStatus();
}

std::string Describe(const Case& test) {
  return fmt::format("{} to {} on {}", opserve::NameOf(test.request.primitive), test.request.output,
                     NameOf(test.family));
}

absl::StatusOr<Values> Expected(const Backend& reference, const Case& test) {
  if (!test.expected.empty()) return test.expected;
  ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, reference.Prepare(test.request));
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, reference.device().NewStream());
  const MemoryImage image(*kernel, test.inputs, test.request.extra_outputs);
  std::vector<std::byte> memory = image.bytes();
  RETURN_IF_ERROR(image.Enqueue(memory.data(), *stream));
  return image.OutputIn(memory);
}

class Checker {
 public:
  Checker(const KernelLibrary& library, const Backend& reference,
          std::span<const std::unique_ptr<CudaStream>> streams, Families& families)
      : library_(library), reference_(reference), streams_(streams), families_(families) {}

  absl::Status CheckAll(std::span<const Case> cases) {
    for (const Case& test : cases) ++cases_not_declined_[test.family];
    for (const Case& test : cases) RETURN_IF_ERROR(Check(test));
    return absl::OkStatus();
  }

 private:
  absl::Status Check(const Case& test) {
    if (!families_.is_on(test.family)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Values want, Expected(reference_, test));
    const KernelOr kernel = library_.Prepare(test.request, Families::Only(test.family));
    // Which shapes a library takes varies with its version and the GPU, so only taking none is a
    // fault.
    const bool is_library = test.family == Family::kCudnn ||
                            (test.family >= Family::kCublas && test.family <= Family::kCublasGelu);
    if (is_library && HasReason(kernel.status(), Reason::kUnsupported) &&
        --cases_not_declined_[test.family] > 0) {
      spdlog::warn("cuda: the self-check could not run {}: {}", Describe(test),
                   kernel.status().message());
      return absl::OkStatus();
    }
    if (!kernel.ok()) return Judge(test.family, test, kernel.status());
    const MemoryImage image(**kernel, test.inputs, test.request.extra_outputs);
    const auto run = [&](CudaStream& stream, bool replayed) {
      ASSIGN_OR_RETURN(const Values got, image.RunOn(stream, replayed));
      return Compare(got, want, test.request);
    };
    for (const std::unique_ptr<CudaStream>& stream : streams_) {
      if (const absl::Status status = run(*stream, /*replayed=*/false); !status.ok()) {
        return Judge(test.family, test, status);
      }
    }
    if (!families_.is_on(Family::kGraphs) || !library_.device().captures_graphs()) {
      return absl::OkStatus();
    }
    // Direct launches are correct, so only graphs are switched off.
    return Judge(Family::kGraphs, test, run(*streams_.front(), /*replayed=*/true));
  }

  absl::Status Judge(Family blamed, const Case& test, const absl::Status& status) {
    if (status.ok()) return status;
    const std::string what = Describe(test);
    if (HasReason(status, Reason::kOutOfMemory)) return WithContext(status, "in the self-check");
    if (HasReason(status, Reason::kDeviceLost)) {
      return WithContext(
          status, fmt::format("the self-check lost the device in {}; try --disable-kernel {}", what,
                              NameOf(blamed)));
    }
    families_.Disable(blamed,
                      fmt::format("the self-check failed in {}: {}", what, status.message()));
    return absl::OkStatus();
  }

  const KernelLibrary& library_;
  const Backend& reference_;
  const std::span<const std::unique_ptr<CudaStream>> streams_;
  Families& families_;
  std::map<Family, int> cases_not_declined_;
};

}  // namespace

absl::Status SelfCheck(const KernelLibrary& library, const Backend& reference, int slot_count,
                       Families& families) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::unique_ptr<CudaStream>> streams(slot_count);
  for (std::unique_ptr<CudaStream>& stream : streams) {
    ASSIGN_OR_RETURN(stream, CudaStream::Create(library.device()));
  }
  RETURN_IF_ERROR(Checker(library, reference, streams, families).CheckAll(SelfCheckCases()));
  for (std::unique_ptr<CudaStream>& stream : streams)
    library.device().KeepStream(std::move(stream));
  spdlog::info("cuda: the self-check took {:.2f} s",
               std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return absl::OkStatus();
}

}  // namespace opserve::cuda
