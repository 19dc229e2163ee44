#include "server/quota/quota.h"

#include <vector>

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using testing::FailsWith;
using Reservations = std::vector<std::unique_ptr<Quota::Reservation>>;

Reservations TakeAll(Quota& quota, const std::string& owner) {
  Reservations held;
  for (auto next = quota.Reserve(owner); next.ok(); next = quota.Reserve(owner)) {
    held.push_back(*std::move(next));
  }
  return held;
}

TEST(QuotaTest, EachGreedyOwnerLeavesAQuarterOfWhatItFound) {
  Quota calls(64, "calls", "--max-calls");
  const Reservations first = TakeAll(calls, "a"), second = TakeAll(calls, "b");
  EXPECT_EQ(first.size(), 48);
  EXPECT_EQ(second.size(), 12);
  EXPECT_THAT(calls.Reserve("a"), FailsWith(Reason::kQueueFull, "kept for others"));
  EXPECT_EQ(TakeAll(calls, "c").size(), 3);
}

TEST(QuotaTest, WithoutOwnersAllOfItIsUsedAndComesBack) {
  Quota calls(64, "calls", "--max-calls");
  Reservations all = TakeAll(calls, "");
  EXPECT_EQ(all.size(), 64);
  EXPECT_THAT(calls.Reserve(""), FailsWith(Reason::kQueueFull, "--max-calls"));
  all.clear();
  EXPECT_EQ(TakeAll(calls, "").size(), 64);
}

TEST(QuotaTest, ALoneReservationOverdrawsTheHostAndSmallOnesAreExempt) {
  HostDevice host({.limit_bytes = 1000});
  Quota bytes(100, "bytes", "--max-bytes", /*exempt=*/10, &host);
  Quota::Reservation large(bytes, "a");
  ASSERT_OK(large.GrowTo(90));
  ASSERT_OK(large.GrowTo(500));
  EXPECT_EQ(bytes.used(), 75);
  EXPECT_EQ(host.used_bytes(), 425);
  EXPECT_THAT(large.GrowTo(1076), FailsWith(Reason::kQueueFull, "--memory-limit"));
  EXPECT_EQ(large.amount(), 500);

  ASSERT_OK(bytes.Reserve("a", 10).status());
  EXPECT_THAT(bytes.Reserve("a", 11), FailsWith(Reason::kQueueFull, "kept for others"));
  ASSERT_OK(bytes.Reserve("b", 25).status());
  EXPECT_THAT(bytes.Reserve("b", 76), FailsWith(Reason::kQueueFull, "limit of 100 bytes"));

  large.ShrinkTo(80);
  EXPECT_EQ(host.used_bytes(), 5);
  large.ShrinkTo(20);
  EXPECT_EQ(host.used_bytes(), 0);
  EXPECT_EQ(bytes.used(), 20);
}

TEST(QuotaTest, OnlyAClientThatHoldsLittleElseBorrows) {
  HostDevice host;
  Quota bytes(100, "bytes", "--max-bytes", /*exempt=*/0, &host);
  Quota::Reservation first(bytes, "all", "a"), second(bytes, "all", "a");
  ASSERT_OK(first.GrowTo(70));
  ASSERT_OK(second.GrowTo(5));
  EXPECT_THAT(second.GrowTo(10), FailsWith(Reason::kQueueFull, "kept for others"));
  ASSERT_OK(second.GrowTo(10, /*credit=*/5));

  Quota::Reservation large(bytes, "all", "b"), late(bytes, "all", "c");
  ASSERT_OK(large.GrowTo(70));
  EXPECT_EQ(bytes.used(), 75);
  EXPECT_EQ(host.used_bytes(), 75);
  EXPECT_THAT(late.GrowTo(20), FailsWith(Reason::kQueueFull, ""));
  large.Release();
  EXPECT_OK(late.GrowTo(20));
}

TEST(QuotaTest, AnOwnersWaitersAreServedInOrder) {
  HostDevice host;
  Quota bytes(100, "bytes", "--max-bytes", /*exempt=*/0, &host);
  Quota::Reservation running(bytes, "a"), first(bytes, "a"), second(bytes, "a");
  ASSERT_OK(running.GrowTo(60));
  std::optional<Quota::Waiter> first_waits(std::in_place, first, 50);
  const Quota::Waiter second_waits(second, 40);

  running.Release();
  EXPECT_THAT(second.GrowTo(40), FailsWith(Reason::kQueueFull, ""));
  EXPECT_OK(bytes.Reserve("b", 60));
  ASSERT_OK(first.GrowTo(50));
  first_waits.reset();
  first.Release();
  EXPECT_OK(second.GrowTo(40));
}

TEST(QuotaTest, LaterReservationsPassAWaiterOnlyWhileItStillFitsBesideThem) {
  Quota bytes(100, "bytes", "--max-bytes");
  Quota::Reservation running(bytes, "a"), large(bytes, "a"), small(bytes, "a"), copy(bytes, "a");
  ASSERT_OK(running.GrowTo(30));
  const Quota::Waiter waits(large, 60);

  ASSERT_OK(small.GrowTo(10));
  EXPECT_OK(bytes.Reserve("a", 5));
  EXPECT_THAT(bytes.Reserve("a", 6), FailsWith(Reason::kQueueFull, ""));
  EXPECT_OK(running.GrowTo(40));
  EXPECT_OK(copy.GrowAheadOfWaiters(20));

  running.Release();
  copy.Release();
  EXPECT_OK(large.GrowTo(60));
}

TEST(QuotaTest, AnOwnerThatIsForcedOverItsQuotaGetsNoMore) {
  Quota bytes(100, "bytes", "--max-bytes");
  Quota::Reservation held(bytes, "a");
  held.Force(90);
  EXPECT_THAT(bytes.Reserve("a"), FailsWith(Reason::kQueueFull, "kept for others"));
  EXPECT_OK(bytes.Reserve("b", 7));
}

}  // namespace
}  // namespace opserve
