#include "kernels/core/device.h"

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using testing::FailsWith;

constexpr int64_t kMiB = 1 << 20;

class DeviceTest : public ::testing::Test {
 protected:
  Buffer::Shared Filled(int64_t bytes, int value) {
    Buffer::Shared buffer = host_.Allocate(bytes).value();
    std::fill_n(buffer->data(), bytes, static_cast<std::byte>(value));
    return buffer;
  }

  HostDevice host_{{.limit_bytes = 16 * kMiB, .cache_bytes = 8 * kMiB}};
};

TEST_F(DeviceTest, OnlyBlocksThatGoUnusedForAWholePeriodAreFreed) {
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

TEST_F(DeviceTest, AReservationCountsAsUsedAndDisplacesCachedBlocks) {
  Filled(4 * kMiB, 0);
  ASSERT_OK_AND_ASSIGN(Device::Reservation reserved, host_.Reserve(14 * kMiB));
  EXPECT_EQ(host_.usage().cached, 0);
  EXPECT_THAT(host_.Allocate(3 * kMiB), FailsWith(Reason::kOutOfMemory, "2 MiB of the 16 MiB"));
  reserved.ShrinkTo(13 * kMiB);
  EXPECT_OK(host_.Allocate(3 * kMiB));
}

TEST_F(DeviceTest, LoadingEvictsNothingAndLeavesTheHeadroom) {
  const Buffer::Shared weights = Filled(4 * kMiB, 0);
  ASSERT_OK(weights->Derived("packed", [&] { return Filled(4 * kMiB, 0); }));
  host_.AddHeadroom(2 * kMiB);
  {
    const Device::LoadingScope loading;
    EXPECT_THAT(host_.Allocate(10 * kMiB), FailsWith(Reason::kOutOfMemory, "8 MiB of the"));
    EXPECT_THAT(host_.Reserve(7 * kMiB), FailsWith(Reason::kOutOfMemory, "served models need"));
    EXPECT_OK(host_.Allocate(6 * kMiB));
  }
  EXPECT_OK(host_.Allocate(10 * kMiB));
}

TEST_F(DeviceTest, AStandInKeepsOnlyALosslessFormAndNeverLosesThat) {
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
