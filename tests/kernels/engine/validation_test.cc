// Bad networks and bad calls get an error that names the node and the cause.

#include "kernels/ops/registry.h"
#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

using enum Reason;
using ValidationTest = EngineTest;

constexpr int64_t kLargest = INT32_MAX;

struct BadCall {
  std::string op;
  Types inputs;
  Attrs attrs;
  Reason reason;
  std::string words;
};

TEST_F(ValidationTest, EachBrokenRuleIsNamed) {
  const TensorType image = Float32({1, 4, 5, 5}), volume = Float32({1, 1, 4, 4, 4});
  const TensorType weight = Float32({2, 4, 3, 3}), four = Float32({4});
  const BadCall calls[] = {
      {"Resize", {four}, {}, kUnknownOp, "did you mean \"onnx.Resize\"?"},
      {"Relu", {four}, {}, kUnknownOp, "did you mean \"ReLU\"?"},
      {"Neg", {four, four}, {}, kInvalidRequest, "the inputs are x"},
      {"Concat", {}, {}, kInvalidRequest, "the inputs are x..."},
      {"Neg", {four}, {{"axis", Number(0)}}, kInvalidAttribute, "the op has none"},
      {"Cast", {four}, {}, kInvalidAttribute, "dtype is required"},
      {"Cast", {four}, {{"dtyp", Text("int8")}}, kInvalidAttribute, "did you mean \"dtype\"?"},
      {"Erf", {{DType::kInt32, {1}}}, {}, kDtypeMismatch, "got int32"},
      {"Add", {{DType::kBool, {}}, {DType::kBool, {}}}, {}, kDtypeMismatch, "bool and bool"},
      {"Add", {{DType::kUint16, {}}, four}, {}, kDtypeMismatch, "uint16 and float32"},
      {"Conv2D", {image, weight.WithDType(DType::kFloat16)}, {}, kDtypeMismatch, "weight must"},
      {"Conv2D", {image, weight, four}, {}, kShapeMismatch, "bias must have the shape [2]"},
      {"Conv2D", {image, weight}, {{"group", Number(2)}}, kShapeMismatch, "group=2 needs 8"},
      {"Conv2D", {image, weight}, {{"stride", Number(1.5)}}, kInvalidAttribute, "got 1.5"},
      {"Conv2D", {image, weight}, {{"stride", List({1, 1, 1})}}, kInvalidAttribute, "stride"},
      {"Conv2D", {image, weight}, {{"dilation", Number(kLargest)}}, kSizeOverflow, "dilation"},
      {"Conv2D",
       {image, weight},
       {{"pad_mode", Text("pad")}, {"padding", Number(kLargest)}},
       kSizeOverflow,
       "overflows"},
      {"Conv2D", {image.WithDim(0, 0), weight}, {}, kShapeMismatch, "x must not be empty"},
      {"Conv3D", {volume, volume}, {{"data_format", Text("NHWC")}}, kInvalidAttribute, "NCDHW"},
      {"Conv3DTranspose",
       {volume, volume},
       {{"output_padding", Number(1)}},
       kInvalidAttribute,
       "output_padding"},
      {"MaxPool", {image}, {{"pad_mode", Text("pad")}}, kInvalidAttribute, "one of valid, same"},
      {"MaxPool3D", {volume}, {{"ceil_mode", {true}}}, kInvalidAttribute, "ceil_mode"},
      {"AvgPool3D",
       {volume},
       {{"pad_mode", Text("pad")}, {"padding", Number(1)}},
       kInvalidAttribute,
       "padding must be below"},
      {"BatchNorm", {image, four, four, four, Float32({3})}, {}, kShapeMismatch, "variance"},
      {"BatchNorm",
       {image, four, four, four, four},
       {{"epsilon", Number(0)}},
       kInvalidAttribute,
       "epsilon"},
      {"MatMul", {Float32({2, 3}), Float32({2, 3})}, {}, kShapeMismatch, "inner sizes"},
      {"MatMul", {image, image}, {}, kShapeMismatch, "rank 2,"},
      {"ReduceMax", {Float32({2, 0})}, {}, kShapeMismatch, "empty along axis 1"},
      {"Concat", {image, weight}, {}, kShapeMismatch, "input 1 is float32[2,4,3,3]"},
      {"Flatten", {Float32({})}, {}, kShapeMismatch, "rank 1 or more"},
      {"Reshape", {four}, {{"shape", List({-1, 0})}}, kInvalidAttribute, "does not fit"},
      {"Reshape",
       {four},
       {{"shape", List({kLargest, kLargest, kLargest})}},
       kInvalidAttribute,
       "does not fit"},
      {"Transpose", {Float32({2, 2})}, {{"perm", List({1, -1})}}, kInvalidAttribute, "each axis"},
      {"Padding",
       {Float32({1 << 20, 1})},
       {{"pad_dim_size", Number(kLargest)}},
       kSizeOverflow,
       "overflows"},
  };
  for (const auto& [op, inputs, attrs, reason, words] : calls) {
    const absl::Status status = Network::OfOneOp(op, attrs, inputs).status();
    EXPECT_THAT(status, FailsWith(reason, words));
    EXPECT_THAT(status, FailsWith(reason, op));
  }
}

TEST_F(ValidationTest, BadWiringIsNamed) {
  const auto create = [](std::vector<NodeSpec> nodes) {
    return Network::Create({{{"x", Float32({2})}}, {}, std::move(nodes), {"y"}});
  };
  EXPECT_OK(create({{"Neg", {"a"}, {"y"}}, {"Abs", {"x"}, {"a"}}}));
  EXPECT_THAT(create({{"Neg", {"a"}, {"y"}}, {"Abs", {"y"}, {"a"}}}),
              FailsWith(kInvalidNetwork, "cycle"));
  EXPECT_THAT(
      create({{"Neg", {"z"}, {"y"}}}),
      FailsWith(kInvalidNetwork, "node 0 (Neg, output \"y\"): its input \"z\" is not defined"));
  EXPECT_THAT(create({{"Neg", {"x"}, {"x"}}}), FailsWith(kInvalidNetwork, "defined twice"));
  EXPECT_THAT(create({{"Neg", {"x"}, {"a"}}}), FailsWith(kInvalidNetwork, "output \"y\""));
  EXPECT_THAT(create({{"Neg", {"x"}, {"y", "z"}}}), FailsWith(kInvalidNetwork, "names 2 outputs"));
}

TEST_F(ValidationTest, DynamicSizesAreCheckedAtEachRun) {
  TestNetwork net;
  net.Op("Add", {net.Input(Float32({2})), net.Parameter(Float32({3}))});
  net.spec.inputs[0].type.shape = {kDynamic};
  ASSERT_OK(net.Create());
  const absl::Status status = RunGraph(net, {}).status();
  EXPECT_THAT(status, FailsWith(kShapeMismatch, "node 0 (Add, output \"v0\")"));
  EXPECT_EQ(Details(status), (std::map<std::string, std::string>{
                                 {"node", "0"}, {"op", "Add"}, {"reason", "SHAPE_MISMATCH"}}));
  net.inputs[0] = RandomTensor({DType::kInt8, {3}}, 1);
  EXPECT_THAT(RunGraph(net, {}), FailsWith(kDtypeMismatch, "input \"x0\""));
}

TEST_F(ValidationTest, ABadVmapNamesItsField) {
  const std::pair<Vmap, std::string> faults[] = {
      {{{0, 0}, {0}}, "vmap: in_axes needs one entry"},
      {{{std::nullopt}, {0}}, "vmap: in_axes must map"},
      {{{2}, {0}}, "vmap: in_axes[0]"},
      {{{0}, {}}, "vmap: out_axes needs one entry"},
      {{{0}, {-3}}, "vmap: out_axes[0]"},
      {{{0}, {0}, 5}, "one size"},
  };
  for (const auto& [vmap, words] : faults) {
    EXPECT_THAT(engine().RunOp("Neg", {}, {RandomTensor(Float32({2, 3}), 1)}, {.vmap = vmap}),
                FailsWith(kInvalidVmap, words));
  }
}

TEST_F(ValidationTest, EveryOpAndAttributeIsDocumented) {
  for (const OpDef& op : AllOps()) {
    EXPECT_THAT(std::string(op.schema.doc), ::testing::EndsWith(".")) << op.schema.name;
    for (const AttrSchema& attribute : op.schema.attributes) {
      EXPECT_THAT(attribute.doc, ::testing::EndsWith(".")) << attribute.name;
    }
  }
}

}  // namespace
}  // namespace opserve::testing
