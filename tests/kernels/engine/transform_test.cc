// The ops Vjp and Vmap. EveryOpTest wraps each op in them once; here they nest, and are misused.

#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

using enum Reason;
using Tensors = std::vector<Tensor>;

// The attributes of a transform of `op`.
Attrs Wrapping(const std::string& op, const Attrs& inner = {}, Attrs own = {}) {
  own.emplace("op", Text(op));
  for (const auto& [name, attr] : inner) own.emplace("op." + name, attr);
  return own;
}

Tensor Floats(const Dims& shape, const std::vector<double>& values) {
  return Literal(Float32(shape), values);
}

Tensor Ints(const Dims& shape, const std::vector<double>& values) {
  return Literal({DType::kInt64, shape}, values);
}

class TransformTest : public EngineTest {
 protected:
  absl::StatusOr<Tensors> Call(const std::string& op, const Attrs& attrs, Tensors inputs,
                               const RunOptions& options = {.backend = "cpu"}) {
    ASSIGN_OR_RETURN(RunResult result, engine().RunOp(op, attrs, std::move(inputs), options));
    return std::move(result.outputs);
  }

  void ExpectGives(const std::string& op, const Attrs& attrs, const Tensors& inputs,
                   const Tensors& want) {
    for (const char* backend : {"cpu", "reference"}) {
      EXPECT_TRUE(AllMatch(Call(op, attrs, inputs, {.backend = backend}), want, {})) << backend;
    }
  }

  const Tensor x_ = Floats({2}, {3, 5}), ones_ = Floats({2}, {1, 1});
};

TEST_F(TransformTest, GradientsNestToAnyOrder) {
  Attrs attrs = Wrapping("Pow");
  Tensors inputs = {x_, Floats({}, {4}), ones_};
  for (const Tensor& derivative : {Floats({2}, {108, 500}), Floats({2}, {108, 300}),
                                   Floats({2}, {72, 120}), Floats({2}, {24, 24})}) {
    EXPECT_TRUE(AllMatch(Call("Vjp", attrs, inputs), Tensors{derivative}, {1e-5, 0}));
    attrs = Wrapping("Vjp", attrs);
    inputs.push_back(ones_);
  }
}

TEST_F(TransformTest, VmapOfVjpGivesAGradientForEachSampleAndVjpOfVmapTheirSum) {
  const Tensor samples = Floats({2, 1, 2}, {1, 2, 3, 4}), weight = Floats({2, 1}, {0, 0});
  const Tensors inputs = {samples, weight, Floats({2, 1, 1}, {1, 10})};
  const Attrs of_weight = {{"wrt", List({1})}};
  ExpectGives("Vmap",
              Wrapping("Vjp", Wrapping("MatMul", {}, of_weight), {{"mapped", List({0, 2})}}),
              inputs, {Floats({2, 2, 1}, {1, 2, 30, 40})});
  ExpectGives("Vjp", Wrapping("Vmap", Wrapping("MatMul"), of_weight), inputs,
              {Floats({2, 1}, {31, 42})});
}

TEST_F(TransformTest, VmapsNestAndMayHaveNoSlices) {
  const Attrs outer_product = Wrapping("Vmap", Wrapping("Mul", {}, {{"mapped", List({1})}}));
  ExpectGives("Vmap", outer_product, {x_, Floats({3}, {1, 2, 3})},
              {Floats({2, 3}, {3, 6, 9, 5, 10, 15})});
  ExpectGives("Vmap", outer_product, {Floats({0}, {}), x_}, {Floats({0, 2}, {})});
}

TEST_F(TransformTest, AStopHoldsUnderVmap) {
  ExpectGives("Vjp", Wrapping("Vmap", Wrapping("StopGradient")), {x_, ones_},
              {Floats({2}, {0, 0})});
}

TEST_F(TransformTest, AShapeMayComeFromAnInputUnlessThatIsMapped) {
  const Tensor x = Floats({2, 2}, {1, 2, 3, 4});
  ExpectGives("Vjp", Wrapping("onnx.Tile"), {x_, Ints({1}, {2}), Floats({4}, {1, 2, 3, 4})},
              {Floats({2}, {4, 6})});
  ExpectGives("Vmap", Wrapping("onnx.Tile"), {x, Ints({1}, {2})},
              {Floats({2, 4}, {1, 2, 1, 2, 3, 4, 3, 4})});
  EXPECT_THAT(
      Call("Vmap", Wrapping("onnx.Tile", {}, {{"mapped", List({1})}}), {x_, Ints({2, 1}, {2, 2})}),
      FailsWith(kInvalidVmap, "Vmap(onnx.Tile): a shape in it depends on the values"));
}

TEST_F(TransformTest, ACotangentMayStandWhereAnOptionalInputWould) {
  ExpectGives("Vjp", Wrapping("onnx.ReduceSum"), {x_, Floats({1}, {7})}, {Floats({2}, {7, 7})});
  ExpectGives("Vjp", Wrapping("onnx.Clip"), {x_, Ints({0}, {}), Floats({}, {4}), ones_},
              {Floats({2}, {1, 0})});
}

TEST_F(TransformTest, OnlyTheOutputsThatAreNamedHaveCotangents) {
  ExpectGives("Vjp", Wrapping("Split", {{"output_num", Number(2)}}, {{"of", List({1})}}),
              {x_, Floats({1}, {7})}, {Floats({2}, {0, 7})});
}

TEST_F(TransformTest, ForceFp16RoundsDataAndCotangentsButNoScale) {
  const RunOptions narrow{.backend = "cpu", .precision = Precision::kForceFp16};
  EXPECT_TRUE(AllMatch(
      Call("Vjp", Wrapping("Mul"), {x_, Floats({2}, {2049, 1}), Floats({2}, {1, 2049})}, narrow),
      Tensors{Floats({2}, {2048, 2048})}, {}));
  // As float16 the scale would be 2, and the result one longer.
  EXPECT_TRUE(
      AllMatch(Call("Vjp", Wrapping("onnx.Resize"),
                    {x_, Floats({0}, {}), Floats({1}, {1.9999}), Floats({3}, {0, 0, 0})}, narrow),
               Tensors{Floats({2}, {0, 0})}, {}));
}

TEST_F(TransformTest, AGradientSharesTheForwardPassOfItsNetwork) {
  TestNetwork net;
  const std::string x = net.Input(Float32({4, 9})), y = net.Op("Softmax", {x});
  net.Op("Vjp", {x, y}, Wrapping("Softmax"));
  EXPECT_EQ(std::ranges::count(StepNames(net), "Softmax"), 1);
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(TransformTest, AGradientChecksIndicesThoughItDropsTheGather) {
  EXPECT_THAT(Call("Vjp", Wrapping("Gather"), {x_, Ints({2}, {0, 2}), ones_}),
              FailsWith(kIndexOutOfRange, "indices"));
}

TEST_F(TransformTest, ErrorsNameTheOpAndTheCause) {
  const auto vjp = [&](const Attrs& own, Tensors inputs) {
    return Call("Vjp", Wrapping("Exp", {}, own), std::move(inputs));
  };
  EXPECT_THAT(Call("Vjp", {}, {x_}), FailsWith(kInvalidAttribute, "op is required"));
  EXPECT_THAT(Call("Vjp", Wrapping("exp"), {x_}), FailsWith(kUnknownOp, "did you mean \"Exp\""));
  EXPECT_THAT(Call("Vjp", Wrapping("onnx.If"), {x_}), FailsWith(kInvalidAttribute, "subgraphs"));
  EXPECT_THAT(vjp({{"op.axis", Number(0)}}, {x_, x_}),
              FailsWith(kInvalidAttribute, "Vjp(Exp): unknown attribute \"axis\""));
  EXPECT_THAT(vjp({}, {x_}), FailsWith(kInvalidRequest, "then a cotangent"));
  EXPECT_THAT(vjp({}, {x_, x_, x_}), FailsWith(kInvalidRequest, "the number given is 3"));
  EXPECT_THAT(vjp({{"wrt", List({1})}}, {x_, x_}), FailsWith(kInvalidAttribute, "op's 1 inputs"));
  EXPECT_THAT(vjp({{"wrt", List({0, 0})}}, {x_, x_}), FailsWith(kInvalidAttribute, "has 0 twice"));
  EXPECT_THAT(vjp({{"of", List({})}}, {x_}), FailsWith(kInvalidAttribute, "must not be empty"));
  EXPECT_THAT(vjp({{"of", List({1})}}, {x_, x_}), FailsWith(kInvalidAttribute, "op's 1 outputs"));
  EXPECT_THAT(vjp({{"outputs", Number(2)}}, {x_, x_}), FailsWith(kInvalidRequest, "which gives 1"));
  EXPECT_THAT(vjp({}, {x_, Floats({1}, {1})}), FailsWith(kShapeMismatch, "its shape, [2]"));
  EXPECT_THAT(Call("Vjp", Wrapping("Softmax"), {Ints({1}, {1}), x_}),
              FailsWith(kDtypeMismatch, "got int64"));

  const Attrs both = Wrapping("Add", {}, {{"mapped", List({0, 1})}});
  EXPECT_THAT(Call("Vmap", both, {x_}), FailsWith(kInvalidAttribute, "mapped must be positions"));
  EXPECT_THAT(Call("Vmap", both, {x_, Floats({}, {1})}), FailsWith(kInvalidVmap, "has no axis"));
  EXPECT_THAT(Call("Vmap", both, {x_, Floats({1}, {1})}), FailsWith(kInvalidVmap, "one size"));
  EXPECT_THAT(Call("Vmap", Wrapping("onnx.Clip", {}, {{"mapped", List({1})}}), {x_, Ints({0}, {})}),
              FailsWith(kDtypeMismatch, "got int64"));
}

TEST_F(TransformTest, NestingAndGrowthAreBounded) {
  Attrs mapped = Wrapping("Exp"), derived = Wrapping("Tanh");
  Tensors inputs = {x_, ones_};
  for (int depth = 1; depth < 16; ++depth) {
    mapped = Wrapping("Vmap", mapped);
    derived = Wrapping("Vjp", derived);
    inputs.push_back(ones_);
  }
  EXPECT_OK(Call("Vmap", mapped, {Floats(Dims(16, 1), {0})}));
  EXPECT_THAT(Call("Vmap", Wrapping("Vmap", mapped), {x_}), FailsWith(kLimitExceeded, "nest"));
  EXPECT_THAT(Call("Vjp", derived, inputs), FailsWith(kLimitExceeded, "nodes"));
}

}  // namespace
}  // namespace opserve::testing
