// How nodes of ONNX Runtime's own ops load. tests/workloads/onnx/microsoft has the ops' values.

#include "tests/server/import/import_fixture.h"

namespace opserve::client {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

using MicrosoftTest = ImportTest;

// The values of these three tests are those of ONNX Runtime 1.26.
TEST_F(MicrosoftTest, ItsNormsLoadInTheDefaultDomainOfAnOldOpset) {
  const auto run = [&](const std::string& node) {
    return Run(Model(11, "(float[1,2] x, float[2] g) => (float[] y) { y = " + node + "(x, g) }"))
        .ToDoubles();
  };
  EXPECT_THAT(run("LayerNormalization<epsilon=0.75>"), Pointwise(DoubleNear(1e-6), {-0.5, 1.0}));
  EXPECT_THAT(run("SimplifiedLayerNormalization<epsilon=1.5, stash_type=1>"),
              Pointwise(DoubleNear(1e-6), {0.5, 2.0}));
}

TEST_F(MicrosoftTest, InputsAndOutputsMayBeLeftOutAnywhere) {
  EXPECT_THAT(Run(Model(13, R"((float[1,1,2] x, float[2] g) => (float[] sum) {
                      y, "", "", sum = com.microsoft.SkipLayerNormalization(x, x, g, "", g) })"))
                  .ToDoubles(),
              ElementsAre(3, 6));
}

TEST_F(MicrosoftTest, OlderNamesLoadAsTheOpsThatReplacedThem) {
  const auto run = [&](const std::string& node) {
    return Run(Model(13, "(float[2,2] x) => (float[] y) { y = com.microsoft." + node + " }"))
        .ToDoubles();
  };
  EXPECT_THAT(run("Trilu<upper=0>(x)"), ElementsAre(1, 0, 3, 4));
  EXPECT_THAT(run("TransposeMatMul<transA=1>(x, x)"), ElementsAre(10, 14, 14, 20));
}

TEST_F(MicrosoftTest, EachOutputHasItsOwnDTypeForTheNodesThatFollow) {
  const auto model = [](const std::string& use) {
    return Model(13, R"((float[3,2] table, float[2] g, int32[1,2] ids) => (float[] y) {
        e, n = com.microsoft.EmbedLayerNormalization<mask_index_type=1>(
            ids, "", table, table, "", g, g, ids) y = )" +
                         use + " }");
  };
  EXPECT_EQ(ToString(Run(model("Sigmoid(e)")).type()), "float32[1,2,2]");
  EXPECT_THAT(LoadError(model("Sigmoid(n)")), FailsWith("INVALID_NETWORK", "got int32"));
}

TEST_F(MicrosoftTest, WhatIsNotImplementedIsRefusedByName) {
  const std::pair<const char*, const char*> faults[] = {
      {"y = com.microsoft.BeamSearch(x)", "ops: com.microsoft.BeamSearch"},
      {"y = com.microsoft.nchwc.Conv(x, x)", "ops: com.microsoft.nchwc.Conv"},
      {"y = BiasGelu(x, x)", "ops: BiasGelu"},
      {"y = com.microsoft.Attention<num_heads=1, past_present_share_buffer=1>(x, x)",
       "Attention.past_present_share_buffer"},
      {"y = com.microsoft.Attention(x, x)", "Attention.num_heads"},
      {R"(y = com.microsoft.MultiHeadAttention<num_heads=1>(x, x, x, "", "", "", x, x, "", x))",
       "its input cache_indirection is not supported"},
      {R"(y = com.microsoft.FusedConv<activation="Swirl">(x, x))", "FusedConv.activation"},
      {R"(y = com.microsoft.BiasAdd(x, "", x))", "its input bias is missing"},
      {"y, z = com.microsoft.Gelu(x)", "from 1 to 1 outputs, got 2"},
  };
  for (const auto& [nodes, words] : faults) {
    EXPECT_THAT(LoadError(Model(13, absl::StrCat("(float[2] x) => (float[] y) {", nodes, "}"))),
                FailsWith("INVALID_NETWORK", words));
  }
}

}  // namespace
}  // namespace opserve::client
