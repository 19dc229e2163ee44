// Products of bytes and of 16-bit floats, with the processor's own instructions and with AVX-512's
// dot products emulated.

#include <gmock/gmock.h>

#include <cmath>

#include "kernels/ir/fused_product.h"
#include "kernels/ops/lib/quantize.h"
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using enum DType;
using enum Opcode;

class PrecisionTest : public CpuTest {
 protected:
  ~PrecisionTest() override { cpu::EmulateDotProducts(false); }

  static void WithAndWithoutDotProducts(const std::function<void()>& check) {
    for (const bool is_emulated : {false, true}) {
      SCOPED_TRACE(is_emulated ? "emulated" : "native");
      cpu::EmulateDotProducts(is_emulated);
      check();
    }
  }
};
INSTANTIATE_CPU_TESTS(PrecisionTest);

Value Drawn(TestGraph& graph, const TensorType& type, RandomCases& random, int64_t low,
            int64_t high) {
  std::vector<double> values(type.element_count());
  for (double& value : values) value = static_cast<double>(random.Between(low, high));
  return graph.Constant(type, values);
}

Window Square(int64_t taps, int64_t stride, int64_t pad) {
  return {{taps, taps}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
}

// Without VNNI, sums of pairs and of whole steps are kept in 16 bits where the weights allow.
TEST_P(PrecisionTest, NoSumOfBytesSaturatesAtAnySizeOfWeight) {
  WithAndWithoutDotProducts([&] {
    constexpr int64_t kDepth = 200;
    for (const double weight :
         {-128, -65, -64, -33, -17, -16, -9, -2, 1, 4, 8, 16, 32, 63, 64, 65, 127}) {
      for (const auto [dtype, x] : {std::pair{kUint8, 255.0}, {kInt8, 127.0}, {kInt8, -128.0}}) {
        TestGraph graph;
        const Value w = graph.Constant({kInt8, {kDepth, 40}}, std::vector(kDepth * 40, weight));
        const Value a = graph.Constant({dtype, {13, kDepth}}, std::vector(13 * kDepth, x));
        const Value y = graph.MatMul(a, w, kInt32);
        ASSERT_OK_AND_ASSIGN(const GraphRun run, RunGraph(backend(), graph, {y}));
        ASSERT_THAT(run.outputs[0].ToValues(), ::testing::Each(kDepth * x * weight))
            << x << " by " << weight;
      }
    }
  });
}

TEST_P(PrecisionTest, BytesMultiplyExactlyWhateverTheirRange) {
  WithAndWithoutDotProducts([&] {
    RandomCases random;
    for (int i = 0; i < 40; ++i) {
      const int64_t rows = random.Between(1, 40), depth = random.Between(1, 300),
                    columns = random.Between(6, 90);
      const int64_t largest = (2 << i % 7) - 1;
      TestGraph graph;
      const Value a = graph.RandomInput({random.OneIn(2) ? kInt8 : kUint8, {rows, depth}});
      const Value y = graph.MatMul(
          a, Drawn(graph, {kInt8, {depth, columns}}, random, -largest, largest), kInt32);
      ASSERT_TRUE(MatchesReference(backend(), graph, y, {}, "integer product")) << "case " << i;
    }
  });
}

TEST_P(PrecisionTest, ConvolutionsOfBytesAreExact) {
  WithAndWithoutDotProducts([&] {
    RandomCases random;
    for (int i = 0; i < 30; ++i) {
      const int64_t taps = 1 + i % 3, groups = i % 5 == 0 ? 8 : 1,
                    channels = random.Between(1, groups > 1 ? 2 : 21);
      TestGraph graph;
      const Value x = graph.RandomChannelsLastInput(
          {i % 2 == 0 ? kInt8 : kUint8, {2, groups * channels, 9, 7}});
      const int64_t largest = (16 << i % 4) - 1;
      const Value w = Drawn(graph, {kInt8, {8 * random.Between(1, 3), channels, taps, taps}},
                            random, -largest, largest);
      const Value y = graph.Conv({Square(taps, random.Between(1, 2), random.Between(0, 1)), groups},
                                 {x, w}, kInt32);
      ASSERT_TRUE(MatchesReference(backend(), graph, y, {})) << "case " << i;
    }
  });
}

// round((sums - by column) * by row + by element), as bytes.
TEST_P(PrecisionTest, ATailRequantisesTheSums) {
  const Program tail{{{kInput, kInt32, 0},
                      {kInput, kInt32, 1},
                      {kSub, kInt32, 0, 1},
                      {kCast, kFloat32, 2},
                      {kInput, kFloat32, 2},
                      {kMul, kFloat32, 3, 4},
                      {kInput, kFloat32, 3},
                      {kAdd, kFloat32, 5, 6},
                      {kRound, kFloat32, 7},
                      {kCast, kUint8, 8}}};
  WithAndWithoutDotProducts([&] {
    RandomCases random;
    for (int i = 0; i < 12; ++i) {
      const int64_t rows = random.Between(1, 150), columns = random.Between(6, 300);
      TestGraph graph;
      const Values inputs = {graph.RandomInput({kUint8, {rows, 5}}),
                             Drawn(graph, {kInt8, {5, columns}}, random, -1, 1),
                             Drawn(graph, {kInt32, {1, columns}}, random, -99, 99),
                             graph.RandomInput({kFloat32, {rows, 1}}),
                             graph.RandomInput({kFloat32, {rows, columns}})};
      const Value y = graph.Add(composites::FusedProduct{prim::MatMul{}, tail}.ToComposite(),
                                inputs, {kUint8, {rows, columns}});
      ASSERT_TRUE(MatchesReference(backend(), graph, y, {}, "integer product")) << "case " << i;
    }
  });
}

TEST_P(PrecisionTest, SixteenBitOperandsGiveFloat32Sums) {
  WithAndWithoutDotProducts([&] {
    RandomCases random;
    for (int i = 0; i < 24; ++i) {
      // The first are too large for the cache, and so stay in 16 bits on every processor.
      const int64_t depth = i < 4 ? 1031 : random.Between(1, 200),
                    columns = i < 4 ? 1100 : random.Between(1, 90);
      const DType narrow = i % 2 == 0 ? kFloat16 : kBFloat16;
      TestGraph graph;
      const Value a = graph.RandomInput(
          {i / 2 % 2 == 0 ? narrow : kFloat32, {random.Between(1, i < 4 ? 7 : 40), depth}});
      const Value y = graph.MatMul(a, graph.RandomConstant({narrow, {depth, columns}}), kFloat32);
      ASSERT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(kFloat32, depth)))
          << "case " << i;
    }
  });
}

TEST_P(PrecisionTest, RowsAreQuantisedAsTheBodyDoes) {
  for (const int64_t size : {1, 7, 64, 385}) {
    TestGraph graph;
    std::vector<double> values = RandomTensor({kFloat32, {9, size}}, 1).ToValues();
    std::fill_n(values.begin(), size, 0);
    for (int64_t i = size; i < 2 * size; ++i) values[i] = -std::abs(values[i]);
    const ops::Quantized rows =
        ops::QuantizeRows({graph, graph.Constant({kFloat32, {9, size}}, values)});
    for (const ops::Expr result : {rows.values, rows.by.scale, rows.by.zero_point.value()}) {
      EXPECT_TRUE(MatchesReference(backend(), graph, result.value(), {}, "quanti")) << size;
    }
  }
}

}  // namespace
}  // namespace opserve::testing
