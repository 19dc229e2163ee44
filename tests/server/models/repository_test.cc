#include <onnx/onnx_pb.h>

#include <thread>

#include "tests/server/models/serving_fixture.h"

namespace opserve::serving {
namespace {

namespace fs = std::filesystem;
using ::testing::AnyOf;
using ::testing::IsEmpty;

class RepositoryTest : public ServingTest {
 protected:
  // What the model adds to 0.
  float Amount(const std::string& name, const std::string& version = "") {
    ModelInferRequest request = RequestFor(name, {1, 2}, {0, 0});
    request.set_model_version(version);
    return FloatsOf(Infer(request)).at(0);
  }

  absl::Status Upload(const std::string& name, const std::string& config,
                      const std::map<std::string, std::string>& files) {
    inference::RepositoryModelLoadRequest request;
    request.set_model_name(name);
    (*request.mutable_parameters())["config"].set_string_param(config);
    for (const auto& [path, bytes] : files) {
      (*request.mutable_parameters())["file:" + path].set_bytes_param(bytes);
    }
    return server_->Handle(request).status();
  }
};

// AddModel, with its amounts in a file.
std::string AddModelWithDataAt(const std::string& location) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(AddModel(0)));
  onnx::TensorProto& weight = *model.mutable_graph()->mutable_initializer(0);
  weight.clear_float_data();
  weight.set_data_location(onnx::TensorProto::EXTERNAL);
  onnx::StringStringEntryProto& entry = *weight.add_external_data();
  entry.set_key("location");
  entry.set_value(location);
  return model.SerializeAsString();
}
const std::string kTwoFives("\0\0\xA0\x40\0\0\xA0\x40", 8);

TEST_F(RepositoryTest, ReadsAConfigurationAsPeopleWriteIt) {
  Put("größe 1", AddModel(3),
      "\xEF\xBB\xBF# Für die Produktion\r\nname: 'größe 1'\r\n"
      R"(platform: "onnxruntime_onnx"
         max_batch_size : 16;
         input [ { name: "x", data_type: TYPE_FP32, format: FORMAT_NONE, dims: [ 2 ] } ]
         output { name: "y" data_type: TYPE_FP32 dims: -1 }
         instance_group [ { count: 2, kind: KIND_CPU rate_limiter { resources [{ name: "R1" count: 4 }] } },
                          { kind: KIND_CPU } ]
         dynamic_batching { preferred_batch_size: [ 4, 8 ] max_queue_delay_microseconds: 100 }
         optimization { graph: { level: -1 } execution_accelerators {
           gpu_execution_accelerator : [ { name : "tensorrt"
             parameters { key: "precision_mode" value: "FP16" } } ] } }
         parameters { key: "intra_op_thread_count" value: { string_value: "0" } }
         response_cache { enable: true })");
  ASSERT_OK(Start());
  EXPECT_EQ(Amount("größe 1"), 3);
  EXPECT_EQ(ConfigOf("größe 1").max_batch_size(), 16);
  EXPECT_EQ(ConfigOf("größe 1").instance_group(1).kind(), inference::ModelInstanceGroup::KIND_CPU);
}

TEST_F(RepositoryTest, DerivesAConfigurationFromTheModel) {
  Put("batched", AddModel(1));
  Put("fixed", Onnx("(float[3,N] x) => (float[3,N] y) { y = Neg(x) }"));
  Put("whole", AddModel(1), R"(input { name: "x" data_type: TYPE_FP32 dims: [-1, 2] })");
  ASSERT_OK(Start());
  const inference::ModelConfig batched = ConfigOf("batched");
  EXPECT_EQ(batched.name(), "batched");
  EXPECT_EQ(batched.platform(), "onnxruntime_onnx");
  EXPECT_EQ(batched.max_batch_size(), 4);
  EXPECT_EQ(batched.instance_group(0).kind(), inference::ModelInstanceGroup::KIND_CPU);
  EXPECT_TRUE(batched.has_dynamic_batching());
  EXPECT_THAT(batched.input(0).dims(), ElementsAre(2));
  EXPECT_EQ(batched.output(0).data_type(), inference::TYPE_FP32);
  EXPECT_THAT(ShapeOf(Infer(RequestFor("batched", {10, 2}, std::vector<float>(20)))),
              ElementsAre(10, 2));
  EXPECT_EQ(ConfigOf("fixed").max_batch_size(), 0);
  EXPECT_THAT(ConfigOf("fixed").input(0).dims(), ElementsAre(3, -1));
  EXPECT_EQ(ConfigOf("whole").max_batch_size(), 0);
}

TEST_F(RepositoryTest, RefusesAModelByNameAndServesTheOthers) {
  const std::pair<std::string, std::string> cases[] = {
      {R"(platform: "ensemble" ensemble_scheduling { step [ { model_name: "a" model_version: -1
          input_map { key: "x" value: "x" } } ] })",
       "must list its inputs"},
      {"sequence_batching { iterative_sequence: true }", "iterative_sequence"},
      {R"(batch_input [{ kind: BATCH_ELEMENT_COUNT target_name: "n" }])", "batch_input"},
      {R"(backend: "python")", R"(backend "python")"},
      {"model_transaction_policy { decoupled: true }", "decoupled"},
      {R"(input { name: "x" data_type: TYPE_STRING dims: 2 })", "TYPE_STRING"},
      {"instance_group { kind: KIND_GPU }", "there is no GPU"},
      {"instance_group { gpus: 0 }", R"(instance_group "gpus": the cuda back end is unavailable)"},
      {"instance_group { kind: KIND_CPU gpus: 0 }", "has gpus, but its kind is KIND_CPU"},
      {R"(runtime: "model.py")", R"(runtime "model.py")"},
      {"\nmax_bach_size: 8", "max_bach_size"},
      {"max_batch_size: 8\ninput [ {", "line 2"},
      {"optimization { a {", "line 1, column 14: this brace is never closed"},
      {"# A comment ends with its line.\rmax_batch_size: -1", "negative"},
      {R"(output { name: "y" label_filename: "wide.txt" })", R"("wide.txt": it is UTF-16)"},
      {R"(output { name: "y" label_filename: "latin.txt" })", R"("latin.txt": it is not UTF-8)"},
      {"max_batch_size: 2 dynamic_batching { preferred_batch_size: 3 }", "preferred_batch_size"},
      {std::string("\xFF\xFEn\0", 4), "UTF-16"},
      {"default_model_filename: \"caf\xE9\"", "UTF-8"},
      {R"(name: "other")", R"(its name is "other")"},
      {R"(input { name: "z" })", R"(no input "z"; it has ["x"])"},
      {R"(input { name: "x" data_type: TYPE_INT32 dims: [-1, 2] })", "float32[-1,2]"},
      {R"(max_batch_size: 4 output { name: "y" dims: 3 })", "float32[-1,3]"},
      {R"(max_batch_size: 4 input { name: "x" dims: 3 reshape { shape: 2 } })", "reshaped"},
      {R"(output { name: "y" label_filename: "none.txt" })", "none.txt"},
      {R"(output { name: "y" label_filename: "../good/labels.txt" })", "outside"},
      {R"(default_model_filename: "../../good/1/model.onnx")", "there is no file"},
      {"version_policy { specific { versions: 7 } }", "asks for [7]"},
      {R"(model_warmup { name: "w" })", R"(model_warmup "w": input "x" is missing)"}};
  Put("good", AddModel(1));
  Write("good/labels.txt", "a\n");
  Write("bad/wide.txt", std::string("\xFF\xFEn\0", 4));
  Write("bad/latin.txt", "caf\xE9");
  for (const auto& [config, cause] : cases) {
    SCOPED_TRACE(config);
    Put("bad", AddModel(1), config);
    EXPECT_THAT(Start().message(), HasSubstr(cause));
    EXPECT_THAT(Index(), ElementsAre(HasSubstr(cause), "good 1 READY "));
    EXPECT_TRUE(absl::IsUnavailable(Infer(RequestFor("bad", {1, 2}, {0, 0})).status()));
    EXPECT_EQ(Amount("good"), 1);
    EXPECT_TRUE(server_->is_ready());
  }
  options_.strict_readiness = true;
  EXPECT_FALSE(Start().ok());
  EXPECT_FALSE(server_->is_ready());
}

TEST_F(RepositoryTest, SaysWhatIsWrongWithAModelsFiles) {
  Put("a", "not a model");
  Write("b/config.pbtxt", "");
  Write("c/1/model.plan", "");
  Put("d", Onnx("(float[N,2] x) => (float[N,2] y) <float[3] w = {1, 2, 3}> { y = Add(x, w) }"));
  Put("e", Onnx("(float[1,2] x) => (float[1,2] y) { y = Neg(x) }"), "max_batch_size: 8");
  Put("f", AddModel(1));
  fs::create_symlink("nowhere", root() / "f/config.pbtxt");
  Write("README.md", "");
  Write(".git/HEAD", "");
  EXPECT_FALSE(Start().ok());
  EXPECT_THAT(Index(), ElementsAre(HasSubstr("not an ONNX model"), HasSubstr("no version"),
                                   HasSubstr("1/model.onnx"), HasSubstr("Add"), HasSubstr("fixed"),
                                   HasSubstr(R"(cannot read "config.pbtxt")")));
}

TEST_F(RepositoryTest, FollowsTheVersionPolicy) {
  for (const char* folder : {"1", "2", "10", "011", "0", "-3", "12b"}) {
    Write(fs::path("m") / folder / "model.onnx", AddModel(std::stoi(folder)));
  }
  ASSERT_OK(Start());
  EXPECT_THAT(Index(), ElementsAre("m 10 READY "));
  const auto reload = [&](const std::string& policy) {
    Write("m/config.pbtxt", "version_policy: { " + policy + " }");
    EXPECT_OK(Load("m"));
    return Index();
  };
  EXPECT_THAT(reload("latest { num_versions: 2 }"), ElementsAre("m 2 READY ", "m 10 READY "));
  EXPECT_THAT(reload("specific { versions: [1, 5] }"), ElementsAre("m 1 READY "));
  EXPECT_EQ(reload("all {}").size(), 4);
  EXPECT_EQ(Amount("m", "0"), 0);
  EXPECT_EQ(Amount("m"), 10);
  EXPECT_EQ(Amount("m", "2"), 2);
  ModelInferRequest request = RequestFor("m", {1, 2}, {0, 0});
  request.set_model_version("three");
  EXPECT_THAT(Infer(request), FailsWith(Reason::kNetworkNotFound, "it serves 0, 1, 2, 10"));
}

TEST_F(RepositoryTest, FindsExternalDataOnlyBesideItsModel) {
  Put("beside", AddModelWithDataAt("./w.bin"));
  Write("beside/1/w.bin", kTwoFives);
  Write("folder/1/model.onnx/model.onnx", AddModelWithDataAt("data/w.bin"));
  Write("folder/1/model.onnx/data/w.bin", kTwoFives);
  Put("up", AddModelWithDataAt("../w.bin"));
  Write("up/w.bin", kTwoFives);
  EXPECT_THAT(Start(), FailsWith(Reason::kInvalidFile, "outside the model's folder"));
  EXPECT_EQ(Amount("beside"), 5);
  EXPECT_EQ(Amount("folder"), 5);
}

TEST_F(RepositoryTest, LoadsUploadsWithoutWritingThem) {
  ASSERT_OK(Start());
  ASSERT_OK(Upload(
      "m",
      R"({"backend": "onnxruntime", "maxBatchSize": 8, "optimization": {"graph": {"level": 1}},
                       "input": [{"name": "x", "data_type": "TYPE_FP32", "dims": ["2"]}],
                       "dynamic_batching": {"default_queue_policy": {"default_timeout_microseconds": 60000000000}}})",
      {{"3/model.onnx", AddModelWithDataAt("w.bin")}, {"3/w.bin", kTwoFives}}));
  EXPECT_EQ(Amount("m", "3"), 5);
  EXPECT_EQ(ConfigOf("m").max_batch_size(), 8);
  EXPECT_TRUE(fs::is_empty(root()));

  EXPECT_THAT(Upload("n", "", {{"1/model.onnx", AddModel(1)}}),
              FailsWith(Reason::kInvalidRequest, "config"));
  EXPECT_THAT(Upload("n", "{}", {{"../m/1/model.onnx", AddModel(1)}}),
              FailsWith(Reason::kInvalidFile, "outside"));
  EXPECT_THAT(Upload("n", "{", {{"1/model.onnx", AddModel(1)}}),
              FailsWith(Reason::kInvalidFile, "config"));
  EXPECT_THAT(Upload("n", R"({"model_operations": {"any": {}}})", {{"1/model.onnx", AddModel(1)}}),
              FailsWith(Reason::kUnsupported, "model_operations"));
  ASSERT_OK(Unload("m"));
  EXPECT_THAT(Index(), IsEmpty());
}

TEST_F(RepositoryTest, NoNameLeadsOutOfTheRepository) {
  Put("../outside", AddModel(1));
  Put("m", AddModel(1));
  ASSERT_OK(Start());
  for (const std::string& name : std::vector<std::string>{
           "../outside", (root() / "m").string(), "..", ".", "", "m/", "lost+found", {"m\0x", 3}}) {
    EXPECT_THAT(Load(name), FailsWith(Reason::kInvalidRequest, "name")) << name;
  }
  EXPECT_THAT(Load("absent"), FailsWith(Reason::kNetworkNotFound, "absent"));
  EXPECT_THAT(Index(), ElementsAre("m 1 READY "));
}

TEST_F(RepositoryTest, TheControlModeDecidesWhatLoads) {
  Put("a", AddModel(1));
  Put("b", AddModel(2));
  options_.startup_models = {"b"};
  ASSERT_OK(Start());
  EXPECT_THAT(Index(), ElementsAre("a  UNAVAILABLE not loaded", "b 1 READY "));
  ASSERT_OK(Load("a"));
  ASSERT_OK(Unload("b"));
  EXPECT_THAT(Index(), ElementsAre("a 1 READY ", "b  UNAVAILABLE unloaded"));
  EXPECT_TRUE(absl::IsNotFound(Infer(RequestFor("b", {1, 2}, {0, 0})).status()));

  options_.control_mode = ControlMode::kNone;
  ASSERT_OK(Start());
  EXPECT_THAT(Load("a"), FailsWith(Reason::kInvalidRequest, "--model-control-mode explicit"));
  EXPECT_THAT(Unload("a"), FailsWith(Reason::kInvalidRequest, "--model-control-mode explicit"));
  EXPECT_THAT(Index(), ElementsAre("a 1 READY ", "b 1 READY "));

  options_.repositories.push_back(root() / "absent");
  EXPECT_THAT(Start(), FailsWith(Reason::kInvalidFile, "absent"));
}

TEST_F(RepositoryTest, IsWarmBeforeItServes) {
  Put("m", AddModel(1), R"(max_batch_size: 8 model_warmup [
      { batch_size: 3 inputs { key: "x" value { data_type: TYPE_FP32 dims: 2 random_data: true } } },
      { batch_size: 5 inputs { key: "x" value { data_type: TYPE_FP32 dims: 2 input_data_file: "x" } } }])");
  Write("m/warmup/x", kTwoFives);
  ASSERT_OK(Start());
  EXPECT_EQ(MetricsOf("m").statistics.execution_count(), 0);
  const int64_t compiled = engine_.counters().plans_compiled;
  for (const int rows : {1, 3, 5}) {
    EXPECT_OK(Infer(RequestFor("m", {rows, 2}, std::vector<float>(2L * rows))));
  }
  EXPECT_EQ(engine_.counters().plans_compiled, compiled);
}

TEST_F(RepositoryTest, TwentyReloadsUnderEightCallersFailNoRequest) {
  Put("m", AddModel(1));
  ASSERT_OK(Start());
  std::atomic<int> replies = 0;
  std::vector<std::jthread> callers(8);
  for (int caller = 0; caller < 8; ++caller) {
    callers[caller] = std::jthread([&, x = 10.F * caller](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++replies) {
        EXPECT_THAT(FloatsOf(Infer(RequestFor("m", {1, 2}, {x, -x}))),
                    AnyOf(ElementsAre(x + 1, 1 - x), ElementsAre(x + 2, 2 - x)));
      }
    });
  }
  for (int reload = 1; reload <= 20; ++reload) {
    Await([&, before = replies.load()] { return replies > before + 8; });
    Put("m", AddModel(1 + reload % 2));
    EXPECT_OK(Load("m"));
    EXPECT_EQ(Amount("m"), 1 + reload % 2);
  }
  callers.clear();
  const inference::InferStatistics totals = MetricsOf("m").statistics.inference_stats();
  EXPECT_EQ(totals.success().count(), replies + 20);
  EXPECT_EQ(totals.fail().count(), 0);
}

TEST_F(RepositoryTest, AWaitingRequestFinishesOnTheOldWeights) {
  Put("m", AddModel(1),
      "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 3600000000 }");
  ASSERT_OK(Start());
  std::future<Reply> waiting = InferLater(RequestFor("m", {1, 2}, {0, 0}));
  AwaitQueued("m", 1);
  Put("m", AddModel(2), "max_batch_size: 8");
  ASSERT_OK(Load("m"));
  EXPECT_THAT(FloatsOf(waiting.get()), ElementsAre(1, 1));
  EXPECT_EQ(Amount("m"), 2);
}

TEST_F(RepositoryTest, AFailedReloadKeepsTheOldVersion) {
  Put("m", AddModel(1));
  ASSERT_OK(Start());
  Write("m/2/model.onnx", AddModel(2).substr(0, 30));
  EXPECT_THAT(Load("m"), FailsWith(Reason::kInvalidFile, "version 2"));
  EXPECT_EQ(Amount("m"), 1);
  EXPECT_THAT(Index(), ElementsAre(HasSubstr("m 1 READY the last reload failed")));
}

TEST_F(RepositoryTest, UnloadWaitsForRunningRequestsAndFreesTheWeights) {
  Put("m", AddModel(1));
  ASSERT_OK(Start());
  EXPECT_GT(host_.used_bytes(), 0);
  std::future<Reply> running = Hold(RequestFor("m", {1, 2}, {0, 0}));
  std::future<int64_t> used_after_unload = std::async(std::launch::async, [&] {
    EXPECT_OK(Unload("m"));
    return host_.used_bytes();
  });
  Await([&] { return server_->Metrics().empty(); });
  gate_.is_open = true;
  EXPECT_THAT(FloatsOf(running.get()), ElementsAre(1, 1));
  EXPECT_EQ(used_after_unload.get(), 0);
}

}  // namespace
}  // namespace opserve::serving
