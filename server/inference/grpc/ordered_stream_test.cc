#include "server/inference/grpc/ordered_stream.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <numeric>

namespace opserve {
namespace {

using Stream = OrderedStream<int, int>;

constexpr int kRequests = 240;

// Each request takes 10 bytes, and is handled only together with `group - 1` others.
void ExpectGroupsOf(int group, Stream::Window window) {
  std::barrier batch(group);
  std::vector<int> replies;
  std::atomic<int> read = 0, written = 0;
  Stream::Serve({.read =
                     [&](int& request) {
                       EXPECT_LT(read - written, group);
                       request = read;
                       return request < kRequests && ++read;
                     },
                 .handle =
                     [&](int request) {
                       batch.arrive_and_wait();
                       return request;
                     },
                 .write =
                     [&](int reply) {
                       replies.push_back(reply);
                       ++written;
                     },
                 .bytes_of = [](int) -> size_t { return 10; }},
                window);
  std::vector<int> expected(kRequests);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(replies, expected);
}

TEST(OrderedStreamTest, RunsAWindowOfRequestsTogetherAndRepliesInOrder) {
  ExpectGroupsOf(1, {.requests = 1, .bytes = 1000});
  ExpectGroupsOf(8, {.requests = 8, .bytes = 1000});
}

TEST(OrderedStreamTest, ALaneRunsInOrderAndWaitsForNoOther) {
  std::promise<void> odd_ones_done;
  std::vector<int> replies;
  int read = 0;
  Stream::Serve({.read = [&](int& request) { return (request = read++) < 6; },
                 .handle =
                     [&](int request) {
                       if (request == 0) odd_ones_done.get_future().wait();
                       return request;
                     },
                 .write =
                     [&](int reply) {
                       replies.push_back(reply);
                       if (reply == 5) odd_ones_done.set_value();
                     },
                 .bytes_of = [](int) -> size_t { return 10; },
                 .lane_of = [](int request) { return std::to_string(request % 2); }},
                {.requests = 8, .bytes = 1000});
  EXPECT_EQ(replies, (std::vector{1, 3, 5, 0, 2, 4}));
}

TEST(OrderedStreamTest, LargeRequestsNarrowTheWindow) {
  ExpectGroupsOf(1, {.requests = 8, .bytes = 1});
  ExpectGroupsOf(3, {.requests = 8, .bytes = 25});
}

}  // namespace
}  // namespace opserve
