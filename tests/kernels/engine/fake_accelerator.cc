#include "tests/kernels/engine/fake_accelerator.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernels/reference/backend.h"

namespace opserve::testing {
namespace {

// Turns a host address into one that faults, and back.
std::byte* Flip(const std::byte* address) {
  return std::bit_cast<std::byte*>(reinterpret_cast<uintptr_t>(address) ^ uintptr_t{1} << 62);
}

using Work = std::vector<std::function<absl::Status()>>;

class FakeStream final : public Stream, private Recorder {
 public:
  Recorder* recorder() override { return this; }

  absl::Status Synchronize() override {
    absl::Status status;
    for (const auto& work : std::exchange(pending, {})) status.Update(work());
    return status;
  }

  absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> enqueue) override {
    Work earlier = std::exchange(pending, {});
    const absl::Status status = enqueue();
    auto recording =
        std::make_unique<FakeRecording>(*this, std::exchange(pending, std::move(earlier)));
    RETURN_IF_ERROR(status);
    return recording;
  }

  absl::Status Copy(const std::byte* from, std::byte* to, int64_t bytes) override {
    pending.emplace_back([=] { return UnmeteredHost().Upload(Flip(from), Flip(to), bytes); });
    return absl::OkStatus();
  }

  Work pending;

 private:
  class FakeRecording final : public Recording {
   public:
    FakeRecording(FakeStream& stream, Work work) : stream_(stream), work_(std::move(work)) {}
    absl::Status Replay() override {
      std::ranges::copy(work_, std::back_inserter(stream_.pending));
      return absl::OkStatus();
    }

   private:
    FakeStream& stream_;
    Work work_;
  };
};

class FakeDevice final : public Device {
 public:
  explicit FakeDevice(MemoryBudget budget) : Device("fake", budget) {}
  ~FakeDevice() override { Trim(); }

  bool is_host() const override { return false; }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return std::make_unique<FakeStream>();
  }
  absl::Status Upload(const std::byte* host, std::byte* device, int64_t bytes) override {
    return UnmeteredHost().Upload(host, Flip(device), bytes);
  }
  absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes) override {
    return UnmeteredHost().Download(Flip(device), host, bytes);
  }

 private:
  absl::StatusOr<std::byte*> AllocateBlock(int64_t bytes) override {
    return Flip(
        static_cast<std::byte*>(std::aligned_alloc(kAlignment, RoundUp(bytes, kAlignment))));
  }
  void FreeBlock(std::byte* block) override { std::free(Flip(block)); }
};

class FakeAccelerator final : public Backend {
 public:
  explicit FakeAccelerator(FakeAcceleratorOptions options)
      : options_(std::move(options)), device_(options_.budget) {}

  std::string_view name() const override { return "fake"; }
  std::string description() const override { return "a test double"; }
  Device& device() const override { return device_; }
  int slot_count() const override { return 1; }

  KernelOr Prepare(const KernelRequest& request) const override {
    if (options_.declines && options_.declines(request.primitive)) {
      return Error(Reason::kUnsupported, "it was told to");
    }
    const bool is_borrowed =
        options_.composites != nullptr && Is<prim::Composite>(request.primitive);
    ASSIGN_OR_RETURN(const std::shared_ptr<Kernel> kernel,
                     (is_borrowed ? *options_.composites : *reference_).Prepare(request));
    return MakeKernel(kernel->spec(), [this, kernel](const KernelArgs& args, Stream& stream) {
      if (options_.on_launch) RETURN_IF_ERROR(options_.on_launch());
      std::vector<const std::byte*> inputs(args.inputs.size());
      std::ranges::transform(args.inputs, inputs.begin(), Flip);
      std::vector<std::byte*> extras(args.extra_outputs.size());
      std::ranges::transform(args.extra_outputs, extras.begin(), Flip);
      static_cast<FakeStream&>(stream).pending.emplace_back(
          [kernel, inputs, output = Flip(args.output), scratch = Flip(args.scratch), extras,
           &stream] { return kernel->Run({inputs, output, scratch, extras}, stream); });
      return absl::OkStatus();
    });
  }

 private:
  FakeAcceleratorOptions options_;
  mutable FakeDevice device_;
  std::unique_ptr<Backend> reference_ = reference::CreateBackend(UnmeteredHost());
};

}  // namespace

std::unique_ptr<Backend> CreateFakeAccelerator(FakeAcceleratorOptions options) {
  return std::make_unique<FakeAccelerator>(std::move(options));
}

}  // namespace opserve::testing
