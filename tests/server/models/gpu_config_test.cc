// What a configuration means on a server with a GPU, which a renamed CPU back end stands for.

#include "kernels/reference/backend.h"
#include "tests/server/models/serving_fixture.h"
#include "tests/support/forwarding_backend.h"

namespace opserve::serving {
namespace {

class NamedBackend final : public testing::ForwardingBackend {
 public:
  NamedBackend(const Backend& inner, std::string_view name)
      : ForwardingBackend(inner), name_(name) {}

  std::string_view name() const override { return name_; }

 private:
  std::string_view name_;
};

class GpuConfigTest : public ServingTest {
 protected:
  absl::Status LoadOnGpu1(const std::string& config) {
    Put("m", AddModel(1), config);
    EngineConfig backends;
    for (const char* name : {"cuda", "cpu"}) {
      backends.backends.push_back(std::make_unique<NamedBackend>(*cpu_, name));
    }
    backends.backends.push_back(reference::CreateBackend(host_));
    Engine engine(std::move(backends));
    options_.config_rules.gpu = 1;
    ASSIGN_OR_RETURN(const auto server, InferenceServer::Create(options_, engine, host_));
    return server->Start();
  }
};

std::string TensorRt(std::string_view key, std::string_view value) {
  return fmt::format(R"(optimization {{ execution_accelerators {{ gpu_execution_accelerator [
      {{ name: "tensorrt" parameters {{ key: "{}" value: "{}" }} }} ] }} }})",
                     key, value);
}

TEST_F(GpuConfigTest, GpusMayNameOnlyTheServers) {
  EXPECT_OK(LoadOnGpu1("instance_group { kind: KIND_GPU gpus: 1 }"));
  EXPECT_THAT(LoadOnGpu1("instance_group { kind: KIND_GPU gpus: 0 }"),
              FailsWith(Reason::kUnsupported, "gpus [0], but this server uses only GPU 1"));
  EXPECT_THAT(LoadOnGpu1("instance_group [{ gpus: 1 }, { gpus: [1, 2] }]"),
              FailsWith(Reason::kUnsupported, "gpus [1, 2]"));
}

TEST_F(GpuConfigTest, WhatWouldChangeTritonsResultsThereIsRefused) {
  const std::string half = TensorRt("precision_mode", "FP16");
  const std::string by_capability = R"(cc_model_filenames { key: "9.0" value: "other.onnx" })";
  EXPECT_THAT(LoadOnGpu1(half), FailsWith(Reason::kUnsupported, R"(precision_mode "FP16")"));
  EXPECT_THAT(LoadOnGpu1(TensorRt("trt_int8_enable", "1")),
              FailsWith(Reason::kUnsupported, "trt_int8_enable"));
  EXPECT_THAT(LoadOnGpu1(by_capability), FailsWith(Reason::kUnsupported, "cc_model_filenames"));

  EXPECT_OK(LoadOnGpu1(TensorRt("precision_mode", "FP32")));
  EXPECT_OK(LoadOnGpu1(half + R"(parameters { key: "precision" value { string_value: "tf32" } })"));
  EXPECT_OK(LoadOnGpu1(half + by_capability + "instance_group { kind: KIND_CPU }"));
}

}  // namespace
}  // namespace opserve::serving
