// The promises of docs/numerics.md, in each convolution kernel, at a size that reaches it.

#include <cmath>
#include <functional>

#include "tests/kernels/cpu/conv/conv_case.h"
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/support/awkward_values.h"
#include "tests/support/misleading_weights.h"

namespace opserve::testing {
namespace {

using ConvNumericsTest = CpuTest;
INSTANTIATE_CPU_TESTS(ConvNumericsTest);

struct KernelCase {
  std::string_view kernel;
  ConvCase conv;
};

std::vector<KernelCase> EveryKernel() {
  const auto layer = [](int64_t groups, int64_t in, int64_t out, const Dims& image,
                        int64_t size = 3, bool channels_last = false) {
    return ConvCase{.groups = groups,
                    .in_channels = in,
                    .out_channels = out,
                    .image = image,
                    .window = SquareWindow(static_cast<int>(image.size()), size, 1, size / 2),
                    .channels_last = channels_last,
                    .allow_winograd = true};
  };
  ConvCase strided = layer(3, 1, 1, {20, 41});
  strided.window.stride = {3, 3};
  const auto line = [&](int64_t width, int64_t taps, int64_t dilation) {
    ConvCase c = layer(1, 33, 35, {1, width});
    const Dims pads = {0, taps / 2 * dilation};
    c.window = {{1, taps}, {1, 1}, {1, dilation}, pads, pads};
    return c;
  };
  return {{"tiles of 4x4", layer(1, 33, 35, {27, 29})},
          {"tiles of 2x2", layer(1, 70, 70, {2, 95})},
          {"tiles of 1x4", line(2311, 3, 1)},
          {"tiles of 1x4", line(997, 7, 2)},
          {"Winograd 3x3x3", layer(1, 32, 32, {3, 11, 11})},
          {"along the height", layer(1, 3, 34, {90, 99})},
          {"along the height", layer(1, 3, 18, {3, 42, 45})},
          {"product 3x3", layer(1, 40, 20, {9, 9})},
          {"row-major product", layer(1, 300, 20, {7, 9}, 1)},
          {"oneDNN", layer(2, 16, 16, {9, 9})},
          {"channels-last depthwise", layer(20, 1, 1, {9, 15}, 5, true)},
          {"in place", layer(3, 1, 1, {20, 41})},
          {"in place", strided},
          {"depthwise 5x5", layer(3, 1, 1, {20, 41}, 5)},
          {"direct", layer(1, 2, 5, {3, 9, 21})}};
}

Tensor Changed(const Tensor& tensor, const std::function<double(double)>& change) {
  std::vector<double> values = tensor.ToValues();
  for (double& value : values) value = change(value);
  return Tensor::FromValues(tensor.type(), values).value();
}

Tensor Scaled(const TensorType& type, int exponent) {
  return Changed(RandomTensor(type, 3), [=](double value) { return std::ldexp(value, exponent); });
}

TEST_P(ConvNumericsTest, NanInfinitiesAndOutliersReachOnlyTheirWindows) {
  ConvDice dice(1);
  for (auto [kernel, c] : EveryKernel()) {
    for (const auto& [kind, activation] :
         {std::pair(Awkward::kNonFinite, Activation(Opcode::kRelu)),
          {Awkward::kNonFinite, Activation(Opcode::kRelu6)},
          {Awkward::kOutlier, Activation(Opcode::kHardSwish)}}) {
      c.dtype = kFloatDTypes[dice.Between(0, 2)];
      c.epilogue = {dice.Between(0, 1) == 1, dice.Between(0, 1) == 1, activation};
      const Tensor x = AwkwardTensor(c.input_type(), kind, dice.Between(0, 999));
      EXPECT_TRUE(c.Matches(backend(), kernel, x));
    }
  }
}

TEST_P(ConvNumericsTest, AWindowOfZerosGivesZero) {
  for (auto [kernel, c] : EveryKernel()) {
    c.tolerance = {.rtol = 0.5};
    EXPECT_TRUE(c.Matches(backend(), kernel, AwkwardTensor(c.input_type(), Awkward::kSparse, 2)));
  }
}

// Added first, the bias would round each term to an even number.
TEST_P(ConvNumericsTest, SmallIntegersSumExactlyEvenBesideALargeBias) {
  for (auto [kernel, c] : EveryKernel()) {
    const TensorType bias{c.dtype, {c.groups * c.out_channels}};
    c.weights = AwkwardTensor(c.weight_type(), Awkward::kSmallIntegers, 3);
    c.bias = Changed(RandomTensor(bias, 0), [](double value) { return value > 0 ? 0x1.8p24 : 0; });
    c.epilogue.bias = kernel != "oneDNN";  // The compiler gives no kernel such a constant.
    c.tolerance = Tolerance{};
    const Tensor x = AwkwardTensor(c.input_type(), Awkward::kSmallIntegers, 4);
    EXPECT_TRUE(c.Matches(backend(), kernel, x));
  }
}

// Only the first channel has input, so some sums are of nothing but very small weights.
TEST_P(ConvNumericsTest, TermsOfOneSignKeepIt) {
  for (auto [kernel, c] : EveryKernel()) {
    c.weights = Changed(RandomTensor(c.weight_type(), 5), [](double v) { return std::pow(v, 8); });
    c.tolerance = {.rtol = 1e-4};
    int64_t i = 0;
    const Tensor x = Changed(RandomTensor(c.input_type(), 6), [&](double value) {
      return i++ < Product(c.image) && value > 0 ? 1 : 0;
    });
    EXPECT_TRUE(c.Matches(backend(), kernel, x));
  }
}

// As in a causal convolution, whose zeros hide what comes later.
TEST_P(ConvNumericsTest, ZerosOfAMaskedFilterHideTheirPixels) {
  for (auto [kernel, c] : EveryKernel()) {
    int64_t i = 0;
    const int64_t taps = Product(c.window.size);
    c.weights = Changed(RandomTensor(c.weight_type(), 7),
                        [&](double value) { return i++ % taps > taps / 2 ? 0 : value; });
    c.tolerance = {.rtol = 0.5};
    i = 0;
    const Tensor x = Changed(RandomTensor(c.input_type(), 8), [&](double) {
      const int64_t pixel = i++, row = pixel / c.image.back(), column = pixel % c.image.back();
      const bool is_in_row = row % 3 == 1 || c.image[0] == 1;
      return pixel < Product(c.image) && is_in_row && column % 3 == 1 ? 1 : 0;
    });
    EXPECT_TRUE(c.Matches(backend(), kernel, x));
  }
}

TEST_P(ConvNumericsTest, PixelsThatAddLittleToASumLeaveNoResidueInIt) {
  for (auto [kernel, c] : EveryKernel()) {
    if (!kernel.starts_with("tiles") && kernel != "along the height") continue;
    for (const auto& [name, x, weights, tolerance] :
         MisleadingConvs(c.input_type(), c.weight_type())) {
      // Several pixels of 10^20 in one window may cancel.
      if (c.image.size() == 3 && tolerance.atol > 0) continue;
      c.weights = weights;
      c.tolerance = tolerance;
      EXPECT_TRUE(c.Matches(backend(), kernel, x)) << name;
    }
  }
}

TEST_P(ConvNumericsTest, TheEndsOfTheRangeOverflowNoSooner) {
  for (auto [kernel, c] : EveryKernel()) {
    for (const auto& [of_x, of_weights] : {std::pair(125, -20), {-20, 125}}) {
      c.weights = Scaled(c.weight_type(), of_weights);
      c.tolerance = {.atol = std::ldexp(1e-3, of_x + of_weights)};
      EXPECT_TRUE(c.Matches(backend(), kernel, Scaled(c.input_type(), of_x)));
    }
  }
}

TEST_P(ConvNumericsTest, AWeightThatIsNotFiniteMakesNanOfPadding) {
  for (auto [kernel, c] : EveryKernel()) {
    c.weights = Sprinkled(c.weight_type(), c.weight_type().element_count() / 2 + 1, {INFINITY});
    c.epilogue.activation = Activation(Opcode::kRelu);
    EXPECT_TRUE(c.Matches(backend(), kernel));
  }
}

TEST_P(ConvNumericsTest, AnImageGivesTheSameBitsAloneAndInABatch) {
  for (const auto& [in, out, side] :
       {std::array<int64_t, 3>{32, 32, 16}, {128, 128, 9}, {3, 32, 60}}) {
    const TensorType images{DType::kFloat32, {4, in, side, side}};
    TestGraph graph;
    graph.allow_winograd = true;
    const Value x = graph.Feed(AwkwardTensor(images, Awkward::kOutlier, 9));
    const Value w = graph.RandomConstant({DType::kFloat32, {out, in, 3, 3}});
    const prim::Conv conv{SquareWindow(2, 3, 1, 1)};
    const Value alone = graph.Conv(conv, {graph.Slice(x, 0, 2, 1), w});
    const Value together = graph.Slice(graph.Conv(conv, {x, w}), 0, 2, 1);
    const GraphRun run = RunGraph(backend(), graph, {alone, together}).value();
    EXPECT_TRUE(TensorsMatch(run.outputs[0], run.outputs[1], {})) << in;
  }
}

// If the guard sent them all to the direct method, no bit would differ.
void ExpectAdmitted(const Backend& backend, const Tensor& weights, int64_t side) {
  const TensorType image{DType::kFloat32, {1, weights.type().dim(1), side, side}};
  const auto run = [&](double corner) {
    std::vector<double> x = RandomTensor(image, 1).ToValues();
    x[0] = corner;
    TestGraph graph;
    graph.allow_winograd = true;
    const Value y =
        graph.Conv({SquareWindow(2, 3, 1, 1)},
                   {graph.Feed(Tensor::FromValues(image, x).value()), graph.Constant(weights)});
    // The corner's tile holds these rows, but their windows do not hold the corner.
    return RunGraph(backend, graph, {graph.Slice(y, 2, 2, 2)})->outputs[0];
  };
  const Tensor admitted = run(1), rejected = run(NAN);
  EXPECT_FALSE(TensorsMatch(admitted, rejected, {}));
  EXPECT_TRUE(TensorsMatch(admitted, rejected, {.atol = 1e-3}));
}

TEST_P(ConvNumericsTest, TheGuardAdmitsOrdinaryTiles) {
  for (const auto& [in, side] : {std::array<int64_t, 2>{32, 32}, {3, 100}}) {
    for (const DType stored : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      SCOPED_TRACE(fmt::format("{} channels of {}", in, NameOf(stored)));
      const TensorType type{DType::kFloat32, {32, in, 3, 3}};
      const Tensor weights =
          Changed(RandomTensor({stored, type.shape}, 2), [](double v) { return v / 16; });
      ExpectAdmitted(backend(), Tensor::FromValues(type, weights.ToValues()).value(), side);
    }
  }
}

TEST_P(ConvNumericsTest, TheGuardJudgesEachTileOfALine) {
  for (const int64_t taps : {3, 5, 11}) {
    const TensorType line{DType::kFloat32, {1, 64, 1, 700}};
    const auto run = [&](double first) {
      std::vector<double> x = RandomTensor(line, 1).ToValues();
      x[0] = first;
      TestGraph graph;
      graph.allow_winograd = true;
      const Value y = graph.Conv({{{1, taps}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}},
                                 {graph.Feed(Tensor::FromValues(line, x).value()),
                                  graph.RandomConstant({DType::kFloat32, {64, 64, 1, taps}})});
      // The rest of the first tile, and the tiles after it.
      return RunGraph(backend(), graph, {graph.Slice(y, 3, 1, 3), graph.Slice(y, 3, 4, 600)})
          ->outputs;
    };
    const std::vector<Tensor> admitted = run(1), rejected = run(NAN);
    EXPECT_FALSE(TensorsMatch(admitted[0], rejected[0], {})) << taps;
    EXPECT_TRUE(TensorsMatch(admitted[0], rejected[0], {.atol = 1e-3})) << taps;
    EXPECT_TRUE(TensorsMatch(admitted[1], rejected[1], {})) << taps;
  }
}

// Without the guard, what the other outputs of its tile read would round into such an output.
TEST_P(ConvNumericsTest, AWindowInThePaddingOfALineGivesZero) {
  const ConvCase c{.in_channels = 33,
                   .out_channels = 35,
                   .image = {1, 1401},
                   .window = {{1, 5}, {1, 1}, {1, 1}, {0, 7}, {0, 7}}};
  TestGraph graph;
  graph.allow_winograd = true;
  const Value y = graph.Conv(
      {c.window}, {graph.RandomInput(c.input_type()), graph.RandomConstant(c.weight_type())});
  for (const int64_t start : {int64_t{0}, c.output_type().dim(3) - 3}) {
    EXPECT_TRUE(MatchesReference(backend(), graph, graph.Slice(y, 3, start, 3), {}, "1x4"));
  }
}

TEST_P(ConvNumericsTest, TheGuardAdmitsALayerWithDeadChannels) {
  int64_t i = 0;
  const Tensor weights = Changed(RandomTensor({DType::kFloat32, {32, 32, 3, 3}}, 2), [&](double v) {
    const int64_t channel = i++ / 9 % 32;
    return channel == 0 ? 0 : channel == 7 ? 1e-9 * v : v;
  });
  ExpectAdmitted(backend(), weights, 32);
}

}  // namespace
}  // namespace opserve::testing
