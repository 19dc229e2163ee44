#include "server/native/outbox.h"

#include <gmock/gmock.h>

#include <future>
#include <numeric>

namespace opserve::rpc {
namespace {

v1::RunOpsResponse::Outcome Numbered(int number) {
  v1::RunOpsResponse::Outcome outcome;
  outcome.mutable_error()->set_code(number);
  return outcome;
}

TEST(OutboxTest, APostedOutcomeLeavesWithoutAnother) {
  std::promise<int> written;
  Outbox outbox([&](const v1::RunOpsResponse& response) {
    written.set_value(response.outcomes(0).error().code());
    return true;
  });
  EXPECT_TRUE(outbox.Post(Numbered(7)));
  EXPECT_EQ(written.get_future().get(), 7);
}

TEST(OutboxTest, KeepsTheOrder) {
  std::vector<int> written, wanted(1000);
  std::iota(wanted.begin(), wanted.end(), 1);
  Outbox outbox([&](const v1::RunOpsResponse& response) {
    for (const auto& outcome : response.outcomes()) written.push_back(outcome.error().code());
    return true;
  });
  for (const int n : wanted) n % 100 == 0 ? outbox.Send(Numbered(n)) : outbox.Post(Numbered(n));
  EXPECT_EQ(written, wanted);
}

TEST(OutboxTest, WritesNothingToAClosedStream) {
  int writes = 0;
  Outbox outbox([&](const v1::RunOpsResponse&) { return ++writes > 1; });
  EXPECT_FALSE(outbox.Send(Numbered(1)));
  EXPECT_FALSE(outbox.Post(Numbered(2)));
  EXPECT_FALSE(outbox.Send(Numbered(3)));
  EXPECT_EQ(writes, 1);
}

}  // namespace
}  // namespace opserve::rpc
