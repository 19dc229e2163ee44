// The client library against the real server.

#include <sys/wait.h>

#include <csignal>
#include <future>
#include <numeric>

#include "tests/client/lib/testing.h"
#include "tests/e2e/cli_process.h"
#include "tests/e2e/server_process.h"

namespace opserve::client {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

constexpr DType kFloat32 = DType::kFloat32;

ServerProcess::Options OnCpu(std::vector<std::string> flags = {}) {
  flags.insert(flags.end(), {"--backend", "cpu"});
  return {.flags = std::move(flags)};
}

// y = x * w + x, for x of any length.
NetworkBuilder ScaleAndAdd() {
  NetworkBuilder network;
  const std::string x = network.Input("x", {kFloat32, {kDynamic}});
  const std::string scaled = network.Op("Mul", {x, network.Parameter("w", Floats({2}))});
  network.Output(network.Op("Add", {scaled, x}, {}, "y"));
  return network;
}

class LibraryTest : public ::testing::Test {
 protected:
  int64_t Counter(const std::string& name) const { return client_.Info().counters.at(name); }

  std::vector<int64_t> SetUpWork() const {
    return {Counter("plans_compiled"), Counter("kernels_prepared"), Counter("weights_packed"),
            Counter("constants_folded")};
  }

  void Freeze() {
    server_.process().Signal(SIGSTOP);
    ASSERT_GT(waitpid(server_.process().pid(), nullptr, WUNTRACED), 0);
  }

  ServerProcess server_{OnCpu()};
  Client client_{server_.address(), {.defaults = {.forbid_fallback = true}}};
};

TEST_F(LibraryTest, TheExampleRuns) {
  EXPECT_EQ(RunCaptured({"client/examples/max_pool", {server_.address()}}).output,
            "5\n7\n13\n15\n");
}

TEST_F(LibraryTest, ChainsEagerOpsAndKeepsOnlyTheLastTensor) {
  Tensor x = client_.Upload(Floats({0, 100}));
  for (int i = 0; i < 100; ++i) x = client_.Call("Add", {x, Floats({1})});
  EXPECT_THAT(x.Download().ToDoubles(), ElementsAre(100, 200));
  EXPECT_EQ(x.Wait().backend, "cpu");
  EXPECT_EQ(Counter("resident_tensors"), 1);
}

TEST_F(LibraryTest, CallsAnOpWithSeveralOutputs) {
  const auto halves = client_.CallMany("Split", {Floats({1, 2, 3, 4})}, 2, {{"output_num", 2}});
  EXPECT_THAT(halves.at(1).Download().ToDoubles(), ElementsAre(3, 4));
  EXPECT_THAT(halves.at(0).Download().ToDoubles(), ElementsAre(1, 2));
}

TEST_F(LibraryTest, AFailedOpFailsItsDependentsAlone) {
  const Tensor bad = client_.Call("ReduceSum", {Floats({1})}, {{"axis", 3}});
  const Tensor dependent = client_.Call("Neg", {bad});
  const Tensor other = client_.Call("Neg", {Floats({1})});
  const std::optional<Error> error = ErrorOf([&] { dependent.Download(); });
  ASSERT_THAT(error, FailsWith("INVALID_ATTRIBUTE", "axis"));
  EXPECT_EQ(error->code(), Code::kInvalidArgument);
  EXPECT_EQ(error->op(), "ReduceSum");
  EXPECT_EQ(error->attribute(), "axis");
  EXPECT_THAT(other.Download().ToDoubles(), ElementsAre(-1));
}

TEST_F(LibraryTest, RunsANetworkOnEachKindOfOperand) {
  const Network network = client_.Build(ScaleAndAdd());
  EXPECT_EQ(ToString(network.outputs().at(0).type.value()), "float32[-1]");
  const auto run = [&](const Operand& x) {
    return network.Run({{"x", x}}).outputs.at("y").ToDoubles();
  };
  EXPECT_THAT(run(Floats({1, 2})), ElementsAre(3, 6));
  EXPECT_THAT(run(Init{{kFloat32, {3}}, "arange"}), ElementsAre(0, 3, 6));
  EXPECT_THAT(run(client_.Call("Neg", {Floats({1})})), ElementsAre(-3));
  EXPECT_THAT(run(network.RunResident({{"x", Floats({1})}}).at("y")), ElementsAre(9));
}

TEST_F(LibraryTest, TunesANetworkWithinItsBound) {
  NetworkBuilder layer;
  const std::string x = layer.Input("x", {kFloat32, {8, 64}});
  layer.Output(
      layer.Op("MatMul", {x, layer.Parameter("w", Init{{kFloat32, {64, 32}}, "ones"})}, {}, "y"));
  const Inputs sample = {{"x", Init{{kFloat32, {8, 64}}, "ones"}}};
  int reports = 0;

  const Tuning tuning =
      client_.Build(layer).Tune({sample, sample}, 0.01, {}, {[&](const auto&...) { ++reports; }});

  EXPECT_GT(reports, 0);
  EXPECT_EQ(tuning.nodes.at(0).output, "y");
  EXPECT_EQ(tuning.held_out_samples, 1);
  EXPECT_THAT(tuning.network.Run(sample).outputs.at("y").ToDoubles(),
              ::testing::Each(::testing::DoubleNear(64, 0.64)));
}

TEST_F(LibraryTest, ACalledNetworkJoinsThePlanAndMayBeDropped) {
  NetworkBuilder outer;
  {
    const Network inner = client_.Build(ScaleAndAdd());
    const std::string x = outer.Op("Neg", {outer.Input("x", {kFloat32, {2}})});
    const std::string once = outer.Call(inner, {{"x", x}}).at("y");
    outer.Output(outer.Op("Abs", {outer.Call(inner, {{"x", once}}).at("y")}, {}, "y"));
    EXPECT_THAT(ErrorOf([&] { outer.Call(inner, {{"z", x}}); }),
                FailsWith("INVALID_REQUEST", "inputs are"));
    EXPECT_THAT(ErrorOf([&] { Client(server_.address()).Build(outer); }),
                FailsWith("INVALID_REQUEST", "another client"));
  }
  const Network network = client_.Build(std::exchange(outer, {}));
  const int64_t runs = Counter("runs");
  EXPECT_THAT(network.Run({{"x", Floats({1, -2})}}).outputs.at("y").ToDoubles(),
              ElementsAre(9, 18));
  EXPECT_EQ(Counter("runs"), runs + 1);
}

TEST_F(LibraryTest, ABadNetworkNamesItsNode) {
  NetworkBuilder network = ScaleAndAdd();
  network.Op("Conv9D", {"y"});
  const std::optional<Error> error = ErrorOf([&] { client_.Build(network); });
  ASSERT_THAT(error, FailsWith("UNKNOWN_OP", "node 2 (Conv9D"));
  EXPECT_EQ(error->node(), "2");
}

TEST_F(LibraryTest, MapsEagerOpsOverSlices) {
  const Tensor x = client_.Upload(Init{{kFloat32, {2, 3}}, "arange"});
  const Tensor shared = client_.Upload(Floats({10, 100}));
  const std::vector<Tensor> results = client_.Map(
      {.in_axes = {1, std::nullopt}, .out_axes = {0, -1}}, {x, shared}, [&](const auto& slices) {
        EXPECT_EQ(ToString(slices[0].Type()), "float32[2]");
        EXPECT_THAT(ErrorOf([&] { slices[0].Download(); }), FailsWith("INVALID_VMAP", "one slice"));
        return std::vector{client_.Call("ReduceSum", {client_.Call("Mul", {slices[0], slices[1]})}),
                           client_.Call("Neg", {slices[1]})};
      });
  EXPECT_THAT(results[0].Download().ToDoubles(), ElementsAre(300, 410, 520));
  EXPECT_THAT(results[1].Download().ToDoubles(), ElementsAre(-10, -10, -10, -100, -100, -100));
}

TEST_F(LibraryTest, MapChecksItsAxes) {
  const Tensor x = client_.Upload(Floats({1, 2}));
  const auto error_of = [&](const Vmap& axes) {
    return ErrorOf([&] { client_.Map(axes, {x}, std::identity()).at(0).Wait(); });
  };
  EXPECT_THAT(error_of({{1}, {0}}), FailsWith("INVALID_VMAP", "in_axes"));
  EXPECT_THAT(error_of({{0, 0}, {0}}), FailsWith("INVALID_VMAP", "in_axes"));
  EXPECT_THAT(error_of({{std::nullopt}, {0}}), FailsWith("INVALID_VMAP", "in_axes"));
  EXPECT_THAT(error_of({{0}, {1}}), FailsWith("INVALID_VMAP", "out_axes"));
  EXPECT_THAT(error_of({{0}, {}}), FailsWith("INVALID_VMAP", "out_axes"));
}

TEST_F(LibraryTest, MovesThirtyFourMegabytesInChunksInBothModes) {
  const Shape shape = {43, 3, 256, 256};
  std::vector<float> values(size_t{43} * 3 * 256 * 256);
  std::iota(values.begin(), values.end(), -1000);
  const Array x(shape, values);
  std::fill_n(values.begin(), 1000, 0);

  std::vector<Progress> reports;
  const Client client(server_.address(),
                      {.on_progress = [&](const Progress& now) { reports.push_back(now); }});
  NetworkBuilder network;
  network.Output(network.Op("ReLU", {network.Input("x", {kFloat32, shape})}, {}, "y"));
  for (const Array& y : {client.Call("ReLU", {x}).Download(),
                         client.Build(network).Run({{"x", x}}).outputs.at("y")}) {
    EXPECT_EQ(y.type(), x.type());
    EXPECT_TRUE(std::ranges::equal(y.values<float>(), values));
  }
  ASSERT_GT(reports.size(), 4 * 30);
  EXPECT_TRUE(reports.front().is_upload);
  EXPECT_FALSE(reports.back().is_upload);
  EXPECT_EQ(reports.back().done_bytes, std::ssize(x.bytes()));
  EXPECT_EQ(client.Info().counters.at("resident_tensors"), 0);
}

TEST_F(LibraryTest, ThrowingFromTheProgressCallbackAbandonsATransfer) {
  const Client client(server_.address(),
                      {.on_progress = [](const Progress&) { throw std::range_error("enough"); }});
  const Init large{{kFloat32, {2 << 20}}, "one"};
  EXPECT_THROW(client.Upload(large).Download(), std::range_error);
  EXPECT_THROW(client.Upload(client_.Upload(large)), std::range_error);
  EXPECT_TRUE(Eventually([&] { return Counter("resident_bytes") == 0; }));
}

TEST_F(LibraryTest, SixteenThreadsShareOneClient) {
  const Network network = client_.Build(ScaleAndAdd());
  const auto call_repeatedly = [&](int thread) {
    for (int call = 0; call < 100; ++call) {
      const auto value = static_cast<float>(thread * 1000 + call);
      const Tensor negated = client_.Call("Neg", {Floats({value})});
      ASSERT_THAT(network.Run({{"x", negated}}).outputs.at("y").ToDoubles(),
                  ElementsAre(-3 * value));
    }
  };
  std::vector<std::future<void>> threads(16);
  for (int i = 0; i < 16; ++i) threads[i] = std::async(std::launch::async, call_repeatedly, i);
  for (std::future<void>& thread : threads) thread.get();
  EXPECT_TRUE(Eventually([&] { return Counter("resident_tensors") == 0; }));
}

TEST_F(LibraryTest, TensorsAndSessionsFreeThemselves) {
  std::optional<Client> owner(std::in_place, server_.address());
  std::optional<Tensor> tensor = owner->Upload(Floats({1, 2})), copy = tensor;
  tensor.reset();
  EXPECT_EQ(owner->Info().counters.at("resident_tensors"), 1);
  copy.reset();  // With no further call of the owner's.
  EXPECT_TRUE(Eventually([&] { return Counter("resident_tensors") == 0; }));
  EXPECT_EQ(Counter("resident_bytes"), 0);
  EXPECT_EQ(Counter("sessions"), 2);
  owner.reset();
  EXPECT_EQ(Counter("sessions"), 1);
}

TEST_F(LibraryTest, ASecondRunCompilesPreparesAndPacksNothing) {
  const Init x{{kFloat32, {1, 32, 9, 9}}, "normal"},
      weight{{kFloat32, {32, 32, 3, 3}}, "he_normal"};
  NetworkBuilder builder;
  builder.Output(builder.Op("ReLU", {builder.Op("Conv2D", {builder.Input("x", x.type),
                                                           builder.Parameter("w", weight)})}));
  const Network network = client_.Build(builder);
  const Tensor resident = client_.Upload(weight);
  const std::function<RunStats()> runs[] = {
      [&] { return network.Run({{"x", x}}).stats; },
      [&] { return client_.Call("ReLU", {client_.Call("Conv2D", {x, resident})}).Wait(); }};

  for (const auto& run : runs) {
    const std::vector<int64_t> before = SetUpWork();
    EXPECT_FALSE(run().plan_cached);
    const std::vector<int64_t> after = SetUpWork();
    for (int i = 0; i < 3; ++i) EXPECT_GT(after[i], before[i]) << "counter " << i;
    EXPECT_TRUE(run().plan_cached);
    EXPECT_EQ(SetUpWork(), after);
  }
}

TEST_F(LibraryTest, EveryCallToAKilledServerFails) {
  const Tensor x = client_.Call("Neg", {Floats({1})});
  x.Wait();
  server_.process().Signal(SIGKILL);
  server_.process().Stop();
  const auto unreachable = FailsWith("SERVER_UNREACHABLE", server_.address());
  EXPECT_THAT(ErrorOf([&] { x.Download(); }), unreachable);
  EXPECT_THAT(ErrorOf([&] { client_.Call("Neg", {x}).Wait(); }), unreachable);
  EXPECT_THAT(ErrorOf([&] { return Client(server_.address()); }), unreachable);
}

TEST_F(LibraryTest, CallsToAFrozenServerEndAtTheirDeadline) {
  Freeze();
  const CallOptions brief{.timeout = 100ms};
  const auto late = FailsWith("DEADLINE_EXCEEDED", server_.address());
  EXPECT_THAT(ErrorOf([&] { client_.Call("Neg", {Floats({1})}).Download(brief); }), late);
  EXPECT_THAT(ErrorOf([&] { client_.Upload(Floats(std::vector<float>(4 << 20)), brief); }), late);
  EXPECT_THAT(ErrorOf([&] { client_.Info(brief); }), late);  // Behind the stuck upload.
  EXPECT_THAT(ErrorOf([&] { Client(server_.address(), {.connect_timeout = 100ms}); }), late);
  server_.process().Signal(SIGCONT);
  EXPECT_THAT(client_.Call("Neg", {Floats({1})}).Download().ToDoubles(), ElementsAre(-1));
}

TEST_F(LibraryTest, AFrozenServerDoesNotHoldUpAClientsEnd) {
  {
    const Client client(server_.address());
    const Array four_mib = Floats(std::vector<float>(1 << 20));
    client.Call("Neg", {four_mib}).Wait();  // Widens the window for the writes that get stuck.
    Freeze();
    EXPECT_THAT(ErrorOf([&] { client.Call("Add", {four_mib, four_mib}).Wait({.timeout = 100ms}); }),
                FailsWith("DEADLINE_EXCEEDED", ""));
  }
  server_.process().Signal(SIGCONT);
}

TEST(LimitsTest, AnIdleClientKeepsItsLease) {
  const ServerProcess server(OnCpu({"--session-lease", "2"}));
  const Tensor tensor = Client(server.address()).Upload(Floats({7}));
  std::this_thread::sleep_for(4s);
  EXPECT_THAT(tensor.Download().ToDoubles(), ElementsAre(7));
}

TEST(LimitsTest, ADroppedTensorMakesRoomForTheNextAtOnce) {
  const ServerProcess server(OnCpu({"--session-quota", "12MiB"}));
  const Client client(server.address());
  const Array eight_mib = Floats(std::vector<float>(2 << 20));
  std::optional<Tensor> held = client.Upload(eight_mib);
  EXPECT_THAT(ErrorOf([&] { client.Upload(eight_mib); }), FailsWith("QUOTA_EXCEEDED", "quota"));
  held.reset();
  for (int i = 0; i < 3; ++i) EXPECT_EQ(client.Upload(eight_mib).Type(), eight_mib.type());
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(client.Call("Neg", {Init{eight_mib.type(), "one"}}).Type(), eight_mib.type());
  }
}

}  // namespace
}  // namespace opserve::client
