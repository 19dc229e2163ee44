#include "kernels/cpu/thread_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

namespace opserve::cpu {
namespace {

using ::testing::Each;

constexpr double kCostly = 1e6;

// The counters are plain integers, so that TSan sees a worker index that two calls share.
void ExpectEachItemOnce(ThreadPool& pool, int64_t count, double cost) {
  std::vector<int> visits(count);
  std::vector<int64_t> items_by_worker(pool.thread_count());
  pool.ParallelFor(count, cost, [&](int64_t begin, int64_t end, int worker) {
    items_by_worker.at(worker) += end - begin;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  EXPECT_THAT(visits, Each(1));
  EXPECT_EQ(std::reduce(items_by_worker.begin(), items_by_worker.end()), count);
}

TEST(ThreadPoolTest, VisitsEachItemOnce) {
  for (const int threads : {1, 2, 9}) {
    ThreadPool pool(threads);
    for (const int64_t count : {0, 1, 2, 7, 1000}) {
      for (const double cost : {0.0, 50.0, kCostly}) ExpectEachItemOnce(pool, count, cost);
    }
  }
}

TEST(ThreadPoolTest, WakesSleepingWorkers) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::latch all_started(3);
  std::atomic<int> worker_sum = 0;
  pool.ParallelFor(3, kCostly, [&](int64_t, int64_t, int worker) {
    all_started.arrive_and_wait();
    worker_sum += worker;
  });
  EXPECT_EQ(worker_sum, 0 + 1 + 2);
}

TEST(ThreadPoolTest, ServesConcurrentCallers) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int count = 1; count < 200; ++count) ExpectEachItemOnce(pool, count, kCostly);
    });
  }
}

TEST(ThreadPoolTest, LoopInsideALoopStaysOnItsThread) {
  ThreadPool pool(3);
  pool.ParallelFor(6, kCostly, [&](int64_t, int64_t, int) {
    const std::thread::id outer = std::this_thread::get_id();
    pool.ParallelFor(100, kCostly, [&](int64_t begin, int64_t end, int) {
      EXPECT_EQ(end - begin, 100);
      EXPECT_EQ(std::this_thread::get_id(), outer);
    });
    EXPECT_TRUE(ThreadPool::InLoop());
  });
  EXPECT_FALSE(ThreadPool::InLoop());
}

}  // namespace
}  // namespace opserve::cpu
