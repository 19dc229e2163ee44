#include "kernels/core/device.h"

#include <algorithm>
#include <thread>

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using testing::FailsWith;

constexpr int64_t kMiB = 1 << 20;

TEST(DeviceTest, RefusesWhatPassesTheBudgetAndRecovers) {
  HostDevice device({.limit_bytes = 4096, .cache_bytes = 4096});
  ASSERT_OK_AND_ASSIGN(std::shared_ptr<Buffer> held, device.Allocate(3072));
  EXPECT_THAT(device.Allocate(2048), FailsWith(Reason::kOutOfMemory, "1 KiB of the 4 KiB"));
  held.reset();
  EXPECT_OK(device.Allocate(4096));
  EXPECT_EQ(device.used_bytes(), 0);
}

TEST(DeviceTest, ReusesAFreedBlockUnderANewId) {
  HostDevice device({.cache_bytes = 1 << 20});
  std::shared_ptr<Buffer> first = device.Allocate(100'000).value();
  const auto [address, id] = std::pair(first->data(), first->id());
  first.reset();
  const std::shared_ptr<Buffer> second = device.Allocate(99'000).value();
  EXPECT_EQ(second->data(), address);
  EXPECT_NE(second->id(), id);
}

// Counts its blocks, and gives them no memory.
class CountingDevice final : public Device {
 public:
  explicit CountingDevice(MemoryBudget budget) : Device("counting", budget) {}
  ~CountingDevice() override { Trim(); }

  bool is_host() const override { return false; }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override { return nullptr; }
  absl::Status Upload(const std::byte*, std::byte*, int64_t) override { return absl::OkStatus(); }
  absl::Status Download(const std::byte*, std::byte*, int64_t) override { return absl::OkStatus(); }

  int blocks = 0;

 private:
  absl::StatusOr<std::byte*> AllocateBlock(int64_t) override {
    ++blocks;
    return &byte_;
  }
  void FreeBlock(std::byte*) override { --blocks; }

  std::byte byte_{};
};

TEST(DeviceTest, KeepsAHugeBlockOnlyOnceItsSizeHasComeAgain) {
  CountingDevice device({.cache_bytes = 1 << 30});
  EXPECT_OK(device.Allocate(100 << 20));
  EXPECT_EQ(device.blocks, 0);
  EXPECT_OK(device.Allocate(100 << 20));
  EXPECT_EQ(device.blocks, 1);
}

TEST(DeviceTest, ADerivedFormIsMadeOnceAndDiesWithItsSource) {
  HostDevice device;
  std::shared_ptr<Buffer> source = device.Allocate(10).value();
  int made = 0;
  const auto derive = [&]() -> absl::StatusOr<std::shared_ptr<const Buffer>> {
    ++made;
    return device.Allocate(20);
  };
  EXPECT_OK(source->Derived("packed", derive));
  EXPECT_OK(source->Derived("packed", derive));
  EXPECT_EQ(made, 1);
  EXPECT_EQ(device.used_bytes(), 30);
  source.reset();
  EXPECT_EQ(device.used_bytes(), 0);
}

class SmallHostTest : public ::testing::Test {
 protected:
  Buffer::Shared Filled(int64_t bytes, int value) {
    Buffer::Shared buffer = host_.Allocate(bytes).value();
    std::fill_n(buffer->data(), bytes, static_cast<std::byte>(value));
    return buffer;
  }

  HostDevice host_{{.limit_bytes = 16 * kMiB, .cache_bytes = 8 * kMiB}};
};

TEST_F(SmallHostTest, OnlyBlocksThatGoUnusedForAWholePeriodAreFreed) {
  Filled(kMiB, 0);
  Filled(2 * kMiB, 0);
  host_.TrimIdle();
  EXPECT_EQ(host_.usage().cached, 3 * kMiB);
  Filled(kMiB, 0);
  host_.TrimIdle();
  EXPECT_EQ(host_.usage().cached, kMiB);
  host_.TrimIdle();
  EXPECT_EQ(host_.usage().cached, 0);
}

TEST_F(SmallHostTest, AReservationCountsAsUsedAndDisplacesCachedBlocks) {
  Filled(4 * kMiB, 0);
  ASSERT_OK_AND_ASSIGN(Device::Reservation reserved, host_.Reserve(14 * kMiB));
  EXPECT_EQ(host_.usage().cached, 0);
  EXPECT_THAT(host_.Allocate(3 * kMiB), FailsWith(Reason::kOutOfMemory, "2 MiB of the 16 MiB"));
  reserved.ShrinkTo(13 * kMiB);
  EXPECT_OK(host_.Allocate(3 * kMiB));
}

TEST_F(SmallHostTest, LoadingEvictsNothingAndLeavesTheHeadroom) {
  const Buffer::Shared weights = Filled(4 * kMiB, 0);
  ASSERT_OK(weights->Derived("packed", [&] { return Filled(4 * kMiB, 0); }));
  {
    const Device::LoadingScope loading({{&host_, 2 * kMiB}});
    EXPECT_THAT(host_.Allocate(10 * kMiB), FailsWith(Reason::kOutOfMemory, "8 MiB of the"));
    EXPECT_THAT(host_.Reserve(7 * kMiB), FailsWith(Reason::kOutOfMemory, "served models need"));
    EXPECT_OK(host_.Allocate(6 * kMiB));
  }
  EXPECT_OK(host_.Allocate(10 * kMiB));
}

TEST_F(SmallHostTest, ALoadMayTakeALittleOfTheHeadroom) {
  ASSERT_OK_AND_ASSIGN(const Device::Reservation others, host_.Reserve(12 * kMiB));
  const Device::LoadingScope loading({{&host_, 16 * kMiB}});
  ASSERT_OK_AND_ASSIGN(Device::Reservation load, host_.Reserve(kMiB / 2));
  EXPECT_OK(load.GrowTo(kMiB));
  EXPECT_THAT(load.GrowTo(kMiB + 1), FailsWith(Reason::kOutOfMemory, "served models need 16 MiB"));
}

TEST_F(SmallHostTest, LoadsAtOnceLeaveTheHeadroomOnlyOnce) {
  const Device::LoadingScope loading({{&host_, 6 * kMiB}});
  std::jthread([&] {
    const Device::LoadingScope other({{&host_, 6 * kMiB}});
    EXPECT_OK(host_.Reserve(10 * kMiB));
  }).join();
}

TEST(DeviceMarginTest, TheLastOfTheMemoryIsForSmallAllocations) {
  HostDevice host({.limit_bytes = 16 * kMiB, .small_only_bytes = 4 * kMiB});
  EXPECT_THAT(host.Allocate(13 * kMiB), FailsWith(Reason::kOutOfMemory, "small requests"));
  ASSERT_OK_AND_ASSIGN(Device::Reservation large, host.Reserve(12 * kMiB));
  EXPECT_THAT(large.GrowTo(12 * kMiB + 1), FailsWith(Reason::kOutOfMemory, "small requests"));
  EXPECT_OK(host.Allocate(kMiB));
}

TEST_F(SmallHostTest, AStandInKeepsOnlyALosslessFormAndNeverLosesThat) {
  const Buffer::Shared weights = Buffer::StandIn(Filled(4 * kMiB, 7));
  ASSERT_OK(weights->Derived("lossy", [&] { return Filled(kMiB, 0); }));
  EXPECT_EQ(weights->BytesHeldOn(host_), 5 * kMiB);
  const auto negate = [](const std::byte* form, std::byte* contents) {
    std::transform(form, form + 4 * kMiB, contents, std::bit_not());
    return absl::OkStatus();
  };
  ASSERT_OK(weights->Derived("negated", [&] { return Filled(4 * kMiB, ~7); }, negate));
  EXPECT_EQ(host_.used_bytes(), 5 * kMiB);

  EXPECT_THAT(host_.Allocate(13 * kMiB), FailsWith(Reason::kOutOfMemory, ""));
  EXPECT_OK(host_.Allocate(12 * kMiB));
  ASSERT_OK_AND_ASSIGN(const Buffer::Shared contents, Buffer::Contents(weights));
  EXPECT_EQ(contents->data()[4 * kMiB - 1], std::byte{7});
  EXPECT_EQ(weights->BytesHeldOn(host_), 4 * kMiB);
}

}  // namespace
}  // namespace opserve
