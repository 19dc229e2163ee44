// Types, tensors and the device's budget.

#include "kernels/core/tensor.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::Optional;

std::vector<double> Rounded(DType dtype, const std::vector<double>& values) {
  return Tensor::FromValues({dtype, {std::ssize(values)}}, values)->ToValues();
}

TEST(ShapeTest, BroadcastsAsNumPyDoesAndKeepsWhatIsKnown) {
  EXPECT_THAT(BroadcastShapes({3, 1}, {2, 1, 4}), Optional(ElementsAre(2, 3, 4)));
  EXPECT_THAT(BroadcastShapes({1}, {0}), Optional(ElementsAre(0)));
  EXPECT_THAT(BroadcastShapes({-1, -1, 5, 1}, {1, 7, -1, -1}), Optional(ElementsAre(-1, 7, 5, -1)));
  EXPECT_EQ(BroadcastShapes({2, 3}, {2}), std::nullopt);
}

TEST(ShapeTest, RefusesTypesThatCannotExist) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  EXPECT_THAT(ParseType("float", {1}), FailsWith(Reason::kDtypeMismatch, "\"float\""));
  EXPECT_THAT(ParseType("int8", {2, -1}), FailsWith(Reason::kShapeMismatch, "negative"));
  EXPECT_THAT(ParseType("int8", Dims(17, 1)), FailsWith(Reason::kShapeMismatch, "rank"));
  EXPECT_THAT(ParseType("int8", {kHuge, kHuge}), FailsWith(Reason::kSizeOverflow, "overflows"));
  EXPECT_THAT(ParseType("int8", {0, kHuge, kHuge}), FailsWith(Reason::kSizeOverflow, "overflows"));
  EXPECT_OK(ParseType("int8", {2, -1}, Sizes::kMayBeDynamic));
}

TEST(TensorTest, RoundsOnceToNearestEven) {
  // The second value is a tie only if it is rounded to float32 first.
  EXPECT_THAT(Rounded(DType::kFloat16, {2049, 2049 + 0x1p-20, 65520, 0x1p-24}),
              ElementsAre(2048, 2050, INFINITY, 0x1p-24));
  EXPECT_THAT(Rounded(DType::kBFloat16, {257, 257 + 0x1p-20, 259}), ElementsAre(256, 258, 260));
}

TEST(TensorTest, RefusesValuesThatAnIntegerCannotHold) {
  for (const double value : std::vector<double>{128, -129, 0.5, NAN}) {
    EXPECT_THAT(Tensor::FromValues({DType::kInt8, {}}, {&value, 1}),
                FailsWith(Reason::kDtypeMismatch, "cannot hold"));
  }
  EXPECT_THAT(Rounded(DType::kInt8, {127, -128}), ElementsAre(127, -128));
}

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
    return nullptr;
  }
  void FreeBlock(std::byte*) override { --blocks; }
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

}  // namespace
}  // namespace opserve
