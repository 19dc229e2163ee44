// Pad, Concat and Gather, which only move elements.
#include <gmock/gmock.h>

#include <cstring>

#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/random_cases.h"

namespace opserve::testing {
namespace {

using MoveTest = CpuTest;
INSTANTIATE_CPU_TESTS(MoveTest);

TEST_P(MoveTest, PadsRandomViews) {
  RandomCases random;
  for (int i = 0; i < 200; ++i) {
    const int rank = static_cast<int>(random.Between(1, 4));
    Dims before(rank), after(rank), between(rank);
    for (int axis = 0; axis < rank; ++axis) {
      if (random.OneIn(3)) continue;
      before[axis] = random.Between(0, 2);
      after[axis] = random.Between(0, rank <= 2 && random.OneIn(4) ? 70 : 2);
      between[axis] = random.OneIn(5) ? random.Between(1, 2) : 0;
    }
    TestGraph graph;
    const Value x = random.View(graph, {random.OneOf(kSizedDTypes), random.Shape(rank, 4000)});
    ASSERT_TRUE(MatchesReference(backend(), graph, graph.Pad(x, before, after, between), {}))
        << "case " << i;
  }
}

TEST_P(MoveTest, WidensALastAxisOfOne) {
  for (const DType dtype : kSizedDTypes) {
    for (const int64_t width : {2, 3, 4, 8, 16, 48, 1040}) {
      TestGraph graph;
      const Value x = graph.RandomInput({dtype, {3, 3000 / width, 1}});
      EXPECT_TRUE(MatchesReference(backend(), graph, graph.Pad(x, Dims(3), {0, 0, width - 1}), {}));
    }
  }
}

// Too large for the reference to be quick.
TEST_P(MoveTest, StreamsALargePadding) {
  for (const auto& [dtype, width] : {std::pair{DType::kUint8, 80},
                                     {DType::kInt16, 16},
                                     {DType::kInt32, 67},
                                     {DType::kInt32, 8},
                                     {DType::kInt64, 2}}) {
    const int64_t bytes = ByteSize(dtype);
    const int64_t rows = (25 << 20) / (width * bytes) | 1;
    TestGraph graph;
    const Value y = graph.Pad(graph.RandomInput({dtype, {rows, 1}}), {0, 0}, {0, width - 1});
    const GraphRun run = RunGraph(backend(), graph, {y}).value();
    EXPECT_THAT(run.kernels, ::testing::ElementsAre(width == 67 ? "chunked pad" : "streaming pad"));
    std::string want(rows * width * bytes, 0);
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(&want[row * width * bytes], graph.inputs()[0].data() + row * bytes, bytes);
    }
    EXPECT_EQ(std::memcmp(run.outputs[0].data(), want.data(), want.size()), 0) << NameOf(dtype);
  }
}

TEST_P(MoveTest, ConcatenatesRandomViews) {
  RandomCases random;
  for (int i = 0; i < 100; ++i) {
    const int rank = static_cast<int>(random.Between(1, 4));
    const TensorType type{random.OneOf(kSizedDTypes), random.Shape(rank, 20'000)};
    const int axis = static_cast<int>(random.Between(0, rank - 1));
    TestGraph graph;
    Values inputs(random.Between(2, 5));
    for (Value& input : inputs) {
      input = random.View(graph, type.WithDim(axis, random.Between(1, type.dim(axis))));
    }
    ASSERT_TRUE(MatchesReference(backend(), graph, graph.Concat(inputs, axis), {})) << "case " << i;
  }
}

TEST_P(MoveTest, ConcatenatesThousandsOfInputs) {
  TestGraph graph;
  Values inputs(3000);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = graph.RandomInput({DType::kBool, {2, 1 + static_cast<int64_t>(i % 3)}});
  }
  EXPECT_TRUE(MatchesReference(backend(), graph, graph.Concat(inputs, 1), {}));
}

TEST_P(MoveTest, GathersFromRandomViews) {
  RandomCases random;
  for (int i = 0; i < 100; ++i) {
    const int rank = static_cast<int>(random.Between(1, 4));
    const TensorType type{random.OneOf(kSizedDTypes), random.Shape(rank, 5000)};
    const int axis = static_cast<int>(random.Between(0, rank - 1));
    std::vector<double> indices(random.Between(1, 20));
    for (double& index : indices) index = random.Between(-type.dim(axis), type.dim(axis) - 1);
    const TensorType index_type{i % 2 == 0 ? DType::kInt32 : DType::kInt64, {std::ssize(indices)}};
    TestGraph graph;
    const Value x = random.View(graph, type);
    const Value y = graph.Gather(x, graph.Feed(TensorOf(index_type, indices)), axis);
    ASSERT_TRUE(MatchesReference(backend(), graph, y, {})) << "case " << i;
  }
}

TEST_P(MoveTest, GatherRefusesAnIndexOutOfRange) {
  for (const double index : {5.0, -6.0, 0x1p32, -0x1p63}) {
    TestGraph graph;
    const Value x = graph.RandomInput({DType::kFloat32, {5, 3}});
    const Value y = graph.Gather(x, graph.Feed(TensorOf({DType::kInt64, {2}}, {0, index})), 0);
    const absl::Status status = RunGraph(backend(), graph, {y}).status();
    EXPECT_TRUE(HasReason(status, Reason::kIndexOutOfRange)) << status;
    EXPECT_THAT(status.message(), ::testing::HasSubstr("indices"));
  }
}

}  // namespace
}  // namespace opserve::testing
