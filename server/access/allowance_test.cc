#include "server/access/allowance.h"

#include <vector>

#include "tests/support/status_testing.h"

namespace opserve::access {
namespace {

using testing::FailsWith;
using Shares = std::vector<std::unique_ptr<Allowance::Share>>;

Shares TakeAll(Allowance& allowance, const std::string& owner) {
  Shares shares;
  for (auto share = allowance.Take(owner); share.ok(); share = allowance.Take(owner)) {
    shares.push_back(*std::move(share));
  }
  return shares;
}

TEST(AllowanceTest, EachGreedyOwnerLeavesAQuarterOfWhatItFound) {
  Allowance calls(64, "calls", "--max-calls");
  const Shares first = TakeAll(calls, "a"), second = TakeAll(calls, "b");
  EXPECT_EQ(first.size(), 48);
  EXPECT_EQ(second.size(), 12);
  EXPECT_THAT(calls.Take("a"), FailsWith(Reason::kQueueFull, "kept for others"));
  EXPECT_EQ(TakeAll(calls, "c").size(), 3);
}

TEST(AllowanceTest, WithoutOwnersAllOfItIsUsedAndComesBack) {
  Allowance calls(64, "calls", "--max-calls");
  Shares all = TakeAll(calls, "");
  EXPECT_EQ(all.size(), 64);
  EXPECT_THAT(calls.Take(""), FailsWith(Reason::kQueueFull, "--max-calls"));
  all.clear();
  EXPECT_EQ(TakeAll(calls, "").size(), 64);
}

TEST(AllowanceTest, ALoneShareMayPassTheLimitAndTriflesAreFree) {
  Allowance bytes(100, "bytes", "--max-bytes", /*trifle=*/10);
  Allowance::Share large(bytes, "a");
  ASSERT_OK(large.GrowTo(90));
  ASSERT_OK(large.GrowTo(500));
  ASSERT_OK(bytes.Take("a", 10).status());
  EXPECT_THAT(bytes.Take("a", 11), FailsWith(Reason::kQueueFull, "kept for others"));
  ASSERT_OK(bytes.Take("b", 25).status());
  EXPECT_THAT(bytes.Take("b", 26), FailsWith(Reason::kQueueFull, "limit of 100 bytes"));
}

}  // namespace
}  // namespace opserve::access
