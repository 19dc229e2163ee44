// Both sides of a comparison draw alike, and so does its reproducer.

#include "tests/kernels/diagnosis/fixture.h"

namespace opserve::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// x @ noise + more noise.
TestNetwork Noisy(const Dims& input_shape) {
  TestNetwork net;
  const std::string x = net.Input(Float32(input_shape));
  net.spec.inputs[0].type.shape = {4, 5};
  const std::string product =
      net.Op("onnx.MatMul", {x, net.Op("onnx.RandomNormal", {}, {{"shape", List({5, 3})}})});
  net.Op("onnx.Add", {product, net.Op("onnx.RandomUniformLike", {product})});
  return net;
}

TEST_F(DiagnosisTest, RandomOpsDoNotDiverge) {
  EXPECT_THAT(Findings(Compare(Noisy({4, 5}), {.backend = "cpu"})), IsEmpty());
  EXPECT_THAT(Findings(Compare(Noisy({4, 5}), {.backend = "cpu", .seed = 9})), IsEmpty());
  EXPECT_THAT(Findings(Compare(Noisy({2, 4, 5}), {.backend = "cpu", .vmap = Vmap{{0}, {0}}})),
              IsEmpty());
}

TEST_F(DiagnosisTest, TheReproducerOfAWrongDrawKeepsItsSeed) {
  fault_.strikes = [](const KernelRequest& request) { return Is<prim::Map>(request.primitive); };
  TestNetwork net;
  const std::string drawn = net.Op("onnx.RandomUniform", {}, {{"shape", List({7})}});
  const RunOptions options{.backend = "faulty", .seed = 9};
  EXPECT_THAT(Findings(Compare(net, options)), ElementsAre("wrong " + drawn));

  diagnosis::Reproducer reproducer = Reproduce(net, options);
  EXPECT_TRUE(reproducer.fails);
  reproducer.options.backend = "cpu";
  ASSERT_OK_AND_ASSIGN(const auto network, Network::Create(reproducer.network));
  ASSERT_OK_AND_ASSIGN(const RunResult mended, engine().Run(*network, {}, reproducer.options));
  EXPECT_TRUE(AllMatch(mended.outputs, reproducer.expected, {}));
}

}  // namespace
}  // namespace opserve::testing
