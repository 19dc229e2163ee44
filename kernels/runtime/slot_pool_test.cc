#include "kernels/runtime/slot_pool.h"

#include <future>
#include <thread>

#include "kernels/runtime/run_clock.h"
#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;
using testing::FailsWith;

class SlotPoolTest : public ::testing::Test {
 protected:
  // Returns once the request has joined the queue, or has made another leave it.
  std::future<absl::Status> Ask(SlotPool& pool, const std::string& client) {
    auto is_waiting = std::make_shared<std::atomic<bool>>(false);
    const auto note_waiting = [is_waiting] { return is_waiting->store(true), false; };
    auto reply = std::async(std::launch::async, [=, this, &pool] {
      const auto loan = pool.Borrow({.is_cancelled = note_waiting, .client = client});
      if (loan.ok()) served_ += client;
      return loan.status();
    });
    while (!*is_waiting && reply.wait_for(1ms) != std::future_status::ready) {
    }
    return reply;
  }

  Counters counters_;
  std::string served_;  // The one slot guards it.
};

TEST_F(SlotPoolTest, ClientsTakeTurns) {
  SlotPool pool(1, 16, 1h, counters_);
  SlotPool::Loan running = pool.Borrow({}).value();
  std::vector<std::future<absl::Status>> replies;
  for (const char client : std::string("aaaabbc")) replies.push_back(Ask(pool, {client}));
  running.reset();
  for (auto& reply : replies) EXPECT_OK(reply.get());
  EXPECT_EQ(served_, "abcabaa");
}

TEST_F(SlotPoolTest, AFullQueueRefusesTheClientThatFilledIt) {
  SlotPool pool(1, 3, 1h, counters_);
  SlotPool::Loan running = pool.Borrow({}).value();
  std::vector<std::future<absl::Status>> replies;
  for (const char client : std::string("aaaabcd")) replies.push_back(Ask(pool, {client}));
  running.reset();
  for (const int refused : {1, 2, 3, 6}) {
    EXPECT_THAT(replies[refused].get(), FailsWith(Reason::kQueueFull, "--max-queue"));
  }
  for (const int admitted : {0, 4, 5}) EXPECT_OK(replies[admitted].get());
  EXPECT_EQ(served_, "abc");
}

TEST_F(SlotPoolTest, TheServersTimeoutAndTheCallersDeadlineDiffer) {
  SlotPool hasty(1, 1, 1ms, counters_), patient(1, 1, 1h, counters_);
  const SlotPool::Loan first = hasty.Borrow({}).value(), second = patient.Borrow({}).value();
  EXPECT_THAT(hasty.Borrow({}), FailsWith(Reason::kQueueTimeout, "--queue-timeout"));
  EXPECT_THAT(patient.Borrow({.deadline = RequestContext::Clock::now() + 1ms}),
              FailsWith(Reason::kDeadlineExceeded, "while queued"));
  EXPECT_EQ(hasty.queue_length() + patient.queue_length(), 0);
}

class PreemptionTest : public ::testing::Test {
 protected:
  absl::StatusOr<SlotPool::Loan> Borrow(const std::string& client, const RunCost& cost,
                                        RequestContext::Clock::duration patience = 1min) {
    return pool_.Borrow({.deadline = RequestContext::Clock::now() + patience, .client = client},
                        [cost] { return cost; });
  }

  // Long enough for any slice to end.
  static constexpr auto kAWhile = 2 * SlotPool::kSlice;

  Counters counters_;
  SlotPool pool_{1, /*max_queue=*/2, 1h, counters_};
};

TEST_F(PreemptionTest, ASuspendedRunWaitsOutsideTheQueueAndOffItsClock) {
  const SlotPool::Loan running = Borrow("a", {1h}).value();
  SlotPool::Loan brief = Borrow("b", {1ms}).value();
  EXPECT_EQ(pool_.queue_length(), 0);

  std::vector<RunClock::TimePoint> readings;
  const auto end_the_brief_one_soon = [&] {
    if (brief != nullptr) readings.push_back(RunClock::Now());
    if (readings.size() == 2) brief.reset();
    return false;
  };
  EXPECT_OK(running->Yield({.is_cancelled = end_the_brief_one_soon}));
  ASSERT_EQ(readings.size(), 2);
  EXPECT_EQ(readings[0], readings[1]);
}

TEST_F(PreemptionTest, ASuspendedRunCanBeCancelled) {
  const SlotPool::Loan running = Borrow("a", {1h}).value(), brief = Borrow("b", {1ms}).value();
  EXPECT_THAT(running->Yield({.is_cancelled = [] { return true; }}),
              FailsWith(Reason::kCancelled, ""));
}

TEST_F(PreemptionTest, ASuspendedRunGetsAnotherSlice) {
  const SlotPool::Loan first = Borrow("a", {1h}).value(), second = Borrow("b", {1h}).value();
  const RequestContext patient{.deadline = RequestContext::Clock::now() + 1min};
  EXPECT_OK(first->Yield(patient));
  EXPECT_OK(second->Yield(patient));
}

TEST_F(PreemptionTest, AClientDoesNotSuspendItsOwnRun) {
  const SlotPool::Loan running = Borrow("a", {1h}).value();
  EXPECT_THAT(Borrow("a", {1ms}, kAWhile), FailsWith(Reason::kDeadlineExceeded, "while queued"));
}

TEST_F(PreemptionTest, FewLongRunsAreSuspendedAndABriefOneStillPasses) {
  std::vector<SlotPool::Loan> loans;
  for (int i = 0; i <= SlotPool::kMaxSuspendedPeers; ++i) {
    loans.push_back(Borrow(std::to_string(i), {1h}).value());
  }
  EXPECT_THAT(Borrow("long", {1h}, kAWhile), FailsWith(Reason::kDeadlineExceeded, "while queued"));
  EXPECT_OK(Borrow("brief", {1ms}));
}

TEST_F(PreemptionTest, LongRunsStopPassingALargeOneWhoseTurnHasCome) {
  const HostDevice device({.limit_bytes = 1000});
  SlotPool::Loan first = Borrow("a", {1h}).value();
  auto large = std::async(std::launch::async, [&] { return Borrow("b", {1h, {{&device, 600}}}); });
  while (pool_.queue_length() == 0) std::this_thread::sleep_for(1ms);
  SlotPool::Loan passing = Borrow("c", {1h, {{&device, 100}}}).value();
  first.reset();
  EXPECT_THAT(Borrow("d", {1h}, kAWhile), FailsWith(Reason::kDeadlineExceeded, "while queued"));
  EXPECT_OK(Borrow("d", {1ms}));
  EXPECT_EQ(pool_.queue_length(), 1);
  passing.reset();
  EXPECT_FALSE(large.get().value()->is_extra());
}

TEST(TurnsTest, AClientThatKeepsComingBackStarvesNoOther) {
  const std::array<Turn, 2> queue = {Turn{"a", 4}, Turn{"a", 5}};
  EXPECT_EQ(NextTurn(queue, "a", 3).round, 6);
  EXPECT_EQ(NextTurn(queue, "b", 3).round, 4);  // Behind the first of "a", which came earlier.
}

}  // namespace
}  // namespace opserve
