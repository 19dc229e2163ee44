// The shipped programs on machines where CUDA cannot run.

#include "tests/client/lib/testing.h"
#include "tests/kernels/cuda/server/harness_server.h"

namespace opserve::client {
namespace {

using ::testing::ContainsRegex;

// `cause` is a regular expression.
void ExpectOnlyTheCpuServes(ServerProcess::Options options, const std::string& cause) {
  const ServerProcess server(options);
  const Client client(server.address());
  const Tensor y = client.Call("Neg", {Floats({1})});
  EXPECT_EQ(y.Wait().backend, "cpu");
  EXPECT_EQ(y.Download().ToDoubles(), std::vector{-1.0});
  const auto error = ErrorOf([&] { client.Call("Neg", {y}, {}, {.backend = "cuda"}).Wait(); });
  ASSERT_THAT(error, FailsWith("BACKEND_UNAVAILABLE", "cuda"));
  EXPECT_THAT(error->what(), ContainsRegex(cause));

  options.flags.insert(options.flags.end(), {"--backend", "cuda"});
  EXPECT_THAT([&] { return ServerProcess(options); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::EndsWith("status 3")));
}

// With the real runtime. If this machine has GPUs, they are hidden.
TEST(UnavailableTest, NoDriverOrNoGpu) {
  ExpectOnlyTheCpuServes({.flags = {"--cuda-library", "kernels/cuda/libopserve_cuda.so"},
                          .environment = {{"CUDA_VISIBLE_DEVICES", "-1"}}},
                         "no NVIDIA driver|no CUDA-capable device|CUDA 13 is needed");
}

TEST(UnavailableTest, NoLibrary) {
  ExpectOnlyTheCpuServes({.flags = {"--cuda-library", "missing.so"}}, "missing.so.*No such file");
}

TEST(UnavailableTest, TooOldAGpu) {
  ExpectOnlyTheCpuServes(OnHarness({}, {{"EMU_MACHINE", "old_gpu"}}), "compute capability 7.0");
}

}  // namespace
}  // namespace opserve::client
