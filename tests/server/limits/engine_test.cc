// What only a caller inside the process can time exactly: compiles that give up, and caches that
// give way.

#include <future>
#include <latch>

#include "kernels/cpu/backend.h"
#include "kernels/engine/plan_cache.h"
#include "kernels/reference/backend.h"
#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

constexpr int64_t kMiB = 1 << 20;

class EngineLimitsTest : public ::testing::Test {
 protected:
  EngineConfig Config() {
    EngineConfig config;
    config.backends.push_back(cpu::CreateBackend(host_, 1));
    config.backends.push_back(reference::CreateBackend(host_));
    return config;
  }

  static TestNetwork Products(int count) {
    TestNetwork net;
    // Each has sizes of its own, or they would share a kernel.
    for (std::string y = net.Input(Float32({2, count + 1})); count > 0; --count) {
      y = net.Op("MatMul", {y, net.Input(Float32({count + 1, count}))});
    }
    return net;
  }

  HostDevice host_{{.limit_bytes = 8 * kMiB}};
  Engine engine_{Config()};
};

TEST_F(EngineLimitsTest, ACancelledCompileStopsAtTheNextNode) {
  const TestNetwork net = Products(200);
  const RequestContext after_ten{
      .is_cancelled = [&] { return engine_.counters().kernels_prepared >= 10; }};
  EXPECT_THAT(engine_.Run(**net.Create(), net.inputs, {}, {after_ten}),
              FailsWith(Reason::kCancelled, ""));
  EXPECT_EQ(engine_.counters().kernels_prepared, 10);
  EXPECT_EQ(engine_.plans().usage().plans, 0);
}

TEST_F(EngineLimitsTest, ACallerMayStopWaitingForAnothersCompile) {
  const TestNetwork net = Products(1);
  const auto network = net.Create().value();
  std::latch has_begun(1), may_go_on(1);
  const auto pause_once = [&] {
    if (!has_begun.try_wait()) has_begun.count_down();
    may_go_on.wait();
    return false;
  };
  auto first = std::async(std::launch::async, [&] {
    return engine_.Run(*network, net.inputs, {}, {{.is_cancelled = pause_once}}).status();
  });
  has_begun.wait();
  EXPECT_THAT(engine_.Run(*network, net.inputs, {}, {{.deadline = RequestContext::Clock::now()}}),
              FailsWith(Reason::kDeadlineExceeded, ""));
  may_go_on.count_down();
  EXPECT_OK(first.get());
}

TEST_F(EngineLimitsTest, FoldedConstantsGiveWayToATensor) {
  TestNetwork net;
  const TensorType type = Float32({kMiB});
  net.Op("Add", {net.Input(Float32({1})), net.Op("Square", {net.Parameter(type)})});
  const auto network = net.Create().value();
  const auto plan = [&] { return engine_.GetPlan(*network, std::array{Float32({1})}, {}).value(); };
  plan();
  ASSERT_EQ(host_.used_bytes(), 4 * kMiB);
  EXPECT_THAT(host_.Allocate(9 * kMiB), FailsWith(Reason::kOutOfMemory, "--memory-limit"));
  EXPECT_TRUE(plan().was_cached);  // Dropping it would not have helped.
  EXPECT_OK(host_.Allocate(6 * kMiB));
  EXPECT_FALSE(plan().was_cached);
}

TEST_F(EngineLimitsTest, PackedFormsGiveWayUnlessARunUsesThem) {
  const std::shared_ptr<Buffer> weights = host_.Allocate(kMiB).value();
  int packings = 0;
  const auto pack = [&]() -> absl::StatusOr<std::shared_ptr<const Buffer>> {
    ++packings;
    return host_.Allocate(3 * kMiB);
  };
  ASSERT_OK_AND_ASSIGN(const auto in_use, weights->Derived("in use", pack));
  ASSERT_OK(weights->Derived("idle", pack));
  EXPECT_THAT(host_.Allocate(5 * kMiB), FailsWith(Reason::kOutOfMemory, ""));
  EXPECT_EQ(host_.used_bytes(), 7 * kMiB);
  EXPECT_OK(host_.Allocate(4 * kMiB));
  EXPECT_EQ(weights->Derived("in use", pack).value(), in_use);
  EXPECT_OK(weights->Derived("idle", pack));
  EXPECT_EQ(packings, 3);
}

}  // namespace
}  // namespace opserve::testing
