// A repository in a folder of the test's own, and an InferenceServer on it.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "kernels/engine/engine.h"
#include "server/inference/core/inference_server.h"
#include "tests/support/status_testing.h"

namespace opserve::serving {

using inference::ModelInferRequest;
using Reply = absl::StatusOr<inference::ModelInferResponse>;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;

// The bytes of an ONNX file, from a graph in ONNX's text syntax.
std::string Onnx(const std::string& graph);
// y = x + amount, on float[N,2].
std::string AddModel(int amount);

// From protobuf's text format.
ModelInferRequest ParseRequest(const std::string& text);
// With one raw input, "x", of float32.
ModelInferRequest RequestFor(const std::string& model, const Dims& shape,
                             const std::vector<float>& values);
// Of an output. A reply that failed fails the test.
std::vector<float> FloatsOf(const Reply& reply, int output = 0);
Dims ShapeOf(const Reply& reply, int output = 0);

// Waits until `condition` holds, for far longer than it should need.
void Await(const std::function<bool()>& condition);

// Every kernel of the cpu back end passes it first.
struct Gate {
  std::atomic<bool> is_open = true;
  std::atomic<int> arrivals = 0;
  std::atomic<bool> loses_device = false;
  std::function<void(const KernelArgs&)> on_pass;
};

class ServingTest : public ::testing::Test {
 protected:
  ServingTest();

  std::filesystem::path root() const { return options_.repositories.front(); }
  // `path` is in the repository.
  void Write(const std::filesystem::path& path, std::string_view contents) const;
  // Writes version 1 and, unless it is empty, the configuration.
  void Put(const std::string& name, const std::string& onnx, const std::string& config = "") const;

  // Starts a server with `options_`, in place of any earlier one.
  absl::Status Start();
  absl::Status Load(const std::string& name);
  absl::Status Unload(const std::string& name);
  Reply Infer(const ModelInferRequest& request, const RequestContext& request_context = {});
  std::future<Reply> InferLater(ModelInferRequest request, RequestContext request_context = {});
  // Closes the gate, and returns once the request is held there.
  std::future<Reply> Hold(ModelInferRequest request);

  // "name version state reason" for each entry.
  std::vector<std::string> Index();
  inference::ModelConfig ConfigOf(const std::string& name);
  ModelMetrics MetricsOf(const std::string& name);
  void AwaitQueued(const std::string& name, int64_t count);

  Gate gate_;
  HostDevice host_{{.limit_bytes = int64_t{256} << 20}};
  std::unique_ptr<Backend> cpu_;
  Engine engine_;
  ServingOptions options_{.control_mode = ControlMode::kExplicit, .startup_models = {"*"}};
  std::unique_ptr<InferenceServer> server_;
};

}  // namespace opserve::serving
