#include "server/models/batching/batch_policy.h"

#include <gmock/gmock.h>

#include <set>

namespace opserve::serving {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr Clock::time_point kStart(1h);

Waiting Of(std::string kind, int64_t rows = 1, uint64_t level = 0) {
  return {std::move(kind), rows, level, kStart};
}

std::vector<size_t> Next(const BatchPolicy& policy, const std::vector<Waiting>& queue,
                         Clock::duration elapsed = {}) {
  std::vector<const Waiting*> pointers;
  pointers.reserve(queue.size());
  for (const Waiting& waiting : queue) pointers.push_back(&waiting);
  return NextBatch(policy, pointers, kStart + elapsed);
}

TEST(BatchPolicyTest, WithNoDelayTakesWhatThereIsOfTheFirstKind) {
  EXPECT_THAT(Next({8}, {}), IsEmpty());
  EXPECT_THAT(Next({8}, {Of("a"), Of("b"), Of("a")}), ElementsAre(0, 2));
}

TEST(BatchPolicyTest, CountsRows) {
  EXPECT_THAT(Next({8}, {Of("a", 3), Of("a", 3), Of("a", 3)}), ElementsAre(0, 1));
  EXPECT_THAT(Next({8}, {Of("a", 9), Of("a", 9)}), ElementsAre(0));
}

TEST(BatchPolicyTest, WaitsUntilTheDelayIsOverOrNoMoreFit) {
  const BatchPolicy policy{.max_rows = 5, .max_delay = 10ms};
  EXPECT_THAT(Next(policy, {Of("a", 2)}, 9ms), IsEmpty());
  EXPECT_THAT(Next(policy, {Of("a", 2)}, 10ms), ElementsAre(0));
  EXPECT_THAT(Next(policy, {Of("a", 2), Of("a", 2)}), ElementsAre(0, 1));
}

TEST(BatchPolicyTest, RunsTheLargestPreferredSizeAtOnce) {
  const BatchPolicy policy{8, {2, 4}, 10ms};
  EXPECT_THAT(Next(policy, {Of("a")}), IsEmpty());
  EXPECT_THAT(Next(policy, std::vector(3, Of("a"))), ElementsAre(0, 1));
  EXPECT_THAT(Next(policy, std::vector(5, Of("a"))), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Next(policy, std::vector(5, Of("a")), 10ms), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(Next(policy, {Of("a", 5)}), ElementsAre(0));
}

TEST(BatchPolicyTest, AKindThatWaitsHoldsUpNoOther) {
  const BatchPolicy policy{.max_rows = 2, .max_delay = 10ms};
  EXPECT_THAT(Next(policy, {Of("a"), Of("b"), Of("b")}), ElementsAre(1, 2));
  EXPECT_THAT(Next(policy, {Of("a"), Of(""), Of("")}), ElementsAre(1));
}

TEST(BatchPolicyTest, LowerLevelsGoFirstAndDemotedRequestsLastInTheirs) {
  std::vector queue = {Of("a", 1, 2), Of("a", 1, 1), Of("a", 1, 1)};
  EXPECT_THAT(Next({2}, queue), ElementsAre(1, 2));
  queue[1].demotion = kStart + 5ms;
  EXPECT_THAT(Next({3}, queue, 5ms), ElementsAre(2, 1, 0));
}

TEST(BatchPolicyTest, PadsLittleAndToFewSizes) {
  std::set<int64_t> sizes;
  for (int64_t count = 1; count <= 256; ++count) {
    const int64_t padded = *sizes.insert(PaddedCount(count)).first;
    EXPECT_GE(padded, count);
    EXPECT_LE(padded, count <= 16 ? count : count + count / 8);
  }
  EXPECT_EQ(sizes.size(), 48);
}

}  // namespace
}  // namespace opserve::serving
