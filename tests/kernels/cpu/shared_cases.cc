#include "tests/kernels/cpu/shared_cases.h"

#include <algorithm>
#include <cmath>

#include "tests/kernels/cpu/random_cases.h"

namespace opserve::testing {
namespace {

using enum Opcode;
using prim::Reduction;

constexpr DType kFloat = DType::kFloat32, kIndex = DType::kInt64;
constexpr std::span kNumberDTypes = std::span(kRealDTypes).subspan(1);

template <typename Draw>
Value Drawn(TestGraph& graph, const TensorType& type, const Draw& draw) {
  std::vector<double> values(type.element_count());
  std::ranges::generate(values, draw);
  return graph.Feed(TensorOf(type, values));
}

// So few distinct values that they tie often, with the dtype's special ones among them.
Value TiedInput(RandomCases& random, TestGraph& graph, const TensorType& type) {
  std::vector<double> choices{0, 1};
  const double half_range = std::exp2(8 * ByteSize(type.dtype) - 1);
  if (IsFloat(type.dtype)) {
    choices.insert(choices.end(), {-0.0, -1, 2.5, 1e-7, -1e-40, INFINITY, -INFINITY, NAN, -NAN});
  } else if (IsInteger(type.dtype)) {
    choices.insert(choices.end(), {127, IsSignedInteger(type.dtype) ? -half_range : half_range});
  }
  return Drawn(graph, type, [&] { return random.OneOf(choices); });
}

Value AnyInput(RandomCases& random, TestGraph& graph, const TensorType& type) {
  return random.OneIn(2) ? TiedInput(random, graph, type) : random.View(graph, type);
}

void ExpectScatter(const Backend& backend, RandomCases& random, prim::Scatter scatter,
                   const TensorType& type, int64_t count) {
  TestGraph graph;
  const Value x = AnyInput(random, graph, type);
  const Value indices =
      Drawn(graph, {kIndex, {count}}, [&] { return random.Between(0, type.dim(0) - 1); });
  const Value updates = AnyInput(random, graph, type.WithDim(0, count));
  EXPECT_TRUE(MatchesReference(backend, graph, graph.Add(scatter, {x, indices, updates}, type), {}))
      << Describe(scatter) << " of " << count << " updates";
}

void ExpectCumSum(const Backend& backend, TestGraph& graph, Value x, int axis) {
  const TensorType type = graph.type(x);
  const Value y = graph.Add(prim::CumSum{axis}, {x}, type);
  EXPECT_TRUE(MatchesReference(backend, graph, y, ToleranceFor(type.dtype, type.dim(axis))))
      << "axis " << axis;
}

void ExpectTopK(const Backend& backend, TestGraph& graph, Value x, int64_t k, bool largest) {
  const TensorType type = graph.type(x);
  const Value y = graph.Add(prim::TopK{largest}, {x}, type.WithDim(-1, k).WithDType(kIndex));
  EXPECT_TRUE(MatchesReference(backend, graph, y, {}))
      << format_as(type) << ", largest " << largest;
}

}  // namespace

void CheckScatter(const Backend& backend) {
  RandomCases random;
  for (const DType dtype : kRealDTypes) {
    for (const prim::Scatter scatter : std::vector<prim::Scatter>{
             {}, {Reduction::kSum}, {Reduction::kProd}, {Reduction::kMin}, {Reduction::kMax}}) {
      if (dtype == DType::kBool && scatter.reduction) continue;
      for (const int64_t columns : {1, 3, 259}) {
        ExpectScatter(backend, random, scatter, {dtype, {random.Between(1, 20), columns}},
                      random.Between(1, 40));
      }
    }
  }
  for (const prim::Scatter scatter : {prim::Scatter{}, prim::Scatter{Reduction::kSum}}) {
    for (const int64_t rows : {1, 9001})
      ExpectScatter(backend, random, scatter, {kIndex, {rows, 1}}, 40'001);
    ExpectScatter(backend, random, scatter, {kFloat, {31, 301}}, 201);
  }
}

void CheckCumSum(const Backend& backend) {
  RandomCases random;
  for (const DType dtype : kNumberDTypes) {
    for (int i = 0; i < 8; ++i) {
      const int rank = static_cast<int>(random.Between(1, 4));
      TestGraph graph;
      ExpectCumSum(backend, graph, AnyInput(random, graph, {dtype, random.Shape(rank, 3000)}),
                   random.Between(0, rank - 1));
    }
  }
  for (const Dims& shape : {Dims{1, 40'001, 1}, Dims{2, 1057, 3}, Dims{3, 33, 600}}) {
    for (const DType dtype : {DType::kFloat16, kFloat, kIndex}) {
      TestGraph graph;
      ExpectCumSum(backend, graph, graph.RandomInput({dtype, shape}), 1);
    }
  }
}

void CheckTopK(const Backend& backend) {
  RandomCases random;
  for (const DType dtype : kNumberDTypes) {
    for (int i = 0; i < 16; ++i) {
      Dims shape = random.Shape(random.Between(0, 2), 5);
      const int64_t size = shape.emplace_back(random.Between(1, random.OneIn(2) ? 40 : 700));
      const int64_t k = std::array{int64_t{1}, std::min<int64_t>(size, 5), random.Between(1, size),
                                   size}[i / 2 % 4];
      TestGraph graph;
      ExpectTopK(backend, graph, AnyInput(random, graph, {dtype, shape}), k, i % 2 == 0);
    }
  }
  for (const auto& [rows, size, k] :
       {std::array{1, 40'001, 1}, {1, 40'001, 100}, {2, 9001, 3000}, {301, 65, 65}}) {
    TestGraph graph;
    ExpectTopK(backend, graph, graph.RandomInput({kFloat, {rows, size}}), k, /*largest=*/true);
  }
  TestGraph graph;
  const Value mask = graph.Cast(graph.RandomInput({DType::kBool, {70'001}}), DType::kUint8);
  ExpectTopK(backend, graph, mask, 70'001, /*largest=*/true);
}

void CheckSuppress(const Backend& backend) {
  RandomCases random;
  for (int i = 0; i < 40; ++i) {
    const int64_t batch = random.Between(1, 2), classes = random.Between(1, 3);
    const int64_t size = random.Between(1, i % 4 == 0 ? 700 : 40), k = random.Between(1, size + 2);
    TestGraph graph;
    // On a coarse grid, boxes repeat, have no area, and overlap by exactly the threshold.
    const auto corner = [&] {
      return random.OneIn(200) ? random.OneOf(std::array{NAN, INFINITY})
                               : 0.1 * random.Between(-4, 4);
    };
    const Value boxes = random.OneIn(2) ? Drawn(graph, {kFloat, {batch, size, 4}}, corner)
                                        : random.View(graph, {kFloat, {batch, size, 4}});
    const Value scores = AnyInput(random, graph, {kFloat, {batch, classes, size}});
    const Value thresholds =
        graph.Feed(TensorOf({kFloat, {2}}, {random.OneOf(std::array{0.0, 0.25, 0.5, 1.0}),
                                            random.OneOf(std::array{-INFINITY, -1.0f, 0.0f})}));
    const Value y =
        graph.Add(prim::Suppress{}, {boxes, scores, thresholds}, {kIndex, {batch, classes, k}});
    EXPECT_TRUE(MatchesReference(backend, graph, y, {})) << "case " << i;
  }
}

void CheckSelections(const Backend& backend) {
  RandomCases random;
  for (const DType compared : kNumberDTypes) {
    for (const DType chosen : kNumberDTypes) {
      const Program where{{{kInput, compared, 0},
                           {kInput, compared, 1},
                           {kInput, chosen, 2},
                           {kInput, chosen, 3},
                           {random.OneOf(std::array{kEqual, kLess, kLessEqual}), compared, 0, 1},
                           {kCast, DType::kBool, 4},
                           {kCast, chosen, 5},
                           {kSelect, chosen, 6, 2, 3}}};
      const Dims shape = random.Shape(2, 300);
      TestGraph graph;
      Values inputs;
      for (const DType dtype : {compared, compared, chosen, chosen}) {
        inputs.push_back(AnyInput(random, graph, {dtype, random.Broadcastable(shape)}));
      }
      EXPECT_TRUE(MatchesReference(backend, graph, graph.Map(where, inputs), {}))
          << format_as(where);
    }
  }
}

void CheckSignsOfZeros(const Backend& backend) {
  for (const DType dtype : kFloatDTypes) {
    TestGraph graph;
    const Value zeros = graph.Feed(TensorOf({dtype, {2}}, {-0.0, 0}));
    const Value fractions = graph.Feed(TensorOf({dtype, {2}}, {-0.5, 0.5}));
    const GraphRun run =
        RunGraph(backend, graph,
                 {graph.Unary(kErf, zeros), graph.Unary(kSin, zeros), graph.Unary(kFloor, zeros),
                  graph.Unary(kRound, fractions), graph.Binary(kRemainder, fractions, fractions),
                  graph.Select(graph.Feed(TensorOf({dtype, {2}}, {0, 1})), graph.Unary(kAbs, zeros),
                               zeros),
                  graph.Add(prim::CumSum{0}, {zeros}, graph.type(zeros))})
            .value();
    for (size_t i = 0; i < run.outputs.size(); ++i) {
      EXPECT_EQ(fmt::format("{}", fmt::join(run.outputs[i].ToValues(), " ")), "-0 0")
          << NameOf(dtype) << " output " << i;
    }
  }
}

void CheckRandomBits(const Backend& backend) {
  using Words = std::vector<double>;
  const auto bits = [&](const Words& key, const Dims& shape) {
    TestGraph graph;
    const Value y =
        graph.Add(prim::RandomBits{}, {graph.Feed(TensorOf({DType::kUint32, {6}}, key))},
                  {DType::kUint32, shape});
    return RunGraph(backend, graph, {y}).value().outputs[0].ToValues();
  };
  // The known answers of Random123, the library of the generator's authors.
  const Words of_zeros = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
  const Words of_ones = {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd};
  EXPECT_EQ(bits(Words(6, 0), {2, 2}), of_zeros);
  EXPECT_EQ(bits(Words(6, 0), {}), Words{of_zeros[0]});
  EXPECT_EQ(bits(Words(6, UINT32_MAX), {4}), of_ones);
  EXPECT_EQ(bits({0xa4093822, 0x299f31d0, 0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {3}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420}));

  // A counter of all ones carries through every word, and becomes zero.
  const Words wrapped = bits({0, 0, UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX}, {8});
  EXPECT_EQ(Words(wrapped.begin() + 4, wrapped.end()), of_zeros);

  // C++26 requires this of the 10,000th call of a default std::philox4x32.
  const Words many = bits({20111115, 0, 0, 0, 0, 0}, {7, 14287});
  EXPECT_EQ(many[9999], 1955073260);
  // Wherever threads cut the work, the end is what a later counter starts with.
  EXPECT_EQ(Words(many.begin() + 100000, many.end()), bits({20111115, 0, 25000, 0, 0, 0}, {9}));
}

}  // namespace opserve::testing
