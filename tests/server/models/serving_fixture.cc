#include "tests/server/models/serving_fixture.h"

#include <google/protobuf/text_format.h>
#include <onnx/defs/parser.h>

#include <fstream>
#include <thread>

#include "kernels/cpu/backend.h"
#include "kernels/reference/backend.h"
#include "server/inference/core/response.h"
#include "tests/support/forwarding_backend.h"

namespace opserve::serving {
namespace {

namespace fs = std::filesystem;

class GatedBackend final : public testing::ForwardingBackend {
 public:
  GatedBackend(const Backend& inner, Gate& gate) : ForwardingBackend(inner), gate_(gate) {}

  int slot_count() const override { return 2; }

  KernelOr Prepare(const KernelRequest& request) const override {
    ASSIGN_OR_RETURN(const std::shared_ptr<Kernel> kernel, ForwardingBackend::Prepare(request));
    return MakeKernel(kernel->spec(), [this, kernel](const KernelArgs& args, Stream& stream) {
      const bool is_held = !gate_.is_open;
      ++gate_.arrivals;
      if (is_held) Await([&] { return gate_.is_open.load(); });
      if (gate_.loses_device) return Error(Reason::kDeviceLost, "an illegal address");
      if (gate_.on_pass) gate_.on_pass(args);
      return kernel->Run(args, stream);
    });
  }

 private:
  Gate& gate_;
};

EngineConfig GatedEngine(const Backend& cpu, Gate& gate) {
  EngineConfig config{.unavailable = {{"cuda", "there is no GPU"}}};
  config.backends.push_back(std::make_unique<GatedBackend>(cpu, gate));
  config.backends.push_back(reference::CreateBackend(cpu.device()));
  return config;
}

}  // namespace

std::string Onnx(const std::string& graph) {
  const std::string text = R"(<ir_version: 10, opset_import: ["": 18]> g )" + graph;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return model.SerializeAsString();
}

std::string AddModel(int amount) {
  return Onnx(fmt::format(
      "(float[N,2] x) => (float[N,2] y) <float[2] w = {{{0}, {0}}}> {{ y = Add(x, w) }}", amount));
}

ModelInferRequest ParseRequest(const std::string& text) {
  ModelInferRequest request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request)) << text;
  return request;
}

ModelInferRequest RequestFor(const std::string& model, const Dims& shape,
                             const std::vector<float>& values) {
  ModelInferRequest request;
  request.set_model_name(model);
  ModelInferRequest::InferInputTensor& input = *request.add_inputs();
  input.set_name("x");
  input.set_datatype("FP32");
  input.mutable_shape()->Assign(shape.begin(), shape.end());
  request.add_raw_input_contents(values.data(), values.size() * sizeof(float));
  return request;
}

std::vector<float> FloatsOf(const Reply& reply, int output) {
  EXPECT_OK(reply);
  if (!reply.ok()) return {};
  const std::string& bytes = reply->raw_output_contents(output);
  std::vector<float> values(bytes.size() / sizeof(float));
  std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
  return values;
}

Dims ShapeOf(const Reply& reply, int output) {
  EXPECT_OK(reply);
  if (!reply.ok()) return {};
  return {reply->outputs(output).shape().begin(), reply->outputs(output).shape().end()};
}

void Await(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "it never came to hold";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

ServingTest::ServingTest()
    : cpu_(cpu::CreateBackend(host_, /*thread_count=*/2)), engine_(GatedEngine(*cpu_, gate_)) {
  const char* test = ::testing::UnitTest::GetInstance()->current_test_info()->name();
  options_.repositories = {fs::path(::testing::TempDir()) / test / "modèles à servir"};
  fs::remove_all(root().parent_path());
  fs::create_directories(root());
}

void ServingTest::Write(const fs::path& path, std::string_view contents) const {
  fs::create_directories((root() / path).parent_path());
  std::ofstream(root() / path, std::ios::binary) << contents;
}

void ServingTest::Put(const std::string& name, const std::string& onnx,
                      const std::string& config) const {
  Write(name + "/1/model.onnx", onnx);
  if (!config.empty()) Write(name + "/config.pbtxt", config);
}

absl::Status ServingTest::Start() {
  ASSIGN_OR_RETURN(server_, InferenceServer::Create(options_, engine_, host_));
  return server_->Start();
}

absl::Status ServingTest::Load(const std::string& name) {
  inference::RepositoryModelLoadRequest request;
  request.set_model_name(name);
  return server_->Handle(request).status();
}

absl::Status ServingTest::Unload(const std::string& name) {
  inference::RepositoryModelUnloadRequest request;
  request.set_model_name(name);
  return server_->Handle(request).status();
}

Reply ServingTest::Infer(const ModelInferRequest& request, const RequestContext& request_context) {
  ModelInferRequest message = request;
  Reply reply;
  RETURN_IF_ERROR(server_->Infer(message, {}, request_context, [&](Response response) {
    reply = ToMessage(std::move(response));
    return reply.status();
  }));
  return reply;
}

std::future<Reply> ServingTest::InferLater(ModelInferRequest request,
                                           RequestContext request_context) {
  return std::async(std::launch::async, &ServingTest::Infer, this, std::move(request),
                    std::move(request_context));
}

std::future<Reply> ServingTest::Hold(ModelInferRequest request) {
  gate_.is_open = false;
  const int before = gate_.arrivals;
  std::future<Reply> reply = InferLater(std::move(request));
  Await([&] { return gate_.arrivals > before; });
  return reply;
}

std::vector<std::string> ServingTest::Index() {
  const auto index = server_->Handle(inference::RepositoryIndexRequest());
  std::vector<std::string> lines;
  for (const auto& model : index.value().models()) {
    lines.push_back(
        fmt::format("{} {} {} {}", model.name(), model.version(), model.state(), model.reason()));
  }
  return lines;
}

inference::ModelConfig ServingTest::ConfigOf(const std::string& name) {
  inference::ModelConfigRequest request;
  request.set_name(name);
  return server_->Handle(request).value().config();
}

ModelMetrics ServingTest::MetricsOf(const std::string& name) {
  for (const ModelMetrics& metrics : server_->Metrics()) {
    if (metrics.statistics.name() == name) return metrics;
  }
  ADD_FAILURE() << name << " is not served";
  return {};
}

void ServingTest::AwaitQueued(const std::string& name, int64_t count) {
  Await([&] { return MetricsOf(name).pending_requests == count; });
}

}  // namespace opserve::serving
