#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cpu/scalar_cases.h"
#include "tests/kernels/cpu/shared_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using MapTest = CudaBackendTest;
using enum Opcode;

constexpr DType kFloat = DType::kFloat32;

// A column of the values at which a dtype's arithmetic goes wrong.
Value EdgeValues(TestGraph& graph, DType dtype) {
  std::vector<double> values{0, 1, 2, 3, 7, 100, 127};
  if (IsFloat(dtype)) {
    values.insert(values.end(), {-0.0, -1, 0.3, -2.5, -95, 6e4, 1e-7, 1e-39, INFINITY, -INFINITY});
    values.insert(values.end(), {NAN, 0x1p31, -0x1p31, 0x1p63, 0x1p64});
  } else if (IsSignedInteger(dtype)) {
    values.insert(values.end(), {-1, -7, -std::exp2(8 * ByteSize(dtype) - 1)});
  } else {
    values.push_back(std::exp2(8 * ByteSize(dtype) - 1));
  }
  return graph.Feed(TensorOf({dtype, {std::ssize(values), 1}}, values));
}

TEST_F(MapTest, EveryFunctionInEveryDType) { CheckScalarFunctions(backend()); }

TEST_F(MapTest, IntegersAtTheirEdges) { CheckIntegerEdges(backend()); }

TEST_F(MapTest, SelectIgnoresWhatItDoesNotChoose) { CheckSelect(backend()); }

TEST_F(MapTest, AnyProgramCanActivate) { CheckActivationPrograms(backend()); }

TEST_F(MapTest, NarrowOperandsGiveWideResults) { CheckNarrowOperands(backend()); }

TEST_F(MapTest, SinesAreAccurateForAnyAngle) {
  std::vector<double> angles;
  for (int i = -1074 * 4; i < 1024 * 4; ++i) angles.push_back(std::exp2(i / 4.0));
  for (int i = -2000; i < 2000; ++i) angles.push_back(i * std::numbers::pi / 20);
  for (const Opcode opcode : {kSin, kCos}) {
    TestGraph graph;
    const Value y =
        graph.Unary(opcode, graph.Feed(TensorOf({DType::kFloat64, {std::ssize(angles)}}, angles)));
    EXPECT_TRUE(MatchesReference(backend(), graph, y, {.rtol = 7e-16})) << NameOf(opcode);
  }
}

// No double is nearer to a multiple of pi/2. The value is mpmath's: glibc's is 8 units off.
TEST_F(MapTest, CosineOfTheHardestAngle) {
  const TensorType scalar{DType::kFloat64, {}};
  TestGraph graph;
  const Value y = graph.Unary(kCos, graph.Feed(TensorOf(scalar, {0x1.6ac5b262ca1ffp849})));
  ASSERT_OK_AND_ASSIGN(const GraphRun run, RunGraph(backend(), graph, {y}));
  EXPECT_TRUE(TensorsMatch(run.outputs[0], TensorOf(scalar, {-4.6871659242546276e-19}), {7e-16}));
}

TEST_F(MapTest, ZerosKeepTheirSigns) { CheckSignsOfZeros(backend()); }

TEST_F(MapTest, SelectsAcrossDTypes) { CheckSelections(backend()); }

TEST_F(MapTest, CastsEveryDTypeToEveryOther) {
  for (const DType from : kRealDTypes) {
    for (const DType to : kRealDTypes) {
      TestGraph graph;
      Value x = graph.RandomInput({from, {203, 1}});
      if (from != DType::kBool) x = graph.Concat({x, EdgeValues(graph, from)}, 0);
      EXPECT_TRUE(MatchesReference(backend(), graph, graph.Cast(x, to), {})) << NameOf(from);
    }
  }
}

// Each value lies just above a tie, on which it would land if it were first rounded to a wider
// float.
TEST_F(MapTest, CastsRoundOnce) {
  const auto cast = [&](const Tensor& x, DType to) {
    TestGraph graph;
    return RunGraph(backend(), graph, {graph.Cast(graph.Feed(x), to)})->outputs[0].ToValues()[0];
  };
  const Tensor integer = Tensor::Allocate({DType::kInt64, {1}}).value();
  integer.elements<int64_t>()[0] = -((1L << 60) + (1L << 36) + 1);
  EXPECT_EQ(cast(integer, kFloat), -(0x1p60 + 0x1p37));
  EXPECT_EQ(cast(TensorOf({DType::kFloat64, {1}}, {1 + 0x1p-11 + 0x1p-40}), DType::kFloat16),
            1 + 0x1p-10);
  EXPECT_EQ(cast(TensorOf({DType::kFloat64, {1}}, {1 + 0x1p-8 + 0x1p-40}), DType::kBFloat16),
            1 + 0x1p-7);
}

// A branching program whose values may have many uses, so that they wait in slots.
Program RandomDag(RandomCases& random, DType dtype, int inputs) {
  Program program;
  std::vector<int> unused;
  const auto add = [&](Instruction instruction) {
    unused.push_back(static_cast<int>(program.instructions.size()));
    program.instructions.push_back(instruction);
  };
  const auto use = [&](int value) {
    std::erase(unused, value);
    return value;
  };
  const auto any = [&] { return use(random.Between(0, std::ssize(program.instructions) - 1)); };
  const auto binary = [&] { return random.OneOf(std::array{kAdd, kSub, kMul, kDiv, kSub}); };

  for (int i = 0; i < inputs; ++i) add({kInput, dtype, i});
  const int64_t length = random.Between(2, Program::kMaxInstructions - 1);
  while (std::ssize(program.instructions) + std::ssize(unused) < length) {
    switch (random.Between(0, 6)) {
      case 0: add({kConstant, dtype, 0, 0, 0, static_cast<double>(random.Between(1, 9))}); break;
      case 1: add({kNeg, dtype, any()}); break;
      case 2: add({kSelect, dtype, any(), any(), any()}); break;
      default: add({binary(), dtype, any(), any()});
    }
  }
  while (unused.size() > 1) {
    add({binary(), dtype, use(random.OneOf(unused)), use(random.OneOf(unused))});
  }
  return program;
}

TEST_F(MapTest, BranchingProgramsOnRandomViews) {
  RandomCases random;
  for (int i = 0; i < 200; ++i) {
    const DType dtype = random.OneOf(std::array{kFloat, DType::kFloat16, DType::kBFloat16,
                                                DType::kFloat64, DType::kInt8, DType::kUint32});
    const Dims shape = random.Shape(random.Between(1, 4), 2500);
    TestGraph graph;
    Values inputs(random.Between(1, Program::kMaxInputs));
    std::ranges::generate(inputs,
                          [&] { return random.View(graph, {dtype, random.Broadcastable(shape)}); });
    const Program program = RandomDag(random, dtype, std::ssize(inputs));
    ASSERT_TRUE(MatchesReference(backend(), graph, graph.Map(program, inputs), {}))
        << format_as(program);
  }
}

// It doubles its way up a ladder and subtracts its way down, so that all the rungs wait at once.
TEST_F(MapTest, TheLongestProgramFitsItsSlots) {
  for (const DType dtype : {kFloat, DType::kInt64}) {
    constexpr int kRungs = Program::kMaxInstructions / 2;
    Program program{{{kInput, dtype}}};
    for (int i = 0; i < kRungs; ++i) program.instructions.push_back({kAdd, dtype, i, i});
    for (int i = 1; i < kRungs; ++i) {
      program.instructions.push_back({kSub, dtype, kRungs - i, kRungs + i - 1});
    }
    TestGraph graph;
    const Value y = graph.Map(program, {graph.RandomInput({dtype, {1030}})});
    EXPECT_TRUE(MatchesReference(backend(), graph, y, {}));
  }
}

TEST_F(MapTest, EachInstructionRoundsToItsOwnDType) {
  constexpr DType kHalf = DType::kFloat16;
  for (const auto& [wide, kernel] : {std::pair{kFloat, "float"}, {DType::kFloat64, "general"}}) {
    const Program square_in_half{
        {{kInput, wide}, {kCast, kHalf, 0}, {kMul, kHalf, 1, 1}, {kCast, wide, 2}}};
    TestGraph graph;
    const Value y = graph.Map(square_in_half, {graph.Feed(TensorOf({wide, {2}}, {300, 3.0001}))});
    ASSERT_OK_AND_ASSIGN(const GraphRun run, RunGraph(backend(), graph, {y}));
    EXPECT_THAT(run.outputs[0].ToValues(), ::testing::ElementsAre(INFINITY, 9));
    EXPECT_THAT(run.kernels, ::testing::Contains(::testing::HasSubstr(kernel)));
  }
}

TEST_F(MapTest, MasksStayOnFloatLanes) {
  constexpr DType kBool = DType::kBool, kByte = DType::kUint8;
  for (const DType dtype : {kFloat, DType::kFloat16}) {
    // x where the mask is set and x is a number, through the bytes that And is made of.
    const Program where{{{kInput, dtype, 0},
                         {kEqual, dtype, 0, 0},
                         {kCast, kBool, 1},
                         {kCast, kByte, 2},
                         {kInput, kBool, 1},
                         {kCast, kByte, 4},
                         {kMinimum, kByte, 3, 5},
                         {kCast, dtype, 6},
                         {kConstant, dtype},
                         {kSelect, dtype, 7, 0, 8}}};
    TestGraph graph;
    const Values inputs = {EdgeValues(graph, dtype), graph.RandomInput({kBool, {1, 67}})};
    const Value y = graph.Map(where, inputs);
    EXPECT_TRUE(MatchesReference(backend(), graph, y, {}, "map float"));
  }
}

TEST_F(MapTest, DeclinesWhatItCannotIndex) {
  const Program negate{{{kInput, kFloat}, {kNeg, kFloat}}};
  const Layout pair = Layout::RowMajor({kFloat, {2}}), far_apart{pair, {1L << 31}};
  const Layout huge = Layout::RowMajor({kFloat, {1L << 31}}), one = Layout::RowMajor({kFloat, {1}});
  for (const KernelRequest& request : std::vector<KernelRequest>{
           {prim::Map{negate}, {far_apart}, pair},
           {prim::Map{negate}, {one}, huge},
           {prim::Reduce{prim::Reduction::kSum, {0}, huge.shape, negate}, {one}, one}}) {
    EXPECT_THAT(backend().Prepare(request), FailsWith(Reason::kUnsupported, "elements"));
  }
}

TEST_F(MapTest, RandomBitsArePhiloxsKnownAnswers) { CheckRandomBits(backend()); }

}  // namespace
}  // namespace opserve::testing
