#include "server/native/sessions/account.h"

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using testing::FailsWith;

constexpr int64_t kKiB = 1024;

class AccountTest : public ::testing::Test {
 protected:
  absl::StatusOr<Hold> Take(const std::string& client, int64_t kibibytes) {
    return quotas_->AccountOf(client).HoldMemory(kibibytes * kKiB, host_);
  }

  HostDevice host_{{.limit_bytes = 64 * kKiB}};
  std::shared_ptr<SharedQuotas> quotas_ = std::make_shared<SharedQuotas>(
      SharedCapacity{.client_share_percent = 75, .metadata_bytes = 1000}, /*max_sessions=*/4);
};

TEST_F(AccountTest, AClientGetsAFractionOfWhatTheOthersLeave) {
  ASSERT_OK_AND_ASSIGN(Hold first, Take("a", 40));
  EXPECT_THAT(Take("a", 9), FailsWith(Reason::kQuotaExceeded, "8 KiB of this client's quota"));
  ASSERT_OK_AND_ASSIGN(const Hold second, Take("a", 8));
  EXPECT_THAT(Take("b", 13), FailsWith(Reason::kQuotaExceeded, "--client-share"));
  EXPECT_OK(Take("b", 12));
  first.reset();
  EXPECT_OK(Take("b", 42));
}

TEST_F(AccountTest, ServedModelsComeFirst) {
  host_.SetAside(32 * kKiB);
  EXPECT_THAT(Take("a", 25), FailsWith(Reason::kQuotaExceeded, "24 KiB"));
  EXPECT_OK(Take("a", 24));
}

TEST_F(AccountTest, EachDeviceAndTheMetadataAreCountedApart) {
  ASSERT_OK_AND_ASSIGN(const Hold all, Take("a", 48));
  const Account account = quotas_->AccountOf("a");
  const HostDevice other({.limit_bytes = 64 * kKiB});
  EXPECT_OK(account.HoldMemory(48 * kKiB, other));
  EXPECT_OK(account.HoldMetadata(750));
  EXPECT_THAT(account.HoldMetadata(751), FailsWith(Reason::kQuotaExceeded, "--metadata-limit"));
}

TEST_F(AccountTest, NoClientTakesTheLastSession) {
  std::vector<Account> accounts(3);
  for (Account& account : accounts) account = quotas_->Open("a").value();
  EXPECT_THAT(quotas_->Open("a"), FailsWith(Reason::kLimitExceeded, "its share"));
  ASSERT_OK_AND_ASSIGN(const Account other, quotas_->Open("b"));
  EXPECT_THAT(quotas_->Open("c"), FailsWith(Reason::kLimitExceeded, "limit of 4 sessions"));
  accounts.pop_back();
  EXPECT_OK(quotas_->Open("c"));
}

TEST(AccountQuotaTest, HoweverFewTheSessionsOneClientLeavesSome) {
  const std::pair<size_t, size_t> limits_and_quotas[] = {{1, 1},  {2, 1},  {5, 4},
                                                         {10, 9}, {11, 9}, {20, 18}};
  for (const auto& [limit, quota] : limits_and_quotas) {
    const auto quotas =
        std::make_shared<SharedQuotas>(SharedCapacity{.client_share_percent = 90}, limit);
    std::vector<Account> accounts;
    for (auto next = quotas->Open("a"); next.ok(); next = quotas->Open("a")) {
      accounts.push_back(*std::move(next));
    }
    EXPECT_EQ(accounts.size(), quota) << "of " << limit;
    EXPECT_EQ(quotas->Open("b").ok(), limit > 1) << "of " << limit;
  }
}

}  // namespace
}  // namespace opserve
