#include <algorithm>
#include <array>
#include <cmath>

#include "tests/kernels/cuda/backend_fixture.h"
#include "tests/kernels/cuda/conv/conv_case.h"
#include "tests/kernels/cuda/matmul/matmul_case.h"

namespace opserve::testing {
namespace {

using enum DType;

constexpr std::array kDTypes = {kFloat32, kFloat16, kBFloat16, kFloat64, kInt32, kInt64};

class MatMulTest : public CudaBackendTest {
 protected:
  ::testing::AssertionResult Matches(Value a, Value b, const Epilogue& epilogue = {},
                                     std::string_view float_kernel = "cuBLASLt") {
    const bool is_float = IsFloat(graph_.type(a).dtype);
    return MatMulMatchesReference(backend(), graph_, a, b, is_float ? float_kernel : "tiled",
                                  epilogue);
  }

  Value Random(DType dtype, Dims shape, bool transposed = false) {
    const int rank = static_cast<int>(shape.size());
    if (transposed) std::swap(shape[rank - 2], shape[rank - 1]);
    const Value stored = graph_.RandomInput({dtype, shape});
    return transposed ? graph_.MoveAxis(stored, rank - 1, rank - 2) : stored;
  }

  TestGraph graph_;
};

TEST_F(MatMulTest, TakesEveryDtypeEpilogueAndTransposition) {
  RandomCases cases(1);
  for (const DType dtype : kDTypes) {
    for (int i = 0; i < 12; ++i) {
      graph_ = {};
      const int64_t m = cases.Between(1, 70), k = cases.Between(1, 37), n = cases.Between(1, 70);
      // Fusion gives epilogues only to floats.
      const Epilogue epilogue = IsFloat(dtype) ? cases.NextEpilogue(dtype) : Epilogue{};
      const Value a = Random(dtype, {m, k}, cases.Between(0, 1) == 1);
      const Value b = Random(dtype, {k, n}, cases.Between(0, 1) == 1);
      // On a GPU, cuBLASLt may refuse an epilogue in float64, or a size of 1.
      const bool is_usual = dtype != kFloat64 && std::min({m, k, n}) > 1;
      EXPECT_TRUE(Matches(a, b, epilogue, is_usual ? "cuBLASLt" : ""));
    }
  }
}

TEST_F(MatMulTest, TakesVectors) {
  for (int sizes = 0; sizes < 8; ++sizes) {
    const int64_t m = sizes & 1 ? 1 : 5, k = sizes & 2 ? 1 : 6, n = sizes & 4 ? 1 : 7;
    for (const bool transposed : {false, true}) {
      graph_ = {};
      const Value a = Random(kFloat32, {3, m, k}, transposed);
      EXPECT_TRUE(Matches(a, Random(kFloat32, {3, k, n}, transposed), {.bias = true}, ""));
    }
  }
}

TEST_F(MatMulTest, BroadcastsBatches) {
  for (const DType dtype : {kFloat16, kInt32}) {
    for (int ones = 0; ones < 64; ones += 3) {
      graph_ = {};
      const auto size = [&](int bit) -> int64_t { return ones >> bit & 1 ? 1 : 2 + bit % 3; };
      const Value a = Random(dtype, {size(0), size(1), size(2), 3, 5}, ones % 2 == 1);
      const Value b = Random(dtype, {size(3), size(4), size(5), 5, 7});
      // Beside a shared axis, one that only b has must become columns, which a bias rules out.
      const int of_a = ~ones & 7, of_b = ~ones >> 3 & 7;
      const bool may_be_tiled = (of_a & of_b) != 0 && (of_b & ~of_a) != 0;
      EXPECT_TRUE(Matches(a, b, {.bias = true, .residual = true}, may_be_tiled ? "" : "cuBLASLt"));
    }
  }
}

TEST_F(MatMulTest, AttentionOnProjectedHeadsCopiesNothing) {
  const Value x = Random(kFloat32, {5, 9, 24});
  const auto heads = [&](const Dims& order) {
    const Value projected = graph_.MatMul(x, graph_.RandomConstant({kFloat32, {24, 24}}));
    return graph_.Transpose(graph_.Reshape(projected, {5, 9, 3, 8}), order);
  };
  const Value queries = heads({0, 2, 1, 3}), keys = heads({0, 2, 3, 1});
  const Value y = graph_.MatMul(graph_.MatMul(queries, keys), heads({0, 2, 1, 3}));
  EXPECT_TRUE(MatchesReference(backend(), graph_, y, {.rtol = 1e-4, .atol = 1e-2}));
  EXPECT_EQ(RunGraph(backend(), graph_, {y}).value().kernels,
            std::vector<std::string>(5, "cuBLASLt"));
}

TEST_F(MatMulTest, OtherHeadsAreCopiedForOneCall) {
  const auto heads = [&](const Dims& order) {
    return graph_.Transpose(Random(kFloat16, {70, 9, 3, 8}), order);
  };
  const Value queries = heads({0, 2, 1, 3});
  EXPECT_TRUE(Matches(queries, heads({0, 2, 3, 1})));
}

TEST_F(MatMulTest, WeightsByHeadAreOneCall) {
  for (const int64_t rows : {1, 6}) {
    graph_ = {};
    const Value a = Random(kFloat32, {70, 3, rows, 64});
    EXPECT_TRUE(Matches(a, graph_.RandomConstant({kFloat32, {1, 3, 64, 48}}),
                        {.bias = true, .residual = true}));
  }
}

TEST_F(MatMulTest, SplitsABatchThatNoGridHolds) {
  const Value a = Random(kFloat32, {65'543, 2, 3});
  EXPECT_TRUE(Matches(a, Random(kFloat32, {65'543, 3, 2}), {.residual = true}));
}

TEST_F(MatMulTest, TakesSlicedAndRepeatedOperands) {
  for (const DType dtype : {kFloat32, kFloat16, kInt64}) {
    graph_ = {};
    const Value gaps = graph_.Slice(Random(dtype, {2, 6, 11}), 2, 1, 7);
    const Value misaligned = graph_.Slice(Random(dtype, {3, 7, 5}), 0, 1, 2);
    EXPECT_TRUE(Matches(gaps, misaligned));
    EXPECT_TRUE(Matches(gaps, graph_.Broadcast(Random(dtype, {2, 1, 5}), {2, 7, 5})));
    EXPECT_TRUE(Matches(graph_.Transpose(Random(dtype, {6, 7, 2}), {2, 0, 1}), misaligned));
  }
}

TEST_F(MatMulTest, EveryPatternOfBroadcastsIsOneCall) {
  for (int ones = 0; ones < 64; ++ones) {
    graph_ = {};
    const auto size = [&](int bit) -> int64_t { return ones >> bit & 1 ? 1 : 5 + bit % 3; };
    const Value a = Random(kFloat16, {size(0), size(1), size(2), 2, 40}, ones % 3 == 1);
    const Value b = Random(kFloat16, {size(3), size(4), size(5), 40, 3}, ones % 5 == 1);
    EXPECT_TRUE(Matches(a, b, {.residual = true}));
  }
}

TEST_F(MatMulTest, AViewWithGapsDeclaresItsTrueAlignment) {
  const Layout gaps{{kFloat16, {16, 64}}, {192, 1}}, b = Layout::RowMajor({kFloat16, {64, 64}});
  for (const auto& [offset, alignment] : {std::pair{0, 16}, {128, 16}, {8, 8}, {2, 2}}) {
    const KernelOr kernel = backend().Prepare({.primitive = prim::MatMul{},
                                               .inputs = {gaps, b},
                                               .output = Layout::RowMajor(gaps),
                                               .byte_offsets = {offset, 0}});
    EXPECT_EQ(kernel.value()->spec().inputs[0].alignment, alignment);
  }
}

TEST_F(MatMulTest, NanPassesThroughAFusedRelu) {
  const Value a = graph_.Full({kFloat16, {16, 8}}, NAN), b = graph_.Full({kFloat16, {8, 16}}, 1);
  const Value y = graph_.Add(prim::MatMul{{.activation = Activation(Opcode::kRelu)}}, {a, b},
                             {kFloat16, {16, 16}});
  const std::vector<double> values = RunGraph(backend(), graph_, {y}).value().outputs[0].ToValues();
  EXPECT_TRUE(std::ranges::all_of(values, [](double value) { return std::isnan(value); }));
}

TEST_F(MatMulTest, KeepsFloat32Strict) {
  const Value a = graph_.Full({kFloat32, {32, 64}}, 1 + 0x1p-12);
  const Value y = graph_.MatMul(a, graph_.Full({kFloat32, {64, 32}}, 1));
  EXPECT_EQ(RunGraph(backend(), graph_, {y}).value().outputs[0].ToValues(),
            std::vector(1024, 64.015625));
}

using NarrowMatMulTest = CudaBackendTest;

TEST_F(NarrowMatMulTest, SixteenBitOperandsGiveFloat32Sums) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    TestGraph graph;
    const Value y = graph.MatMul(graph.RandomInput({dtype, {2, 13, 48}}),
                                 graph.RandomConstant({dtype, {48, 24}}), DType::kFloat32);
    EXPECT_TRUE(
        MatchesReference(backend(), graph, y, {1e-4, 1e-4}, fmt::format("cuBLASLt of {}", dtype)));
  }
}

TEST_F(NarrowMatMulTest, Int8IsExactAndUsesIntegerKernelsWhereRowsAreWholeWords) {
  for (const int64_t terms : {2048, 47}) {
    TestGraph graph;
    const Value y = graph.MatMul(graph.RandomInput({DType::kInt8, {2, 13, terms}}),
                                 graph.RandomConstant({DType::kInt8, {terms, 32}}), DType::kInt32);
    EXPECT_TRUE(
        MatchesReference(backend(), graph, y, {}, terms % 4 == 0 ? "cuBLASLt of int8" : ""));
  }
}

TEST_F(NarrowMatMulTest, GeluIsTheLibrarysOnlyIn16Bits) {
  for (const DType dtype : {DType::kFloat16, DType::kFloat32}) {
    TestGraph graph;
    const Value y =
        graph.Add(prim::MatMul{{.bias = true, .activation = Activation(Opcode::kGelu)}},
                  {graph.RandomInput({dtype, {13, 48}}), graph.RandomConstant({dtype, {48, 24}}),
                   graph.RandomConstant({dtype, {24}})},
                  {dtype, {13, 24}});
    EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(dtype, 48),
                                 dtype == DType::kFloat16 ? "with GELU" : "cuBLASLt"));
  }
}

}  // namespace
}  // namespace opserve::testing
