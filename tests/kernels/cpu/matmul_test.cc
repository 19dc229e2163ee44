#include <cmath>

#include "kernels/ir/composites.h"
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cpu/scalar_cases.h"
#include "tests/support/awkward_values.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using MatMulTest = CpuTest;
INSTANTIATE_CPU_TESTS(MatMulTest);

constexpr DType kFloat = DType::kFloat32;

TEST_P(MatMulTest, RandomOperandsAndEpilogues) {
  constexpr std::array kDTypes = {kFloat,          DType::kFloat16, DType::kBFloat16, kFloat,
                                  DType::kFloat64, DType::kInt32,   DType::kInt64};
  RandomCases random;
  for (int i = 0; i < 140; ++i) {
    const DType dtype = kDTypes[i % kDTypes.size()];
    const Dims batch = random.Shape(random.Between(0, 3), 8), sizes = random.Shape(3, 20'000);
    const int64_t m = sizes[0], k = sizes[1], n = sizes[2];
    const auto matrices = [&](int64_t rows, int64_t columns) {
      TensorType type{dtype, random.Broadcastable(batch)};
      type.shape.insert(type.shape.end(), {rows, columns});
      return type;
    };
    TestGraph graph;
    Values inputs{random.View(graph, matrices(m, k))};
    const int rank = graph.type(inputs[0]).rank();
    switch (random.Between(0, 3)) {
      case 0: inputs.push_back(graph.RandomConstant(matrices(k, n))); break;
      case 1:
        inputs.push_back(graph.MoveAxis(graph.RandomConstant(matrices(n, k)), rank - 1, rank - 2));
        break;
      default: inputs.push_back(random.View(graph, matrices(k, n)));
    }
    Builder plain = graph;
    const TensorType result = plain.type(plain.MatMul(inputs[0], inputs[1]));
    Epilogue epilogue;  // Only matmuls of floats are given one.
    if (IsFloat(dtype)) {
      epilogue = {random.OneIn(2), random.OneIn(3), SimpleActivation(random.Between(0, 3))};
    }
    if (epilogue.bias) inputs.push_back(random.View(graph, {dtype, {n}}));
    if (epilogue.residual) inputs.push_back(random.View(graph, result));
    const Value y = graph.Add(prim::MatMul{epilogue}, inputs, result);
    ASSERT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(dtype, k))) << "case " << i;
  }
}

TEST_P(MatMulTest, AnyProgramCanActivate) { CheckActivationPrograms(backend()); }

TEST_P(MatMulTest, NarrowOperandsGiveWideResults) { CheckNarrowOperands(backend()); }

constexpr std::array kByteDTypes = {DType::kInt8, DType::kUint8};

TEST_P(MatMulTest, BytesOfEitherSignMultiplyExactly) {
  RandomCases random;
  for (int i = 0; i < 80; ++i) {
    // The first has several chunks, bands and blocks.
    const Dims sizes = i == 0 ? Dims{53, 263, 1031} : random.Shape(3, 60'000);
    const TensorType left{kByteDTypes[i % 2], {random.Between(1, 2), sizes[0], sizes[1]}};
    const TensorType right{kByteDTypes[i / 2 % 2], {sizes[1], sizes[2]}};
    TestGraph graph;
    const Value b = random.OneIn(2) ? graph.RandomConstant(right) : random.View(graph, right);
    const Value y = graph.MatMul(random.View(graph, left), b, DType::kInt32);
    ASSERT_TRUE(MatchesReference(backend(), graph, y, {}, sizes[2] < 6 ? "" : "integer product"))
        << "case " << i;
  }
}

TEST_P(MatMulTest, BatchesOfBytesAreExactBeyondFloat32) {
  // 258 of these products are the most that stay below 2^24.
  for (const int64_t depth : {258, 259}) {
    TestGraph graph;
    const Value y = graph.MatMul(graph.Full({DType::kUint8, {2, 13, depth}}, 255),
                                 graph.Full({DType::kUint8, {2, depth, 7}}, 255), DType::kInt32);
    ASSERT_OK_AND_ASSIGN(const GraphRun run, RunGraph(backend(), graph, {y}));
    EXPECT_THAT(run.outputs[0].ToValues(), ::testing::Each(depth * 255 * 255));
  }
}

TEST_P(MatMulTest, WeightsInBlocksStayPacked) {
  RandomCases random;
  for (int i = 0; i < 90; ++i) {
    const int64_t bits = 2 << i % 3, size = 16 << random.Between(0, 5), rows = 1 + i / 3 % 5;
    const int64_t depth = random.Between(1, 700), columns = random.Between(6, 140);
    const TensorType per_block{kFloat, {columns, CeilDiv(depth, size)}};
    const Tensor codes =
        RandomTensor({DType::kUint8, {columns, per_block.dim(1) * size * bits / 8}}, i);
    const Tensor scales = RandomTensor(per_block, i + 1), zeros = RandomTensor(per_block, i + 2);
    const bool has_zeros = random.OneIn(2);
    std::vector<double> weights;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t block = column * per_block.dim(1) + k / size,
                      bit = (block * size + k % size) * bits;
        const int code = codes.elements<uint8_t>()[bit / 8] >> bit % 8 & ((1 << bits) - 1);
        const double zero = has_zeros ? zeros.elements<float>()[block] : 1 << (bits - 1);
        weights.push_back((code - zero) * scales.elements<float>()[block]);
      }
    }
    const auto body = [plain = TensorOf({kFloat, {depth, columns}}, weights)](
                          Builder& builder, std::span<const Value> inputs) {
      return Values{builder.MatMul(inputs[0], builder.Constant(plain))};
    };
    TestGraph graph;
    Values inputs = {graph.RandomInput({kFloat, {rows, depth}}), graph.Constant(codes),
                     graph.Feed(scales)};
    if (has_zeros) inputs.push_back(graph.Constant(zeros));
    const prim::Composite product{std::string(composites::kBlockQuantizedMatMul),
                                  {static_cast<double>(bits), static_cast<double>(size), 0},
                                  body};
    const Value y = graph.Add(product, inputs, {kFloat, {rows, columns}});
    const Tolerance tolerance{1e-5, 1e-4 * (1 << bits)};
    ASSERT_TRUE(MatchesReference(backend(), graph, y, tolerance, "bits")) << "case " << i;
  }
}

TEST_P(MatMulTest, VectorsByMatricesOfTheirOwn) {
  for (const auto [m, k, n] :
       {std::array{1, 64, 1}, {1, 1, 64}, {1, 64, 299}, {1, 77, 235}, {3, 64, 299}, {8, 77, 235}}) {
    for (const bool is_transposed : {false, true}) {
      TestGraph graph;
      const TensorType result{kFloat, {2, 3, m, n}};
      const Value x = graph.Feed(AwkwardTensor({kFloat, {2, 3, m, k}}, Awkward::kNonFinite, 1));
      // The filled part of a longer cache, which both samples share.
      Value cache =
          graph.RandomInput({kFloat, is_transposed ? Dims{1, 3, n + 2, k} : Dims{1, 3, k + 2, n}});
      cache = graph.Slice(cache, 2, 2, is_transposed ? n : k);
      const Value y = graph.Add(prim::MatMul{{true, true, Activation(Opcode::kRelu)}},
                                {x, is_transposed ? graph.MoveAxis(cache, 2, 3) : cache,
                                 graph.RandomInput({kFloat, {n}}), graph.RandomInput(result)},
                                result);
      EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(kFloat, k), "GEMV"));
    }
  }
}

TEST_P(MatMulTest, SpansSeveralBlocks) {
  for (const auto& [dtype, kernel] :
       {std::pair{kFloat, "product"}, {DType::kFloat64, "tiled"}, {DType::kInt32, "tiled"}}) {
    TestGraph graph;
    const Value a = graph.RandomInput({dtype, {103, 261}});
    const Value y = graph.MatMul(a, graph.RandomInput({dtype, {261, 41}}));
    EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(dtype, 261), kernel));
  }
}

TEST_P(MatMulTest, FewRowsStreamSeveralPanelsOfWeights) {
  for (const int64_t rows : {1, 2, 3}) {
    for (const int64_t columns : {31, 200, 4500}) {
      TestGraph graph;
      const Value x = graph.RandomInput({kFloat, {rows, 300}});
      const Value y = graph.MatMul(x, graph.RandomConstant({kFloat, {300, columns}}));
      EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(kFloat, 300), "product"));
    }
  }
}

// The activation must wait for the last chunk, and the bias and the residual must come once.
TEST_P(MatMulTest, DeepMatMulsAddUpTheirChunks) {
  for (const auto [m, k, n] : {std::array{1, 700, 1100}, {13, 1024, 150}, {290, 513, 139}}) {
    for (const bool is_constant : {true, false}) {
      TestGraph graph;
      const TensorType right{kFloat, {k, n}}, result{kFloat, {m, n}};
      const Value y =
          graph.Add(prim::MatMul{{true, true, Activation(Opcode::kRelu)}},
                    {graph.RandomInput({kFloat, {m, k}}),
                     is_constant ? graph.RandomConstant(right) : graph.RandomInput(right),
                     graph.RandomInput({kFloat, {n}}), graph.RandomInput(result)},
                    result);
      const bool is_thin = m == 1 && !is_constant;
      EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(kFloat, k),
                                   is_thin ? "oneDNN" : "product"));
    }
  }
}

TEST_P(MatMulTest, EveryCountOfRowsAndColumnsFindsItsTiles) {
  for (int64_t size = 1; size <= 70; ++size) {
    TestGraph graph;
    const Value a = graph.RandomInput({kFloat, {size, 5}});
    const Value y = graph.MatMul(a, graph.RandomConstant({kFloat, {5, 5 + size}}));
    ASSERT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(kFloat, 5), "product")) << size;
  }
}

TEST_P(MatMulTest, TakesMoreLeadingAxesThanOneDnn) {
  Dims a_shape, b_shape;
  for (int axis = 0; axis < kMaxRank - 2; ++axis) {
    a_shape.push_back(1 + axis % 2);
    b_shape.push_back(2 - axis % 2);
  }
  a_shape.insert(a_shape.end(), {2, 3});
  b_shape.insert(b_shape.end(), {3, 2});
  TestGraph graph;
  const Value a = graph.RandomInput({kFloat, a_shape});
  const Value y = graph.MatMul(a, graph.RandomInput({kFloat, b_shape}));
  EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(kFloat, 3), "tiled"));
}

// A zero is not skipped, and no special value leaks into a neighbour through a padded tile.
TEST_P(MatMulTest, NanAndInfinityPropagate) {
  constexpr int64_t kSide = 19;
  std::vector<double> a(kSide * kSide, 1), b = a;
  a[3] = b[2 * kSide + 5] = NAN;
  a[4 * kSide] = b.back() = INFINITY;
  a.back() = b[7] = 0;
  for (const DType dtype : kFloatDTypes) {
    for (const bool is_constant : {false, true}) {
      TestGraph graph;
      const Value x = graph.Feed(TensorOf({dtype, {kSide, kSide}}, a));
      const Tensor weight = TensorOf({dtype, {kSide, kSide}}, b);
      const Value y = graph.MatMul(x, is_constant ? graph.Constant(weight) : graph.Feed(weight));
      EXPECT_TRUE(MatchesReference(backend(), graph, y, {}));
    }
  }
}

TEST_P(MatMulTest, NanPassesThroughEveryActivationInEveryKernel) {
  for (const auto& [dtype, columns, kernel] :
       {std::tuple{kFloat, 40, "product"}, {kFloat, 3, "oneDNN"}, {DType::kFloat64, 9, "tiled"}}) {
    for (const Program& activation :
         {Activation(Opcode::kRelu), Activation(Opcode::kRelu6), Activation(Opcode::kHardSwish)}) {
      TestGraph graph;
      const Value y =
          graph.Add(prim::MatMul{{.activation = activation}},
                    {graph.Feed(AwkwardTensor({dtype, {21, 300}}, Awkward::kNonFinite, 1)),
                     graph.RandomConstant({dtype, {300, columns}})},
                    {dtype, {21, columns}});
      EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(dtype, 300), kernel));
    }
  }
}

}  // namespace
}  // namespace opserve::testing
