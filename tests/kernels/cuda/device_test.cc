#include "kernels/cuda/device.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <thread>

#include "kernels/cuda/error.h"
#include "tests/kernels/cuda/backend_fixture.h"
#include "tests/kernels/cuda/harness/fake_runtime.h"
#include "tests/kernels/cuda/harness/steering.h"

namespace opserve::cuda {
namespace {

using emu::ScopedVariable;
using ::testing::HasSubstr;
using testing::OpenHarnessDevice;

std::string WhyUnavailable(const CudaOptions& options = {}) {
  return std::string(CudaDevice::Open(options).status().message());
}

TEST(OpenTest, SaysWhyThereIsNoGpuToUse) {
  EXPECT_THAT(WhyUnavailable({.device = 2}), HasSubstr("there is no GPU 2 (--device)"));
  EXPECT_THAT(WhyUnavailable({.device = -1}), HasSubstr("there is no GPU -1"));
  for (const auto& [machine, cause] : {std::pair{"no_driver", "no NVIDIA driver"},
                                       {"no_device", "no CUDA-capable device"},
                                       {"old_gpu", "compute capability 7.0"}}) {
    const ScopedVariable variable("EMU_MACHINE", machine);
    EXPECT_THAT(WhyUnavailable(), HasSubstr(cause));
  }
}

void ExpectRoundTrip(Device& device, int64_t bytes) {
  std::vector<std::byte> sent(bytes), received(bytes);
  std::minstd_rand random(bytes);
  std::ranges::generate(sent, [&] { return static_cast<std::byte>(random()); });
  const std::shared_ptr<Buffer> buffer = device.Allocate(bytes).value();
  EXPECT_EQ(device.Upload(sent.data(), buffer->data(), bytes), absl::OkStatus());
  EXPECT_EQ(device.Download(buffer->data(), received.data(), bytes), absl::OkStatus());
  EXPECT_TRUE(sent == received) << bytes << " bytes";
}

TEST(DeviceTest, CopiesOfAnySizeFromMoreThreadsThanChannelsArriveWhole) {
  constexpr int64_t kChunk = StagingPool::kChunkBytes;
  const auto device = OpenHarnessDevice();
  std::vector<std::jthread> threads;
  for (int64_t bytes : {0L, 1L, kChunk - 1, kChunk, kChunk + 1, 2 * kChunk, 4 * kChunk + 77}) {
    threads.emplace_back([&device, bytes] { ExpectRoundTrip(*device, bytes); });
  }
}

TEST(DeviceTest, PartsArriveEndToEndInWholeChunks) {
  constexpr size_t kChunk = StagingPool::kChunkBytes;
  std::vector<std::vector<std::byte>> parts;
  std::vector<std::byte> joined;
  for (const size_t bytes : {0UL, 3UL, kChunk - 3, 0UL, 5UL, kChunk + 9, 7UL}) {
    parts.emplace_back(bytes, static_cast<std::byte>(parts.size()));
    joined.insert(joined.end(), parts.back().begin(), parts.back().end());
  }
  const auto device = OpenHarnessDevice();
  const std::shared_ptr<Buffer> buffer = device->Allocate(std::ssize(joined)).value();
  const std::vector<std::span<const std::byte>> spans(parts.begin(), parts.end());
  emu::ScopedTrace trace;
  EXPECT_EQ(device->UploadParts(spans, buffer->data()), absl::OkStatus());
  EXPECT_EQ(trace.Take(), std::vector<std::string>(3, "upload"));
  std::vector<std::byte> received(joined.size());
  EXPECT_EQ(device->Download(buffer->data(), received.data(), buffer->size()), absl::OkStatus());
  EXPECT_TRUE(received == joined);
}

TEST(DeviceTest, AnOwnerGetsItsOwnBlockAgain) {
  const auto device = CudaDevice::Open({}).value();
  const int owner = 0;
  const std::byte* address = device->Allocate(3000, &owner).value()->data();
  EXPECT_EQ(device->used_bytes(), 0);
  const std::shared_ptr<Buffer> anothers = device->Allocate(3000).value();
  EXPECT_NE(anothers->data(), address);
  EXPECT_EQ(device->Allocate(3000, &owner).value()->data(), address);
}

TEST(DeviceTest, RunningOutOfMemoryLeavesNoErrorBehind) {
  const auto device = OpenHarnessDevice();
  const ScopedVariable variable("EMU_FREE_BYTES", "4096");
  const absl::Status status = device->Allocate(8192).status();
  EXPECT_TRUE(HasReason(status, Reason::kOutOfMemory)) << status;
  EXPECT_THAT(status.message(), HasSubstr("on cuda:1"));
  EXPECT_EQ(cudaPeekAtLastError(), cudaSuccess);
  EXPECT_EQ(device->used_bytes(), 0);
  ExpectRoundTrip(*device, 4096);
}

TEST(DeviceTest, FreedBlocksAreReusedAndYieldToANewSize) {
  const auto device = CudaDevice::Open({}).value();
  const ScopedVariable variable("EMU_FREE_BYTES", "4096");
  const int64_t before = emu::Count().device_allocations;
  for (int i = 0; i < 3; ++i) ExpectRoundTrip(*device, 3000);
  EXPECT_EQ(emu::Count().device_allocations, before + 1);
  ExpectRoundTrip(*device, 4000);
}

class StreamTest : public ::testing::Test {
 protected:
  // A kernel that counts its runs.
  absl::Status Count() {
    ASSIGN_OR_RETURN(const CudaStream* ours, CudaStream::Use(*stream_));
    return ToStatus(emu::Enqueue(ours->handle(), "count", [this] { ++runs_; }), "counting");
  }

  const std::unique_ptr<CudaDevice> device_ = OpenHarnessDevice();
  const std::unique_ptr<Stream> stream_ = device_->NewStream().value();
  int runs_ = 0;
};

TEST_F(StreamTest, CapturedWorkRunsOnlyWhenReplayed) {
  const auto recording = stream_->recorder()->Capture([&] { return Count(); }).value();
  EXPECT_EQ(stream_->Synchronize(), absl::OkStatus());
  EXPECT_EQ(runs_, 0);
  std::jthread([&] {
    for (int i = 0; i < 2; ++i) EXPECT_EQ(recording->Replay(), absl::OkStatus());
  }).join();
  EXPECT_EQ(stream_->Synchronize(), absl::OkStatus());
  EXPECT_EQ(runs_, 2);
}

TEST_F(StreamTest, ASpoiltCaptureFailsAndLeavesTheStreamUsable) {
  const auto allocating =
      stream_->recorder()->Capture([&] { return device_->Allocate(1).status(); });
  EXPECT_THAT(allocating.status().message(), HasSubstr("not permitted when stream is capturing"));
  const auto waiting = stream_->recorder()->Capture([&] {
    stream_->Synchronize().IgnoreError();
    return absl::OkStatus();
  });
  EXPECT_THAT(waiting.status().message(), HasSubstr("previous error during capture"));

  EXPECT_EQ(Count(), absl::OkStatus());
  EXPECT_EQ(stream_->Synchronize(), absl::OkStatus());
  EXPECT_EQ(runs_, 1);
}

TEST_F(StreamTest, OtherThreadsAllocateAndCopyDuringACapture) {
  const auto recording = stream_->recorder()->Capture([&] {
    std::jthread([&] { ExpectRoundTrip(*device_, 100); }).join();
    return Count();
  });
  EXPECT_EQ(recording.status(), absl::OkStatus());
}

TEST_F(StreamTest, NothingIsCapturedWhenGraphsAreOff) {
  const auto device = OpenHarnessDevice({.capture_graphs = false});
  EXPECT_EQ(device->NewStream().value()->recorder(), nullptr);
}

TEST_F(StreamTest, AnIllegalAccessLosesTheDeviceForGood) {
  const std::string path = ::testing::TempDir() + "fault";
  std::ofstream(path).close();
  {
    const ScopedVariable variable("EMU_FAULT_FILE", path);
    EXPECT_EQ(Count(), absl::OkStatus());
    EXPECT_TRUE(HasReason(stream_->Synchronize(), Reason::kDeviceLost));
  }
  EXPECT_TRUE(HasReason(Count(), Reason::kDeviceLost));
  EXPECT_TRUE(HasReason(device_->Allocate(1).status(), Reason::kDeviceLost));
  emu::Restart();
}

struct Handle {
  static absl::StatusOr<std::unique_ptr<Handle>> Create(CudaStream& /*stream*/) {
    return std::make_unique<Handle>();
  }
};

TEST_F(StreamTest, EachStreamMakesItsOwnLocalOnce) {
  const auto first = CudaStream::Create(*device_).value();
  const auto second = CudaStream::Create(*device_).value();
  const Handle* handle = first->Local<Handle>().value();
  EXPECT_EQ(first->Local<Handle>().value(), handle);
  EXPECT_NE(second->Local<Handle>().value(), handle);
}

}  // namespace
}  // namespace opserve::cuda
