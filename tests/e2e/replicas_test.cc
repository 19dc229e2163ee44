// The library against several real servers, which restart, and from many threads.

#include <grpcpp/server_builder.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <atomic>
#include <csignal>
#include <future>

#include "client/process/unix_socket.h"
#include "proto/opserve/v1/service.grpc.pb.h"
#include "tests/client/lib/sample_workload.h"
#include "tests/client/lib/testing.h"
#include "tests/e2e/cli_process.h"
#include "tests/e2e/server_process.h"

namespace opserve::client {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::ElementsAre;

// Keeps its address through restarts. Its model "add" gives x + [number, 20].
class Replica {
 public:
  explicit Replica(int number, std::vector<std::string> flags = {}) : flags_(std::move(flags)) {
    fs::create_directory(folder_ / "models");
    flags_.insert(flags_.end(), {"--backend", "cpu", "--model-repository", folder_ / "models",
                                 "--model-control-mode", "explicit"});
    Start();
    const std::string weights = "[" + std::to_string(number) + ", 20]";
    const fs::path file = WriteScratch("add.json", SampleWorkload({{"[10, 20]", weights}}));
    const CliResult saved =
        RunCaptured(CliCommand({"models", "save", file, "--name", "add", "--server", address()}));
    EXPECT_EQ(saved.exit_code, 0) << saved;
    flags_.insert(flags_.end(), {"--load-model", "add"});
  }
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica() { fs::remove_all(folder_); }

  std::string address() const { return "unix:" + (folder_ / "grpc").string(); }

  void Restart(int signal) {
    server_->process().Signal(signal);
    server_->process().Wait(120s);
    Start();
  }

 private:
  void Start() {
    server_.emplace(ServerProcess::Options{.flags = flags_});
    fs::remove(folder_ / "grpc");
    fs::create_symlink(server_->address().substr(std::size("unix:") - 1), folder_ / "grpc");
  }

  const fs::path folder_ = MakeSocketFolder();
  std::vector<std::string> flags_;
  std::optional<ServerProcess> server_;
};

// The number of the replica that answers.
int Ask(const Replicas& replicas, float value) {
  const Array x({1, 2}, std::vector<float>{0, value});
  const std::vector<double> y = replicas.Infer("add", {{"x", x}}).at("y").ToDoubles();
  EXPECT_EQ(y.at(1), value + 20);
  return static_cast<int>(y.at(0));
}

TEST(ReplicasTest, TwoServersShareAHundredInferences) {
  const Replica first(0), second(1);
  const Replicas replicas(first.address() + "," + second.address());
  std::vector<int> counts(2);
  for (int i = 0; i < 100; ++i) ++counts.at(Ask(replicas, i));
  EXPECT_THAT(counts, ::testing::Each(::testing::Ge(30)));
  EXPECT_THAT(ErrorOf([&] { replicas.Infer("add", {{"x", Floats({1})}}); }),
              ::testing::Optional(::testing::Property(&Error::code, Code::kInvalidArgument)));
}

TEST(ReplicasTest, NoInferenceFailsWhileTheyRestartInTurn) {
  Replica first(0), second(1);
  const Replicas replicas(first.address() + "," + second.address());
  std::atomic<int> answered_last = -1;
  std::jthread caller([&](const std::stop_token& stop) {
    for (int i = 0; i < 100'000 && !stop.stop_requested(); ++i) {
      EXPECT_NO_THROW(answered_last = Ask(replicas, i));
      std::this_thread::sleep_for(2ms);
    }
  });
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const int number : {0, 1}) {
      (number == 0 ? first : second).Restart(signal);
      answered_last = -1;
      ASSERT_TRUE(Eventually([&] { return answered_last == number; }));
    }
  }
}

TEST(ReplicasTest, AShortConnectionAgeLosesNoOpAndNoHandle) {
  const Replica first(0, {"--max-connection-age", "1"}), second(1, {"--max-connection-age", "1"});
  const Client client(first.address() + "," + second.address());
  const Tensor one = client.Upload(Floats({1}));
  Tensor sum = client.Upload(Floats({0}));
  int count = 0;
  // Across several ages with the stream busy, and then with it idle long enough to be closed.
  for (const auto pause : {10ms, 2500ms}) {
    for (const auto end = std::chrono::steady_clock::now() + 3s;
         std::chrono::steady_clock::now() < end;) {
      sum = client.Call("Add", {sum, one});
      if (++count % 10 == 0) {
        EXPECT_THAT(sum.Download().ToDoubles(), ElementsAre(count));
      }
      std::this_thread::sleep_for(pause);
    }
  }
  EXPECT_THAT(sum.Download().ToDoubles(), ElementsAre(count));
}

TEST(ReplicasTest, AHandleFromBeforeARestartSaysSo) {
  Replica replica(0);
  const Client client(replica.address(), {.max_attempts = 60});
  const Tensor old = client.Upload(Floats({1}));
  replica.Restart(SIGKILL);
  const Tensor others = Client(replica.address()).Upload(Floats({2}));
  const auto says_so = FailsWith("SESSION_EXPIRED", "restarted");
  EXPECT_THAT(ErrorOf([&] { old.Download(); }), says_so);
  EXPECT_THAT(ErrorOf([&] { client.Call("Neg", {old}).Wait(); }), says_so);
}

// Of this process's connections to `port`.
std::vector<int> TcpUserTimeouts(int port) {
  std::vector<int> timeouts;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    sockaddr_in6 peer{};  // IPv4's has its port in the same place.
    socklen_t size = sizeof(peer);
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size) != 0) continue;
    if (ntohs(peer.sin6_port) != port) continue;
    size = sizeof(int);
    getsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeouts.emplace_back(), &size);
  }
  return timeouts;
}

TEST(ReplicasTest, TcpGivesUpOnOneThatAcknowledgesNothing) {
  v1::OpService::Service unimplemented;
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterService(&unimplemented)
                          .BuildAndStart();
  const Replicas replicas("127.0.0.1:" + std::to_string(port));
  EXPECT_THROW(Ask(replicas, 0), Error);
  EXPECT_THAT(TcpUserTimeouts(port), ElementsAre(20'000));
}

TEST(ThreadsTest, SixteenThreadsShareOneClient) {
  const Replica replica(0);
  const Replicas replicas(replica.address());
  const Client client = replicas.Connect();
  const Network network = client.OpenModel("add");
  const Tensor shared = client.Upload(Floats({0.5}));
  const auto work = [&](int thread) {
    for (int call = 0; call < 200; ++call) {
      const auto value = static_cast<float>(thread * 1000 + call);
      if (call % 4 == 0) {
        EXPECT_EQ(Ask(replicas, value), 0);
      } else if (call % 4 == 1) {
        const Array x({1, 2}, std::vector<float>{value, 0});
        EXPECT_THAT(network.Run({{"x", x}}).outputs.at("y").ToDoubles(), ElementsAre(value, 20));
      } else {
        const Operand x = call % 4 == 2 ? Operand(Floats({value})) : client.Upload(Floats({value}));
        EXPECT_THAT(client.Call("Add", {x, shared}).Download().ToDoubles(),
                    ElementsAre(value + 0.5));
      }
    }
  };
  std::vector<std::future<void>> threads(16);
  for (int i = 0; i < 16; ++i) threads[i] = std::async(std::launch::async, work, i);
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace
}  // namespace opserve::client
