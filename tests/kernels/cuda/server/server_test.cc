// Residency, replay and faults, as a client of the real server sees them.

#include <future>

#include "tests/client/lib/testing.h"
#include "tests/kernels/cuda/server/harness_server.h"
#include "tests/kernels/cuda/server/health_watch.h"

namespace opserve::client {
namespace {

using ::testing::ElementsAre;

// The sum of the squares of 20,000 values, and then a root: more than one step.
Network Norm(const Client& client) {
  NetworkBuilder net;
  const std::string squares = net.Op("Square", {net.Input("x", {DType::kFloat32, {20'000}})});
  net.Output(
      net.Op("Sqrt", {net.Op("ReduceSum", {net.Op("Concat", {squares, squares})})}, {}, "y"));
  return client.Build(net);
}

// Of 40,000 times `value`, which is 200 times it.
void ExpectNormOf(const Network& norm, float value) {
  const RunResult result = norm.Run({{"x", Floats(std::vector(20'000, value))}});
  EXPECT_EQ(result.stats.backend, "cuda");
  EXPECT_THAT(result.outputs.at("y").ToDoubles(), ElementsAre(200 * value));
}

int64_t ReplaysAfterManyRuns(std::vector<std::string> flags) {
  const ServerProcess server(OnHarness(std::move(flags)));
  const Client client(server.address());
  const Network norm = Norm(client);
  std::vector<std::jthread> callers(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers[caller] = std::jthread([&, caller] {
      for (int i = 0; i < 5; ++i) ExpectNormOf(norm, static_cast<float>(5 * caller + i));
    });
  }
  callers.clear();
  for (int i = 0; i < 20; ++i) ExpectNormOf(norm, 1);
  return client.Info().counters.at("graphs_replayed");
}

TEST(CudaServerTest, ConcurrentCallersGetTheirOwnResultsFromReplayedGraphs) {
  EXPECT_GT(ReplaysAfterManyRuns({}), 0);
  EXPECT_EQ(ReplaysAfterManyRuns({"--no-cuda-graphs"}), 0);
}

TEST(CudaServerTest, ResidentTensorsLiveOnTheGpu) {
  const ServerProcess server(OnHarness());
  const Client client(server.address());
  const auto used_on_gpu = [&] { return client.Info().backends.front().memory_used_bytes; };
  ASSERT_EQ(client.Info().backends.front().name, "cuda");
  const int64_t before = used_on_gpu();
  const Tensor y = client.Call("Neg", {Floats(std::vector(1 << 18, 2.0f))});
  EXPECT_EQ(y.Wait().backend, "cuda");
  EXPECT_GE(used_on_gpu() - before, 1 << 20);
  EXPECT_EQ(client.Call("Neg", {y}, {}, {.backend = "cpu"}).Download().ToDoubles().back(), 2);
}

// Once by the server's own limit, and once because something else has taken the GPU's memory.
TEST(CudaServerTest, RunningOutOfMemoryFailsThatRequestAlone) {
  for (const auto& [options, cause] :
       {std::pair{OnHarness({"--memory-limit", "8MiB"}), "cuda:1 memory"},
        std::pair{OnHarness({}, {{"EMU_FREE_BYTES", "8000000"}}), "cudaErrorMemoryAllocation"}}) {
    ServerProcess server(options);
    const Client client(server.address());
    NetworkBuilder net;
    net.Output(net.Op("Padding", {net.Input("x", {DType::kFloat32, {1, 1}})},
                      {{"pad_dim_size", 4'000'000}}));
    const Inputs one{{"x", Array({1, 1}, std::vector{1.0f})}};
    EXPECT_THAT(ErrorOf([&] { client.Build(net).Run(one); }), FailsWith("OUT_OF_MEMORY", cause));
    ExpectNormOf(Norm(client), 3);
    EXPECT_EQ(HealthWatch(server.address()).Next(), "SERVING");
    EXPECT_EQ(server.process().Stop(), 0);
  }
}

TEST(CudaServerTest, AnIllegalAccessFailsEveryCallerAndEndsTheServer) {
  ServerProcess server(OnHarness({}, {{"EMU_FAULT_FILE", Scratch("fault")}}));
  HealthWatch health(server.address());
  EXPECT_EQ(health.Next(), "SERVING");
  const Client client(server.address());
  const Network norm = Norm(client);
  ExpectNormOf(norm, 2);

  std::vector<std::future<Error>> callers(6);
  for (std::future<Error>& caller : callers) {
    caller = std::async(std::launch::async, [&] {
      return *ErrorOf([&] {
        while (true) ExpectNormOf(norm, 2);
      });
    });
  }
  WriteScratch("fault", "");
  std::vector<std::optional<Error>> errors;
  for (std::future<Error>& caller : callers) {
    // gRPC itself cancels a call that arrives just as its server shuts down.
    EXPECT_THAT(errors.emplace_back(caller.get())->code(),
                ::testing::AnyOf(Code::kUnavailable, Code::kCancelled));
  }
  EXPECT_THAT(errors, ::testing::Contains(FailsWith("DEVICE_LOST", "illegal memory access")));
  EXPECT_EQ(health.Next(), "NOT_SERVING");
  EXPECT_EQ(server.process().Wait(std::chrono::minutes(1)), 3);
}

}  // namespace
}  // namespace opserve::client
