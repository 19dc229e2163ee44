#include <random>
#include <thread>

#include "server/models/repository/registry.h"
#include "tests/server/models/serving_fixture.h"

namespace opserve::serving {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAreArray;

constexpr char kBatching[] = "max_batch_size: 32 dynamic_batching {}";
// Only a full batch runs.
constexpr char kEightAtOnce[] =
    "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 3600000000 }";

class BatchingTest : public ServingTest {
 protected:
  ModelInferRequest Row(float value) const { return RequestFor("m", {1, 2}, {value, -value}); }

  // Sends the requests at once.
  std::vector<Reply> InferAll(int count, const std::function<ModelInferRequest(int)>& make) {
    std::vector<std::future<Reply>> pending(count);
    for (int i = 0; i < count; ++i) pending[i] = InferLater(make(i));
    std::vector<Reply> replies(count);
    for (int i = 0; i < count; ++i) replies[i] = pending[i].get();
    return replies;
  }

  uint64_t executions() { return MetricsOf("m").statistics.execution_count(); }
};

TEST_F(BatchingTest, ThirtyTwoCallersEachGetTheirSoloResultFromFewerExecutions) {
  Put("m", Onnx(R"((float[N,2] x) => (float[N,3] y) <float[2,3] w = {1, 0, 1, 0, 1, 2}>
              { y = MatMul(x, w) })"),
      "max_batch_size: 32 dynamic_batching { max_queue_delay_microseconds: 1000 }");
  ASSERT_OK(Start());
  const auto check = [&](int rows, float first) {
    std::vector<float> x, y;
    for (int row = 0; row < rows; ++row) {
      const float a = first + row, b = 3 - first;
      x.insert(x.end(), {a, b});
      y.insert(y.end(), {a, b, a + 2 * b});
    }
    const Reply reply = Infer(RequestFor("m", {rows, 2}, x));
    EXPECT_THAT(ShapeOf(reply), ElementsAre(rows, 3));
    EXPECT_THAT(FloatsOf(reply), ElementsAreArray(y));
  };
  for (const int rows : {10, 2, 10}) check(rows, 7);

  std::future<Reply> held = Hold(Row(0));
  std::vector<std::jthread> callers(32);
  for (int caller = 0; caller < 32; ++caller) {
    callers[caller] = std::jthread([&, caller] {
      std::mt19937 random(caller);
      for (int lap = 0; lap < 20; ++lap) check(1 + random() % 3, 1000 * caller + 10 * lap);
    });
  }
  AwaitQueued("m", 32);
  gate_.is_open = true;
  callers.clear();
  ASSERT_OK(held.get());
  const uint64_t requests = MetricsOf("m").statistics.inference_stats().success().count();
  EXPECT_EQ(requests, 4 + 32 * 20);
  EXPECT_LT(executions(), requests);
}

TEST_F(BatchingTest, PaddingShowsInNoReplyAndNoStatistic) {
  Put("m", AddModel(1), kBatching);
  ASSERT_OK(Start());
  std::future<Reply> held = Hold(Row(0));
  const std::jthread opener([&] {
    AwaitQueued("m", 17);
    gate_.is_open = true;
  });
  const std::vector<Reply> replies = InferAll(17, [&](int i) { return Row(i); });
  for (int i = 0; i < 17; ++i) EXPECT_THAT(FloatsOf(replies[i]), ElementsAre(1 + i, 1 - i));
  ASSERT_OK(held.get());
  const inference::ModelStatistics statistics = MetricsOf("m").statistics;
  EXPECT_EQ(statistics.inference_count(), 18);
  ASSERT_EQ(statistics.batch_stats_size(), 2);
  EXPECT_EQ(statistics.batch_stats(1).batch_size(), 17);
}

TEST_F(BatchingTest, ANetworkThatMixesItsRowsMixesNoCallers) {
  Put("m", Onnx(R"((float[N,2] x) => (float[M,2] twice, float[K,2] sum, float[N,2] scaled)
                   <int64[1] zero = {0}> {
                     twice = Concat <axis = 0> (x, x)
                     sum = ReduceSum(x, zero)
                     rows = Shape <end = 1> (x)
                     factor = Cast <to = 1> (rows)
                     scaled = Mul(x, factor)
                   })"),
      kEightAtOnce);
  ASSERT_OK(Start());
  const std::vector<Reply> replies = InferAll(8, [&](int i) { return Row(i); });
  for (int i = 0; i < 8; ++i) {
    EXPECT_THAT(FloatsOf(replies[i], 0), ElementsAre(i, -i));
    EXPECT_THAT(FloatsOf(replies[i], 1), ElementsAre(i, -i));
    EXPECT_THAT(FloatsOf(replies[i], 2), ElementsAre(i, -i, i, -i));
  }
  EXPECT_EQ(executions(), 1);
}

TEST_F(BatchingTest, RequestsRunApartWhereShapesDependOnData) {
  Put("m", Onnx(R"((float[N,2] x) => (float[K] y) <float limit = {3}, int64[1] flat = {-1}> {
                     values = Reshape(x, flat)
                     keep = Less(values, limit)
                     places = NonZero(keep)
                     indices = Reshape(places, flat)
                     y = Gather(values, indices)
                   })"),
      kEightAtOnce);
  ASSERT_OK(Start());
  const std::vector<Reply> replies = InferAll(8, [&](int i) { return Row(i); });
  EXPECT_THAT(FloatsOf(replies[2]), ElementsAre(2, -2));
  EXPECT_THAT(FloatsOf(replies[5]), ElementsAre(-5));
  // Nor does a later one wait for company.
  EXPECT_THAT(FloatsOf(Infer(Row(4))), ElementsAre(-4));
}

TEST_F(BatchingTest, ABadRequestFailsNoOtherOfItsBatch) {
  Put("m", Onnx(R"((float[N,2] x) => (float[N,2] y) <float[7] table = {0, 10, 20, 30, 40, 50, 60}> {
                     indices = Cast <to = 7> (x)
                     y = Gather(table, indices)
                   })"),
      kEightAtOnce);
  ASSERT_OK(Start());
  const std::vector<Reply> replies = InferAll(8, [&](int i) { return Row(i); });
  for (int i = 0; i < 7; ++i) {
    EXPECT_THAT(FloatsOf(replies[i]), ElementsAre(10 * i, 10 * ((7 - i) % 7)));
  }
  EXPECT_THAT(replies[7], FailsWith(Reason::kIndexOutOfRange, "indices"));
  EXPECT_EQ(MetricsOf("m").failures.backend, 1);
}

TEST_F(BatchingTest, ABatchOfConvolutionsFusesAsOneRequestDoes) {
  Put("m", Onnx(R"((float[N,2,1,2] x) => (float[N,4,1,2] y)
                   <float[2,2,1,1] w = {1, 2, 3, 4}, float[2] b = {1, -100}> {
                     c = Conv(x, w, b)
                     s = Add(c, x)
                     r = Relu(s)
                     both = Concat <axis = 1> (r, x)
                     y = Neg(both)
                   })"),
      kEightAtOnce);
  ASSERT_OK(Start());
  const std::vector<Reply> replies =
      InferAll(8, [&](int i) { return RequestFor("m", {1, 2, 1, 2}, {1.F * i, 0, 0, 20}); });
  for (int i = 0; i < 8; ++i) {
    EXPECT_THAT(FloatsOf(replies[i]), ElementsAre(-2 * i - 1, -41, 0, 0, -i, 0, 0, -20));
  }
  const auto network = server_->registry().FindModel("m", "").value()->network();
  const TensorType batch{DType::kFloat32, {8, 1, 2, 1, 2}};
  ASSERT_OK_AND_ASSIGN(const CompiledPlan compiled,
                       engine_.GetPlan(*network, {&batch, 1}, {.vmap = Vmap{{0}, {0}}}));
  EXPECT_TRUE(compiled.was_cached);
  std::vector<std::string> steps;
  for (const Step& step : compiled.plan->steps) steps.push_back(step.name);
  EXPECT_THAT(steps, ::testing::Contains("Conv+Bias+Add+Relu"));
}

TEST_F(BatchingTest, ALoneRequestRunsOnceItsDelayIsOver) {
  Put("m", AddModel(1), "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 500 }");
  ASSERT_OK(Start());
  EXPECT_THAT(FloatsOf(Infer(Row(1))), ElementsAre(2, 0));
}

TEST_F(BatchingTest, ExpiredAndCancelledRequestsNeverRun) {
  Put("m", AddModel(1), kBatching);
  ASSERT_OK(Start());
  std::future<Reply> held = Hold(Row(0));
  std::atomic<bool> is_cancelled = false;
  std::future<Reply> cancelled =
      InferLater(Row(1), {.is_cancelled = [&] { return is_cancelled.load(); }});
  AwaitQueued("m", 1);
  is_cancelled = true;
  EXPECT_THAT(cancelled.get(), FailsWith(Reason::kCancelled, "while queued"));

  std::vector<std::future<Reply>> late(50);
  for (auto& reply : late) reply = InferLater(Row(2), {.deadline = Clock::now() + 10ms});
  for (auto& reply : late) EXPECT_THAT(reply.get(), FailsWith(Reason::kDeadlineExceeded, "queued"));
  gate_.is_open = true;
  ASSERT_OK(held.get());
  EXPECT_EQ(executions(), 1);
  EXPECT_EQ(MetricsOf("m").failures.canceled, 51);
}

TEST_F(BatchingTest, ABatchGoesOnForThoseWhoStillWait) {
  Put("m", AddModel(1),
      "max_batch_size: 2 dynamic_batching { max_queue_delay_microseconds: 3600000000 }");
  ASSERT_OK(Start());
  std::atomic<bool> is_cancelled = false;
  std::future<Reply> first =
      InferLater(Row(1), {.is_cancelled = [&] { return is_cancelled.load(); }});
  AwaitQueued("m", 1);
  std::future<Reply> second = Hold(Row(5));
  is_cancelled = true;
  EXPECT_THAT(first.get(), FailsWith(Reason::kCancelled, "cancelled"));
  gate_.is_open = true;
  EXPECT_THAT(FloatsOf(second.get()), ElementsAre(6, -4));
}

TEST_F(BatchingTest, AFullQueueRefusesAtOnce) {
  options_.max_queue = 8;
  Put("m", AddModel(1), kBatching);
  Put("short", AddModel(1),
      "max_batch_size: 4 dynamic_batching { default_queue_policy { max_queue_size: 2 } }");
  ASSERT_OK(Start());
  for (const auto& [name, room] : {std::pair("m", 8), std::pair("short", 2)}) {
    const ModelInferRequest request = RequestFor(name, {1, 2}, {1, 2});
    std::vector<std::future<Reply>> admitted;
    admitted.push_back(Hold(request));
    for (int i = 0; i < room; ++i) admitted.push_back(InferLater(request));
    AwaitQueued(name, room);
    const absl::Status refusal = Infer(request).status();
    EXPECT_TRUE(absl::IsUnavailable(refusal)) << refusal;
    EXPECT_THAT(refusal.message(), HasSubstr(fmt::format("full with {} requests", room)));
    gate_.is_open = true;
    for (auto& reply : admitted) EXPECT_THAT(FloatsOf(reply.get()), ElementsAre(2, 3));
    EXPECT_EQ(MetricsOf(name).failures.rejected, 1);
  }
}

TEST_F(BatchingTest, ClientsTakeTurnsAndTheOneThatFillsTheQueueIsRefused) {
  options_.max_queue = 4;
  Put("m", AddModel(1), "max_batch_size: 1 dynamic_batching {}");
  ASSERT_OK(Start());
  std::vector<std::future<Reply>> replies;
  replies.push_back(Hold(Row(0)));
  for (int i = 1; i <= 4; ++i) {
    replies.push_back(InferLater(Row(i), {.client = "hog"}));
    AwaitQueued("m", i);
  }
  std::future<Reply> last = std::exchange(replies.back(), InferLater(Row(9), {.client = "other"}));
  EXPECT_THAT(last.get().status().message(), HasSubstr("--max-queue"));

  std::vector<float> order;
  gate_.on_pass = [&](const KernelArgs& args) { order.push_back(*args.input<float>(0)); };
  gate_.is_open = true;
  for (auto& reply : replies) EXPECT_OK(reply.get());
  EXPECT_THAT(order, ElementsAre(0, 1, 9, 2, 3));
}

TEST_F(BatchingTest, ACancelledChainOf200NodesStopsAtTheNextOne) {
  std::string chain = "(float[2,2] x) => (float[2,2] y200) { y1 = MatMul(x, x) ";
  for (int i = 2; i <= 200; ++i) chain += fmt::format("y{} = MatMul(y{}, x) ", i, i - 1);
  Put("m", Onnx(chain + "}"));
  ASSERT_OK(Start());
  const int64_t used = host_.used_bytes();
  gate_.arrivals = 0;
  EXPECT_THAT(Infer(RequestFor("m", {2, 2}, {1, 0, 0, 1}),
                    {.is_cancelled = [&] { return gate_.arrivals >= 7; }}),
              FailsWith(Reason::kCancelled, ""));
  EXPECT_EQ(gate_.arrivals, 7);
  EXPECT_EQ(host_.used_bytes(), used);
}

TEST_F(BatchingTest, ARequestMayShortenItsTimeout) {
  Put("m", AddModel(1), R"(max_batch_size: 4 dynamic_batching { default_queue_policy {
      default_timeout_microseconds: 18446744073709551615 allow_timeout_override: true } })");
  ASSERT_OK(Start());
  std::future<Reply> held = Hold(Row(0)), patient = InferLater(Row(1));
  ModelInferRequest hurried = Row(2);
  (*hurried.mutable_parameters())["timeout"].set_int64_param(1000);
  const absl::Status refusal = Infer(hurried).status();
  EXPECT_TRUE(absl::IsUnavailable(refusal)) << refusal;
  EXPECT_THAT(refusal.message(), HasSubstr("timeout expired"));
  gate_.is_open = true;
  EXPECT_OK(held.get());
  EXPECT_OK(patient.get());
}

TEST_F(BatchingTest, HigherPrioritiesRunFirst) {
  Put("m", AddModel(1), R"(max_batch_size: 1
      dynamic_batching { priority_levels: 3 default_priority_level: 2 })");
  ASSERT_OK(Start());
  std::vector<std::future<Reply>> replies;
  replies.push_back(Hold(Row(9)));
  for (const int priority : {3, 0, 1}) {
    ModelInferRequest request = Row(priority);
    (*request.mutable_parameters())["priority"].set_uint64_param(priority);
    replies.push_back(InferLater(request));
    AwaitQueued("m", std::ssize(replies) - 1);
  }
  std::vector<float> order;
  gate_.on_pass = [&](const KernelArgs& args) { order.push_back(*args.input<float>(0)); };
  gate_.is_open = true;
  for (auto& reply : replies) EXPECT_OK(reply.get());
  EXPECT_THAT(order, ElementsAre(9, 1, 0, 3));
}

TEST_F(BatchingTest, AFatalDeviceErrorEndsReadinessAndLife) {
  int reports = 0;
  options_.on_device_lost = [&](const absl::Status&) { ++reports; };
  Put("m", AddModel(1));
  ASSERT_OK(Start());
  gate_.loses_device = true;
  EXPECT_THAT(Infer(Row(1)), FailsWith(Reason::kDeviceLost, "illegal address"));
  EXPECT_EQ(reports, 1);
  EXPECT_FALSE(server_->is_ready());
  EXPECT_FALSE(server_->Handle(inference::ServerLiveRequest())->live());
}

}  // namespace
}  // namespace opserve::serving
