#include "kernels/plugin/loader.h"

#include <gmock/gmock.h>

namespace opserve::plugin {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const char* Succeed(const OpserveCall*) { return nullptr; }

// A right plugin, for a test to spoil.
struct Sample {
  OpserveAttrDef attr = {"mode", OPSERVE_WORD, "\"a\"", "", "a, b"};
  OpserveOp op = {"Mine", "", "x, i: index, [bias]", "float32, int8", &attr, 1};
  OpserveKernel kernels[2] = {{"Mine", OPSERVE_CUDA, "first", nullptr, Succeed},
                              {"Tanh", OPSERVE_CPU, "second", nullptr, Succeed}};
  OpservePlugin plugin = {OPSERVE_PLUGIN_VERSION, "sample", kernels, 2, &op, 1};
};

std::string Refusal(const absl::Status& status) {
  return HasReason(status, Reason::kInvalidFile) ? std::string(status.message())
                                                 : "not refused as a file";
}

TEST(LoaderTest, DescribesWhatEachKernelDoes) {
  const Sample sample;
  PluginSet plugins;
  ASSERT_EQ(plugins.Add(sample.plugin), absl::OkStatus());
  EXPECT_THAT(plugins.Describe(), ElementsAre("plugin sample: first adds Mine on cuda",
                                              "plugin sample: second replaces Tanh on cpu"));
}

TEST(LoaderTest, NamesEachMistakeInADeclaration) {
  const std::pair<void (*)(Sample&), const char*> mistakes[] = {
      {[](Sample& s) { s.plugin.name = nullptr; }, "the name of the plugin must be"},
      {[](Sample& s) { s.plugin.name = "a\nb"; }, R"(got "a\nb")"},
      {[](Sample& s) { s.plugin.kernel_count = 0; }, "it has no kernels"},
      {[](Sample& s) { s.plugin.kernel_count = -1; }, "its count of kernels is -1"},
      {[](Sample& s) { s.plugin.ops = nullptr; }, "its count of ops is 1, but they are NULL"},
      {[](Sample& s) { s.op.name = "ReLU"; }, R"(op "ReLU": a built-in op has that name)"},
      {[](Sample& s) { s.op.inputs = ""; }, "inputs must be a list"},
      {[](Sample& s) { s.op.inputs = "[x]"; }, "inputs must be a list"},
      {[](Sample& s) { s.op.inputs = "x, [y], z"; }, "inputs must be a list"},
      {[](Sample& s) { s.op.inputs = "x: complex"; }, "inputs must be a list"},
      {[](Sample& s) { s.op.dtypes = "float32, half"; }, "dtypes must list some of bool,"},
      {[](Sample& s) { s.op.doc = "caf\xe9"; }, "doc must be UTF-8"},
      {[](Sample& s) { s.attr.words = nullptr; }, "attribute mode: it lists no words"},
      {[](Sample& s) { s.attr.default_json = "a"; }, "default_json must be one of a, b, as JSON"},
      {[](Sample& s) { s.attr.kind = OPSERVE_INTEGERS; }, "must be a list of integers"},
      {[](Sample& s) { s.kernels[0].op = "Exp"; }, R"(op "Mine": it has no kernel)"},
      {[](Sample& s) { s.kernels[1].op = "Tanhh"; }, R"(did you mean "Tanh"?)"},
      {[](Sample& s) { s.kernels[1].op = "onnx.TopK"; },
       "onnx.TopK has 2 outputs, but its max_outputs is 0"},
      {[](Sample& s) { s.kernels[1].op = "onnx.If"; }, "onnx.If runs subgraphs"},
      {[](Sample& s) { s.kernels[1].max_outputs = -1; }, "its max_outputs is -1"},
      {[](Sample& s) { s.op.outputs = "a, b, c"; }, "Mine has 3 outputs, but its max_outputs is 0"},
      {[](Sample& s) { s.op.outputs = ""; }, "outputs must be a list"},
      {[](Sample& s) { s.op.outputs = "a, [b]"; }, "outputs must be a list"},
      {[](Sample& s) { s.plugin.version = 1; }, "it is for version 1 of the plugin interface"},
      {[](Sample& s) { s.kernels[1].run = nullptr; }, R"(kernel "second": its run is NULL)"},
      {[](Sample& s) { s.kernels[1].backend = OPSERVE_REFERENCE; }, "its reference stays"},
      {[](Sample& s) { s.kernels[1] = s.kernels[0]; }, "first already runs Mine on cuda"},
  };
  for (const auto& [spoil, message] : mistakes) {
    Sample sample;
    spoil(sample);
    EXPECT_THAT(Refusal(PluginSet().Add(sample.plugin)), HasSubstr(message));
  }
}

TEST(LoaderTest, TwoPluginsMayShareAnOpButNotAddItTwice) {
  const Sample first;
  Sample second;
  second.plugin.name = "other";
  second.plugin.kernel_count = 1;
  second.kernels[0].backend = OPSERVE_CPU;
  PluginSet clashing, sharing;
  ASSERT_EQ(clashing.Add(first.plugin), absl::OkStatus());
  EXPECT_THAT(Refusal(clashing.Add(second.plugin)),
              HasSubstr("plugin sample has already added it"));

  second.plugin.op_count = 0;
  ASSERT_EQ(sharing.Add(first.plugin), absl::OkStatus());
  EXPECT_EQ(sharing.Add(second.plugin), absl::OkStatus());
}

TEST(LoaderTest, SaysWhyAFileIsNoPlugin) {
  const auto load = [](const char* file) { return Refusal(PluginSet().Load(file)); };
  EXPECT_THAT(load("tests/kernels/plugin/absent.so"), HasSubstr("No such file"));
  EXPECT_THAT(load("libm.so.6"), HasSubstr("No such file"));
  EXPECT_THAT(load("tests/kernels/plugin/not_a_plugin.c"), HasSubstr("invalid ELF header"));
  EXPECT_THAT(load("tests/kernels/plugin/no_symbol.so"),
              HasSubstr("does not define opserve_plugin"));
  EXPECT_THAT(
      load("tests/kernels/plugin/other_version.so"),
      HasSubstr(R"(plugin "tests/kernels/plugin/other_version.so": it is for version 999)"));
}

}  // namespace
}  // namespace opserve::plugin
