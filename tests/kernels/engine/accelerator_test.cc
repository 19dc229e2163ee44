// The engine on a device with its own memory and stream: placement, capture, queueing and faults.

#include <future>
#include <latch>
#include <thread>

#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

using namespace std::chrono_literals;

class AcceleratorTest : public EngineTest {
 protected:
  AcceleratorTest() {
    const auto x = net_.Op("Exp", {net_.Input(Float32({2, 3, 6, 6}))});
    const auto pooled = net_.Op("MaxPool", {x}, {{"kernel_size", Number(2)}});
    net_.Op("Concat", {net_.Op("Flatten", {pooled}), net_.Op("Flatten", {x})},
            {{"axis", Number(1)}});
    network_ = net_.Create().value();
  }

  void TearDown() override { network_.reset(); }

  absl::StatusOr<RunResult> RunOnce(RequestContext request_context = {}) {
    return engine().Run(*network_, net_.inputs, {}, {std::move(request_context)});
  }

  TestNetwork net_;
  std::shared_ptr<const Network> network_;
};

TEST_F(AcceleratorTest, ADeclinedNodeRunsOnTheHostAndSaysWhy) {
  Start({.declines = Is<prim::Pool>});
  EXPECT_TRUE(AgreesWithReference(net_, "fake"));
  ASSERT_OK_AND_ASSIGN(const RunResult result, RunOnce());
  std::vector<std::string> steps;
  for (const Step& step : result.compiled.plan->steps)
    steps.push_back(step.fallback_reason.empty() ? step.name : step.fallback_reason);
  EXPECT_THAT(steps,
              ::testing::ElementsAre("Exp", "Transfer", "fake declines MaxPool: it was told to",
                                     "Transfer", "Concat"));
}

TEST_F(AcceleratorTest, ForbiddingFallbackNamesTheNode) {
  Start({.declines = Is<prim::Pool>});
  EXPECT_THAT(RunGraph(net_, {.forbid_fallback = true}),
              FailsWith(Reason::kUnsupported, "node 1 (MaxPool, output \"v1\"): fake declines"));
}

TEST_F(AcceleratorTest, AMissingBackEndIsAnErrorThatSaysWhy) {
  EXPECT_THAT(RunGraph(net_, {.backend = "cuda"}),
              FailsWith(Reason::kBackendUnavailable, "there is no driver"));
  EXPECT_THAT(RunGraph(net_, {.backend = "tpu"}), FailsWith(Reason::kInvalidRequest, "\"tpu\""));
}

TEST_F(AcceleratorTest, OnlyAnAcceleratorReportsTf32) {
  const auto applied = [&](const char* backend) {
    return engine().Run(*network_, net_.inputs, {backend, Precision::kTf32})->compiled.precision;
  };
  EXPECT_EQ(applied("fake"), Precision::kTf32);
  EXPECT_EQ(applied("cpu"), Precision::kStrict);
}

TEST_F(AcceleratorTest, AHotPlanIsReplayedOnNewDataAndNeverOverHeldOutputs) {
  std::vector<std::pair<Tensor, Tensor>> held;
  for (int run = 0; run < 12; ++run) {
    net_.inputs[0] = RandomTensor(net_.inputs[0].type(), run);
    ASSERT_OK_AND_ASSIGN(const RunResult result, RunOnce());
    const Tensor want = RunGraph(net_, {.backend = "reference"})->front();
    EXPECT_TRUE(TensorsMatch(*result.outputs[0].To(host_), want, {}));
    if (run % 6 == 5) held.emplace_back(result.outputs[0], want);
  }
  EXPECT_GT(engine().counters().graphs_replayed, engine().counters().graphs_captured);
  for (const auto& [got, want] : held) EXPECT_TRUE(TensorsMatch(*got.To(host_), want, {}));
}

TEST_F(AcceleratorTest, RunningOutOfMemoryFailsThatRequestAlone) {
  Start({.budget = {.limit_bytes = 64 << 10}});
  const Tensor column = RandomTensor(Float32({100, 1}), 1);
  EXPECT_THAT(engine().RunOp("Padding", {{"pad_dim_size", Number(1000)}}, {column}, {}),
              FailsWith(Reason::kOutOfMemory, "Padding: 390.6 KiB of fake memory is needed"));
  EXPECT_EQ(engine().FindBackend("fake").value()->device().used_bytes(), 0);
  EXPECT_TRUE(AgreesWithReference(net_, "fake"));
}

TEST_F(AcceleratorTest, ACancelledRunStopsAtTheNextStep) {
  int launches = 0;
  Start({.on_launch = [&] {
    ++launches;
    return absl::OkStatus();
  }});
  EXPECT_THAT(RunOnce({.is_cancelled = [&] { return launches > 0; }}),
              FailsWith(Reason::kCancelled, ""));
  EXPECT_EQ(launches, 1);
}

TEST_F(AcceleratorTest, TheQueueIsBoundedAndDropsWhatExpires) {
  std::counting_semaphore<> launched(0);
  std::latch may_finish(1);
  Start({.on_launch =
             [&] {
               launched.release();
               may_finish.wait();
               return absl::OkStatus();
             }},
        /*max_queue=*/1);
  auto running = std::async(std::launch::async, [&] { return RunOnce().status(); });
  launched.acquire();
  EXPECT_THAT(RunOnce({.deadline = RequestContext::Clock::now() + 10ms}),
              FailsWith(Reason::kDeadlineExceeded, "while queued"));
  auto queued = std::async(std::launch::async, [&] { return RunOnce().status(); });
  while (engine().queue_length() == 0) std::this_thread::sleep_for(1ms);
  EXPECT_THAT(RunOnce(), FailsWith(Reason::kQueueFull, "--max-queue"));
  may_finish.count_down();
  EXPECT_OK(running.get());
  EXPECT_OK(queued.get());
  EXPECT_EQ(engine().counters().runs, 2);
}

}  // namespace
}  // namespace opserve::testing
