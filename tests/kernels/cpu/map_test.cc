#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "kernels/ops/lib/special.h"
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cpu/scalar_cases.h"
#include "tests/kernels/cpu/shared_cases.h"
#include "tests/support/awkward_values.h"

namespace opserve::testing {
namespace {

using MapTest = CpuTest;
INSTANTIATE_CPU_TESTS(MapTest);

using enum Opcode;

// Every pattern of a 16-bit float. For the others, each binade with both signs and the specials.
Tensor WholeRange(DType dtype) {
  if (IsFloat16Bit(dtype)) {
    Tensor tensor = Tensor::Allocate({dtype, {1 << 16}}).value();
    const std::span<uint16_t> bits = tensor.elements<uint16_t>();
    std::iota(bits.begin(), bits.end(), 0);
    return tensor;
  }
  std::vector<double> values{NAN, 0, INFINITY, std::numeric_limits<float>::max(), 88.72, 88.73};
  for (int i = -149 * 16; i < 128 * 16; ++i) values.push_back(std::exp2(i / 16.0));
  for (int i = 1; i < 2200; ++i) values.push_back(i * 0.05);
  for (int i = -40; i < 40; ++i) values.push_back(1 + std::ldexp(i, -24));
  for (int i = 1; i < 1000; ++i) values.push_back(i * i * std::numbers::pi / 2);
  for (const double value : std::vector(values)) values.push_back(-value);
  return TensorOf({dtype, {std::ssize(values)}}, values);
}

// Relative to the result, down to the spacing of the subnormals.
Tolerance FewRoundings(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return {.rtol = 0x1p-10, .atol = 0x1p-24};
    case DType::kBFloat16: return {.rtol = 0x1p-7, .atol = 0x1p-133};
    case DType::kFloat32: return {.rtol = 4e-7, .atol = 0x1p-149};
    default: return {.rtol = 1e-15, .atol = 1e-300};
  }
}

// Feeds each pair of `values` to a binary opcode.
Value OnAllPairs(TestGraph& graph, Opcode opcode, DType dtype, const std::vector<double>& values) {
  const int64_t count = std::ssize(values);
  const Value column = graph.Feed(TensorOf({dtype, {count, 1}}, values));
  return graph.Binary(opcode, column, graph.Feed(TensorOf({dtype, {count}}, values)));
}

TEST_P(MapTest, FunctionsAreAccurateOverTheWholeRange) {
  for (const DType dtype : kFloatDTypes) {
    for (const Opcode opcode :
         {kNeg, kAbs, kHardSwish, kSqrt, kExp, kLog, kTanh, kSigmoid, kGelu, kErf, kSin, kCos}) {
      TestGraph graph;
      const Value y = graph.Unary(opcode, graph.Feed(WholeRange(dtype)));
      Tolerance tolerance = FewRoundings(dtype);
      // In the negative tail, the formula itself cancels in float64.
      if (opcode == kGelu) tolerance = {tolerance.rtol * 10, std::max(tolerance.atol, 1e-14)};
      EXPECT_TRUE(MatchesReference(backend(), graph, y, tolerance)) << NameOf(opcode);
    }
  }
}

TEST_P(MapTest, RarerFunctionsAreAccurateOverTheWholeRange) {
  for (const Opcode opcode :
       {kAcos, kAcosh, kAsin, kAsinh, kAtan, kAtanh, kCosh, kErfc, kExpm1, kLog1p, kSinh, kTan}) {
    TestGraph graph;
    const Value y = graph.Unary(opcode, graph.Feed(WholeRange(DType::kFloat32)));
    EXPECT_TRUE(MatchesReference(backend(), graph, y, {.rtol = 6e-7, .atol = 0x1p-149}))
        << NameOf(opcode);
  }
}

TEST_P(MapTest, FittedSpecialFunctionsAreWithinOnePlace) {
  for (size_t i = 0; OperandCount(static_cast<SpecialFunction>(i)) == 1; ++i) {
    TestGraph graph;
    const ops::Expr y = ops::RoundedSpecial(static_cast<SpecialFunction>(i),
                                            {graph, graph.Feed(WholeRange(DType::kFloat32))});
    EXPECT_TRUE(MatchesReference(backend(), graph, y.value(), {0x1p-23, 0x1p-149}, "piecewise fit"))
        << kSpecialFunctionNames[i];
  }
}

TEST_P(MapTest, PowersThatAFloatHoldsAreExact) {
  TestGraph graph;
  const Value x = graph.Feed(TensorOf({DType::kFloat32, {6}}, {10, -3, 49, 0.25, 7, 0x1p-140}));
  const Value y = graph.Feed(TensorOf({DType::kFloat32, {6}}, {10, 15, 0.5, -1.5, 8, 0.5}));
  EXPECT_THAT(RunGraph(backend(), graph, {graph.Binary(kPow, x, y)}).value().outputs[0].ToValues(),
              ::testing::ElementsAre(1e10, -14348907, 7, 8, 5764801, 0x1p-70));
}

TEST_P(MapTest, OneLoopOverALargeTensorBroadcasts) {
  for (const Dims& small : {Dims{1, 1, 17}, Dims{1, 53, 1}, Dims{301, 1, 1}, Dims{1, 53, 17}}) {
    TestGraph graph;
    const Value y = graph.Binary(kSub, graph.RandomInput({DType::kFloat32, small}),
                                 graph.RandomInput({DType::kFloat32, {301, 53, 17}}));
    EXPECT_TRUE(MatchesReference(backend(), graph, y, {})) << fmt::format("{}", small);
  }
}

TEST_P(MapTest, CastsToIntegersSaturateOverTheWholeRange) {
  for (const DType dtype : {DType::kBool, DType::kInt32, DType::kInt64, DType::kFloat64}) {
    TestGraph graph;
    const Value y = graph.Cast(graph.Feed(WholeRange(DType::kFloat32)), dtype);
    EXPECT_TRUE(MatchesReference(backend(), graph, y, {})) << NameOf(dtype);
  }
}

TEST_P(MapTest, EveryFunctionInEveryDType) { CheckScalarFunctions(backend()); }

TEST_P(MapTest, IntegersAtTheirEdges) { CheckIntegerEdges(backend()); }

TEST_P(MapTest, SelectIgnoresWhatItDoesNotChoose) { CheckSelect(backend()); }

TEST_P(MapTest, RoundingIsExact) {
  for (const DType dtype : kFloatDTypes) {
    for (const Opcode opcode : {kFloor, kRound, kSign}) {
      TestGraph graph;
      const Value y = graph.Unary(opcode, graph.Feed(WholeRange(dtype)));
      EXPECT_TRUE(MatchesReference(backend(), graph, y, {})) << NameOf(opcode);
    }
  }
}

TEST_P(MapTest, ZerosKeepTheirSigns) { CheckSignsOfZeros(backend()); }

TEST_P(MapTest, SelectsAcrossDTypes) { CheckSelections(backend()); }

TEST_P(MapTest, RectifiersClamp) {
  for (const DType dtype : kFloatDTypes) {
    for (const Opcode opcode : {kRelu, kRelu6}) {
      TestGraph graph;
      const Value x = graph.Feed(TensorOf({dtype, {6}}, {-INFINITY, -1, 0, 5.5, 7, INFINITY}));
      EXPECT_TRUE(MatchesReference(backend(), graph, graph.Unary(opcode, x), {}));
    }
  }
}

TEST_P(MapTest, ArithmeticFollowsIeee) {
  const std::vector<double> values{NAN, INFINITY, -INFINITY, 0,    -0.0, 1,    -1,
                                   2,   3,        0.5,       -3.3, 6e4,  3e-7, 1e-40};
  for (const DType dtype : kFloatDTypes) {
    for (const Opcode opcode : {kAdd, kSub, kMul, kDiv, kMaximum, kMinimum, kPow, kRemainder,
                                kLeakyRelu, kEqual, kLess, kLessEqual}) {
      TestGraph graph;
      const Value y = OnAllPairs(graph, opcode, dtype, values);
      EXPECT_TRUE(
          MatchesReference(backend(), graph, y, opcode == kPow ? FewRoundings(dtype) : Tolerance{}))
          << NameOf(opcode);
    }
  }
}

TEST_P(MapTest, PowersHoldOverTheWholeRange) {
  for (const double exponent : {-7.0, -0.5, 1e-3, 1.0, 4.0, 5.0, 37.25, 0x1p30}) {
    TestGraph graph;
    const Value x = graph.Feed(WholeRange(DType::kFloat32)),
                y = graph.Scalar(DType::kFloat32, exponent);
    EXPECT_TRUE(MatchesReference(backend(), graph, graph.Binary(kPow, x, y), {0x1p-23, 0x1p-149}))
        << exponent;
  }
}

TEST_P(MapTest, QuotientsNextToWholeNumbersAreExact) {
  for (const auto& [dtype, bits] :
       {std::pair{DType::kInt32, 30}, {DType::kInt64, 52}, {DType::kFloat32, 40}}) {
    std::vector<double> values = {1, 3, -7, 1000};
    for (const int power : {12, 23, 24, 25, bits - 3, bits - 2, bits - 1, bits}) {
      for (const int offset : {-2, -1, 0, 1})
        values.push_back((std::exp2(power) + offset) * (power % 3 == 0 ? -1 : 1));
    }
    for (const Opcode opcode : {kDiv, kRemainder}) {
      TestGraph graph;
      EXPECT_TRUE(MatchesReference(backend(), graph, OnAllPairs(graph, opcode, dtype, values), {}))
          << NameOf(dtype);
    }
  }
}

TEST_P(MapTest, IntegersAreExactAndWrap) {
  for (const DType dtype : kRealDTypes) {
    if (!IsInteger(dtype)) continue;
    for (const Opcode opcode :
         {kNeg, kAbs, kRelu, kAdd, kSub, kMul, kDiv, kMaximum, kMinimum, kRemainder, kLess}) {
      TestGraph graph;
      const Value x = graph.RandomInput({dtype, {777}});
      const Value y = OperandCount(opcode) == 1
                          ? graph.Unary(opcode, x)
                          : graph.Binary(opcode, x, graph.RandomInput({dtype, {777}}));
      EXPECT_TRUE(MatchesReference(backend(), graph, y, {})) << NameOf(opcode);
    }
    TestGraph graph;
    const Value exponent = graph.RandomInput({dtype, {99}});
    const Value power = graph.Binary(kPow, graph.RandomInput({dtype, {99}}), exponent);
    EXPECT_TRUE(MatchesReference(backend(), graph, power, {}));

    const double lowest = -std::exp2(8 * ByteSize(dtype) - 1);
    for (const Opcode opcode : {kDiv, kPow, kRemainder, kEqual, kLess, kLessEqual}) {
      const Value y = IsSignedInteger(dtype)
                          ? OnAllPairs(graph, opcode, dtype, {lowest, -7, -1, 0, 1, 2, 7})
                          : OnAllPairs(graph, opcode, dtype, {0, 1, 2, 255});
      EXPECT_TRUE(MatchesReference(backend(), graph, y, {})) << NameOf(opcode);
    }
  }
}

TEST_P(MapTest, CastsBetweenAllDTypes) {
  for (const DType from : kRealDTypes) {
    for (const DType to : kRealDTypes) {
      TestGraph graph;
      Value x = graph.RandomInput({from, {1001}});
      if (IsFloat(from)) x = graph.Feed(WholeRange(from));
      EXPECT_TRUE(MatchesReference(backend(), graph, graph.Cast(x, to), {})) << NameOf(from);
    }
  }
}

TEST_P(MapTest, NarrowingRoundsTiesToEven) {
  TestGraph graph;
  const Value x = graph.Feed(
      TensorOf({DType::kFloat32, {5}}, {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 65520}));
  const GraphRun run =
      RunGraph(backend(), graph, {graph.Cast(x, DType::kBFloat16), graph.Cast(x, DType::kFloat16)})
          .value();
  EXPECT_EQ(run.outputs[0].ToValues(), (std::vector<double>{1, 1 + 0x1p-6, 1, 1, 65536}));
  EXPECT_EQ(run.outputs[1].ToValues(),
            (std::vector<double>{1 + 0x1p-8, 1 + 0x3p-8, 1, 1 + 0x1p-9, INFINITY}));
}

// Instructions whose results are exactly defined, each of which uses the one before it.
Program RandomProgram(RandomCases& random, DType dtype, int inputs) {
  Program program;
  auto& list = program.instructions;
  for (int i = 0; i < inputs; ++i) list.push_back({kInput, dtype, i});
  list.push_back({.opcode = kConstant, .dtype = dtype, .constant = 3});
  const int64_t steps = inputs + (random.OneIn(5) ? Program::kMaxInstructions - 2 * inputs - 1
                                                  : random.Between(0, 5));
  for (int step = 0; step < steps; ++step) {
    const int last = static_cast<int>(list.size()) - 1;
    if (step >= inputs && random.OneIn(4)) {
      list.push_back({random.OneOf(std::array{kNeg, kAbs}), dtype, last});
    } else if (step >= inputs && random.OneIn(5)) {
      const auto any = [&] { return static_cast<int>(random.Between(0, last)); };
      list.push_back({kSelect, dtype, any(), any(), last});
    } else {
      const int other = step < inputs ? step : static_cast<int>(random.Between(0, last));
      const Opcode opcode =
          random.OneOf(std::array{kAdd, kSub, kSub, kMul, kDiv, kMaximum, kMinimum});
      const bool is_first = random.OneIn(2);
      list.push_back({opcode, dtype, is_first ? last : other, is_first ? other : last});
    }
  }
  return program;
}

TEST_P(MapTest, RandomProgramsOnRandomViews) {
  RandomCases random;
  for (int i = 0; i < 160; ++i) {
    const DType dtype =
        i % 2 == 0 ? DType::kFloat32 : kRealDTypes[1 + i / 2 % (kRealDTypes.size() - 1)];
    const Dims shape = random.Shape(random.Between(1, 5), 5000);
    TestGraph graph;
    Values inputs(random.OneIn(4) ? Program::kMaxInputs : random.Between(1, 3));
    for (Value& input : inputs) {
      input = random.View(graph, {dtype, random.OneIn(2) ? shape : random.Broadcastable(shape)});
    }
    const Value y = graph.Map(RandomProgram(random, dtype, std::ssize(inputs)), inputs);
    ASSERT_TRUE(MatchesReference(backend(), graph, y, {})) << "case " << i;
  }
}

TEST_P(MapTest, ChainedInstructionsGiveTheBitsOfSeparateOnes) {
  constexpr DType kFloat = DType::kFloat32;
  for (const Opcode opcode : {kNeg, kAbs, kRelu, kRelu6, kFloor, kAdd, kSub, kMul, kDiv, kMaximum,
                              kMinimum, kLess, kLessEqual, kEqual}) {
    for (const auto& [a, b] : {std::pair{2, 1}, {1, 2}, {2, 2}}) {
      for (const Dims& other : {Dims{3}, Dims{41}, Dims{301}, Dims{1}}) {
        const int first = OperandCount(opcode) == 1 ? 2 : a;
        const Program program{{{kInput, kFloat, 0},
                               {kInput, kFloat, 1},
                               {kMul, kFloat, 1, 0},
                               {opcode, kFloat, first, b},
                               {kAdd, kFloat, 3, 0}}};
        TestGraph graph;
        const Value x = graph.RandomInput({kFloat, other[0] == 1 ? Dims{301} : other});
        const Value y = graph.Map(program, {x, graph.RandomInput({kFloat, other})});
        ASSERT_TRUE(MatchesReference(backend(), graph, y, {})) << format_as(program);
      }
    }
  }
}

TEST_P(MapTest, MasksPassAlongAChain) {
  constexpr DType kFloat = DType::kFloat32;
  RandomCases random;
  for (int i = 0; i < 200; ++i) {
    const auto earlier = [&](int64_t count) {
      const auto index = static_cast<int>(random.Between(0, count - 1));
      return index == 4 ? 3 : index;  // That one is a bool.
    };
    const Program program{{{kInput, kFloat, 0},
                           {kInput, kFloat, 1},
                           {kInput, kFloat, 2},
                           {i % 2 == 0 ? kLess : kEqual, kFloat, earlier(3), earlier(3)},
                           {kCast, DType::kBool, 3},
                           {kCast, kFloat, 4},
                           {kSelect, kFloat, 5, earlier(6), earlier(6)},
                           {kSelect, kFloat, earlier(7), 6, earlier(7)},
                           {kAdd, kFloat, 7, 0},
                           {kMul, kFloat, 8, 1},
                           {kSub, kFloat, 2, 9}}};
    TestGraph graph;
    Values inputs = {graph.RandomInput({kFloat, {301}})};
    for (const int input : {1, 2})
      inputs.push_back(graph.Feed(AwkwardTensor({kFloat, {random.OneIn(3) ? 1 : 301}},
                                                Awkward::kSmallIntegers, i + input)));
    ASSERT_TRUE(MatchesReference(backend(), graph, graph.Map(program, inputs), {}))
        << format_as(program);
  }
}

TEST_P(MapTest, BroadcastsAlongShortRows) {
  for (const int64_t channels : {2, 3, 13, 64}) {
    TestGraph graph;
    const Value x = graph.RandomChannelsLastInput({DType::kFloat32, {2, channels, 37, 29}});
    const Value scale = graph.RandomInput({DType::kFloat32, {channels, 1, 1}});
    const Value y = graph.Unary(kRelu, graph.Binary(kMul, x, scale));
    EXPECT_TRUE(MatchesReference(backend(), graph, y, {}));
  }
}

TEST_P(MapTest, CopiesRandomViews) {
  RandomCases random;
  for (int i = 0; i < 160; ++i) {
    const DType dtype = random.OneOf(kSizedDTypes);
    TestGraph graph;
    const Value x = random.View(graph, {dtype, random.Shape(random.Between(2, 4), 40'000)});
    const Value y = graph.Map(Program::Copy(dtype, dtype), {x});
    ASSERT_TRUE(MatchesReference(backend(), graph, y, {}, "copy")) << "case " << i;
  }
}

TEST_P(MapTest, TransposesRowsThatCollideInTheCache) {
  for (const DType dtype : kSizedDTypes) {
    TestGraph graph;
    const Value x = graph.Slice(graph.RandomInput({dtype, {141, 512}}), 1, 3, 205);
    EXPECT_TRUE(MatchesReference(backend(), graph, graph.Transpose(x, {1, 0}), {}, "copy"));
  }
}

TEST_P(MapTest, ReversesSixteenAxes) {
  TestGraph graph;
  Dims reversed = Iota(kMaxRank);
  std::ranges::reverse(reversed);
  const Value x = graph.RandomInput({DType::kInt32, Dims(kMaxRank, 2)});
  const Value y = graph.Binary(kSub, x, graph.Transpose(x, reversed));
  EXPECT_TRUE(MatchesReference(backend(), graph, y, {}));
}

TEST_P(MapTest, RandomBitsArePhiloxsKnownAnswers) { CheckRandomBits(backend()); }

}  // namespace
}  // namespace opserve::testing
