#include "server/native/sessions/session_table.h"

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;
using testing::FailsWith;

class SessionTableTest : public ::testing::Test {
 protected:
  absl::StatusOr<uint64_t> Add(Session& session, int64_t bytes) {
    ASSIGN_OR_RETURN(Session::Charge charge, session.Reserve(bytes));
    return session.AddTensor(Tensor::Allocate({DType::kUint8, {bytes}}, host_).value(),
                             std::move(charge));
  }

  // Sweeps as the server does, from the last sweep to `end`. Returns how many sessions expired.
  int SweepUntil(std::chrono::milliseconds end) {
    int count = 0;
    while (swept_ < end) count += table_.Expire(start_ + (swept_ += 250ms));
    return count;
  }

  std::chrono::milliseconds swept_{};
  HostDevice host_;
  SessionTable table_{{.lease = 10s, .quota_bytes = 100, .max_sessions = 2}, /*first_own_id=*/1000};
  const SessionTable::Time start_{};
  const std::string id_ = table_.Create("me", start_).value();
};

TEST_F(SessionTableTest, ALeaseRunsFromTheLastCallAndFreesAllThatItHeld) {
  EXPECT_EQ(SweepUntil(9s), 0);
  ASSERT_OK(Add(**table_.Find(id_, "me", start_ + 9s), 60));
  EXPECT_EQ(SweepUntil(18s), 0);
  EXPECT_EQ(SweepUntil(19s), 1);
  EXPECT_EQ(host_.used_bytes(), 0);
  EXPECT_THAT(table_.Find(id_, "me", start_ + 19s), FailsWith(Reason::kSessionExpired, "lease"));
}

TEST_F(SessionTableTest, ALongCallKeepsItsSession) {
  std::shared_ptr<Session> in_call = table_.Find(id_, "me", start_).value();
  EXPECT_EQ(SweepUntil(60s), 0);
  in_call.reset();
  EXPECT_EQ(SweepUntil(69s), 0);
  EXPECT_EQ(SweepUntil(70s), 1);
}

TEST_F(SessionTableTest, ALeaseGoesOnAfterAPauseFromWhereItWas) {
  EXPECT_EQ(SweepUntil(4s), 0);
  swept_ = 100s;
  EXPECT_EQ(SweepUntil(105s), 0);
  EXPECT_EQ(SweepUntil(106s), 1);
}

TEST_F(SessionTableTest, ALeaseEndsEvenIfEverySweepIsLate) {
  int count = 0;
  for (auto time = 1s; time <= 20s; ++time) count += table_.Expire(start_ + time);
  EXPECT_EQ(count, 1);
}

TEST_F(SessionTableTest, DeletingReturnsQuotaButNotTheId) {
  const std::shared_ptr<Session> session = table_.Find(id_, "me", start_).value();
  ASSERT_OK_AND_ASSIGN(const uint64_t first, Add(*session, 60));
  EXPECT_THAT(Add(*session, 60), FailsWith(Reason::kQuotaExceeded, "40 B of the session's 100 B"));
  session->DeleteTensors(std::array{first});
  ASSERT_OK_AND_ASSIGN(const uint64_t second, Add(*session, 100));
  EXPECT_NE(second, first);
  EXPECT_THAT(session->FindTensor(first), FailsWith(Reason::kTensorNotFound, "1000"));
}

TEST_F(SessionTableTest, SessionsAreSeparateAndLimited) {
  ASSERT_OK_AND_ASSIGN(const uint64_t tensor, Add(**table_.Find(id_, "me", start_), 1));
  ASSERT_OK_AND_ASSIGN(const std::string other, table_.Create("me", start_));
  EXPECT_THAT((*table_.Find(other, "me", start_))->FindTensor(tensor),
              FailsWith(Reason::kTensorNotFound, ""));
  EXPECT_THAT(table_.Create("me", start_), FailsWith(Reason::kLimitExceeded, "2 sessions"));
}

TEST_F(SessionTableTest, AnotherOwnerCanNeitherRenewNorDelete) {
  EXPECT_THAT(table_.Find(id_, "you", start_ + 9s), FailsWith(Reason::kSessionExpired, "lease"));
  EXPECT_THAT(table_.Delete(id_, "you"), FailsWith(Reason::kSessionExpired, "lease"));
  EXPECT_EQ(SweepUntil(10s), 1);
}

}  // namespace
}  // namespace opserve
