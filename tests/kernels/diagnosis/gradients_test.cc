// `compare` on backward graphs.

#include "tests/kernels/diagnosis/fixture.h"

namespace opserve::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// A small network, and then its gradients from the last op back.
TestNetwork BackwardNetwork() {
  TestNetwork net;
  const std::string x = net.Input(Float32({2, 3, 7, 7})), w = net.Input(Float32({5, 3, 2, 2}));
  const Attrs window = {{"kernel_size", Number(2)}, {"stride", Number(2)}};
  const std::string conv = net.Op("Conv2D", {x, w}), tanh = net.Op("Tanh", {conv});
  const std::string pool = net.Op("AvgPool", {tanh}, window);
  std::string gradient =
      net.Op("Vjp", {pool, net.Input(Float32({2, 5, 3, 3}))}, {{"op", Text("Softmax")}});
  gradient =
      net.Op("Vjp", {tanh, gradient},
             {{"op", Text("AvgPool")}, {"op.kernel_size", Number(2)}, {"op.stride", Number(2)}});
  gradient = net.Op("Vjp", {conv, gradient}, {{"op", Text("Tanh")}});
  net.spec.outputs = {
      net.Op("Vjp", {x, w, gradient}, {{"op", Text("Conv2D")}}),
      net.Op("Vjp", {x, w, gradient}, {{"op", Text("Conv2D")}, {"wrt", List({1})}})};
  return net;
}

TEST_F(DiagnosisTest, ABackwardPassIsClean) {
  EXPECT_THAT(Findings(Compare(BackwardNetwork(), {.backend = "cpu"})), IsEmpty());
}

TEST_F(DiagnosisTest, AFaultInAGradientIsLaidToItsNode) {
  TestNetwork net;
  const std::string x = net.Input(Float32({4, 6})), w = net.Input(Float32({6, 5}));
  net.Op("Vjp", {x, w, net.Op("MatMul", {x, w})}, {{"op", Text("MatMul")}, {"wrt", List({1})}});
  fault_ = {[](const KernelRequest& request) {
    return Is<prim::MatMul>(request.primitive) && request.output.dim(0) == 6;
  }};
  EXPECT_THAT(Findings(Compare(net, {.backend = "faulty"})), ElementsAre("wrong v1"));
}

TEST_F(DiagnosisTest, AFaultUnderVmapIsLaidToItsNode) {
  TestNetwork net;
  const std::string x = net.Op("Tanh", {net.Input(Float32({3, 4, 6}))});
  net.Op("Vmap", {x, net.Input(Float32({6, 5}))}, {{"op", Text("MatMul")}});
  EXPECT_THAT(Findings(Compare(net, {.backend = "cpu"})), IsEmpty());
  fault_ = {[](const KernelRequest& request) { return Is<prim::MatMul>(request.primitive); }};
  EXPECT_THAT(Findings(Compare(net, {.backend = "faulty"})), ElementsAre("wrong v1"));
}

}  // namespace
}  // namespace opserve::testing
