#include "kernels/runtime/lane_pool.h"

#include <future>
#include <thread>

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;
using testing::FailsWith;

class LanePoolTest : public ::testing::Test {
 protected:
  // Returns once the request has joined the queue, or has made another leave it.
  std::future<absl::Status> Ask(LanePool& pool, const std::string& client) {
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
  std::string served_;  // The one lane guards it.
};

TEST_F(LanePoolTest, ClientsTakeTurns) {
  LanePool pool(1, 16, 1h, counters_);
  LanePool::Loan running = pool.Borrow({}).value();
  std::vector<std::future<absl::Status>> replies;
  for (const char client : std::string("aaaabbc")) replies.push_back(Ask(pool, {client}));
  running.reset();
  for (auto& reply : replies) EXPECT_OK(reply.get());
  EXPECT_EQ(served_, "abcabaa");
}

TEST_F(LanePoolTest, AFullQueueRefusesTheClientThatFilledIt) {
  LanePool pool(1, 3, 1h, counters_);
  LanePool::Loan running = pool.Borrow({}).value();
  std::vector<std::future<absl::Status>> replies;
  for (const char client : std::string("aaaabcd")) replies.push_back(Ask(pool, {client}));
  running.reset();
  for (const int refused : {1, 2, 3, 6}) {
    EXPECT_THAT(replies[refused].get(), FailsWith(Reason::kQueueFull, "--max-queue"));
  }
  for (const int admitted : {0, 4, 5}) EXPECT_OK(replies[admitted].get());
  EXPECT_EQ(served_, "abc");
}

TEST_F(LanePoolTest, TheServersTimeoutAndTheCallersDeadlineDiffer) {
  LanePool hasty(1, 1, 1ms, counters_), patient(1, 1, 1h, counters_);
  const LanePool::Loan first = hasty.Borrow({}).value(), second = patient.Borrow({}).value();
  EXPECT_THAT(hasty.Borrow({}), FailsWith(Reason::kQueueTimeout, "--queue-timeout"));
  EXPECT_THAT(patient.Borrow({.deadline = Interruption::Clock::now() + 1ms}),
              FailsWith(Reason::kDeadlineExceeded, "while queued"));
  EXPECT_EQ(hasty.queue_length() + patient.queue_length(), 0);
}

TEST(TurnsTest, AClientThatKeepsComingBackStarvesNoOther) {
  const std::array<Turn, 2> queue = {Turn{"a", 4}, Turn{"a", 5}};
  EXPECT_EQ(NextTurn(queue, "a", 3).round, 6);
  EXPECT_EQ(NextTurn(queue, "b", 3).round, 4);  // Behind the first of "a", which came earlier.
}

}  // namespace
}  // namespace opserve
