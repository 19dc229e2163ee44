#include "tests/kernels/cpu/scalar_cases.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "tests/kernels/cpu/random_cases.h"

namespace opserve::testing {
namespace {

using enum DType;
using enum Opcode;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

// The values at which a dtype's arithmetic goes wrong, and some ordinary ones.
template <typename T>
std::vector<T> Samples() {
  std::vector<T> samples;
  const auto add = [&](auto... values) { (samples.push_back(static_cast<T>(values)), ...); };
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    add(0, 1, 2, 3, 7, 100, -1, -2, -7, Limits::min(), Limits::max(), Limits::max() - 1);
  } else {
    add(0.0, -0.0, 1.0, -1.0, 2.0, 3.0, 0.3, 0.5, -0.75, 1.5, -2.5, 7.1, -11.0, 100.0, 6e4, 1e-7,
        1e-39, INFINITY, -INFINITY, NAN);
  }
  return samples;
}

// Of the samples, with operand `position` running along axis `position`.
template <typename T>
Value FeedOperand(TestGraph& graph, DType dtype, int position, int rank) {
  const std::vector<T> samples = Samples<T>();
  TensorType type{dtype, Dims(rank, 1)};
  type.shape[position] = std::ssize(samples);
  const Tensor tensor = Tensor::Allocate(type).value();
  std::ranges::copy(samples, tensor.elements<T>().begin());
  return graph.Feed(tensor);
}

template <typename Wide, typename T>
T Definition(Opcode opcode, const std::array<T, 3>& operands) {
  Wide result = 0;
  scalar::VisitFunction<Wide>(opcode, [&](auto function) {
    result = function.Apply(static_cast<Wide>(operands[0]), static_cast<Wide>(operands[1]),
                            static_cast<Wide>(operands[2]));
  });
  return static_cast<T>(result);
}

template <typename T>
Tensor Expected(Opcode opcode, const TensorType& type) {
  const std::vector<T> samples = Samples<T>();
  Tensor expected = Tensor::Allocate(type).value();
  size_t index = 0;
  for (T& element : expected.elements<T>()) {
    std::array<T, 3> operands{};
    size_t rest = index++;
    for (int i = type.rank() - 1; i >= 0; --i, rest /= samples.size()) {
      operands[i] = samples[rest % samples.size()];
    }
    if constexpr (std::is_integral_v<T>) {
      element =
          Definition<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>(opcode, operands);
    } else {
      // Long double would round an exact float64 result twice.
      element = TraitsOf(opcode).ulps == 0 ? Definition<double>(opcode, operands)
                                           : Definition<long double>(opcode, operands);
    }
  }
  return expected;
}

Tolerance ToleranceOf(const OpcodeTraits& traits, DType dtype) {
  if (traits.ulps == 0 || !IsFloat(dtype)) return {};
  const double error = traits.ulps * (dtype == kFloat64 ? 0x1p-52 : 0x1p-23);
  const double subnormal = dtype == kFloat16 ? 0x1p-24 : dtype == kFloat64 ? 0x1p-1022 : 0x1p-126;
  return {.rtol = error + (dtype == kFloat16    ? 0x1p-10
                           : dtype == kBFloat16 ? 0x1p-7
                                                : 0),
          .atol = subnormal + (traits.quirk == scalar::Quirk::kCancels ? error : 0)};
}

Tensor Output(const Backend& backend, const TestGraph& graph, Value value) {
  return RunGraph(backend, graph, {value}).value().outputs[0];
}

// x * 0.5 * (1 + erf(x / sqrt(2)))
Program ErfGelu(DType dtype) {
  const auto constant = [&](double value) {
    return Instruction{.opcode = kConstant, .dtype = dtype, .constant = value};
  };
  return {{{kInput, dtype},
           constant(std::numbers::sqrt2),
           {kDiv, dtype, 0, 1},
           {kErf, dtype, 2},
           constant(1),
           {kAdd, dtype, 3, 4},
           {kMul, dtype, 0, 5},
           constant(0.5),
           {kMul, dtype, 6, 7}}};
}

Window Square(int64_t taps, int64_t pad) {
  return {{taps, taps}, {1, 1}, {1, 1}, {pad, pad}, {pad, pad}};
}

}  // namespace

void CheckScalarFunctions(const Backend& backend) {
  for (const Opcode opcode : kScalarFunctions) {
    const OpcodeTraits& traits = TraitsOf(opcode);
    for (const DType dtype : kRealDTypes) {
      if (!traits.Takes(dtype)) continue;
      VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
        TestGraph graph;
        Values operands;
        for (int i = 0; i < traits.operand_count; ++i) {
          operands.push_back(FeedOperand<T>(graph, dtype, i, traits.operand_count));
        }
        const Tensor got = Output(backend, graph, graph.Apply(opcode, operands));
        EXPECT_TRUE(TensorsMatch(got, Expected<T>(opcode, got.type()), ToleranceOf(traits, dtype)))
            << traits.name << " on " << NameOf(dtype);
      });
    }
  }
}

void CheckIntegerEdges(const Backend& backend) {
  for (const DType dtype : {kInt8, kInt16, kInt32}) {
    const double low = -std::exp2(8 * ByteSize(dtype) - 1), high = -low - 1;
    TestGraph graph;
    const Value a = graph.Feed(TensorOf({dtype, {7}}, {low, high, -7, 0, 0, -1, 2}));
    const Value b = graph.Feed(TensorOf({dtype, {7}}, {-1, 2, 0, 0, -3, -3, -1}));
    const auto of = [&](Value value) { return Output(backend, graph, value).ToValues(); };
    EXPECT_THAT(of(graph.Unary(kNeg, a)), ElementsAre(low, -high, 7, 0, 0, 1, -2));
    EXPECT_THAT(of(graph.Unary(kAbs, a)), ElementsAre(low, high, 7, 0, 0, 1, 2));
    EXPECT_THAT(of(graph.Binary(kAdd, a, b)), ElementsAre(high, low + 1, -7, 0, -3, -4, 1));
    EXPECT_THAT(of(graph.Binary(kMul, a, b)), ElementsAre(low, -2, 0, 0, 0, 3, -2));
    EXPECT_THAT(of(graph.Binary(kDiv, a, b)), ElementsAre(low, (high - 1) / 2, low, 0, 0, 0, -2));
    EXPECT_THAT(of(graph.Binary(kRemainder, a, b)), ElementsAre(0, 1, 0, 0, 0, -1, 0));
    EXPECT_THAT(of(graph.Binary(kPow, a, b)), ElementsAre(0, 1, 1, 1, high, -1, 0));
    EXPECT_THAT(of(graph.Unary(kSign, a)), ElementsAre(-1, 1, -1, 0, 0, -1, 1));
    EXPECT_THAT(of(graph.Binary(kShiftLeft, a, b)), ElementsAre(0, -4, -7, 0, 0, 0, 0));
    EXPECT_THAT(of(graph.Binary(kShiftRight, a, b)),
                ElementsAre(-1, (high - 3) / 4, -7, 0, 0, -1, 0));
    EXPECT_THAT(of(graph.Binary(kGcd, a, b)), ElementsAre(1, 1, 7, 0, 3, 1, 1));
  }
}

void CheckSelect(const Backend& backend) {
  for (const DType dtype : kRealDTypes) {
    // A cast of these masks straight to an int8 would give 0.
    for (const auto& [mask_dtype, set] : {std::pair{kBool, 1.0}, {kFloat32, 0.25}, {kInt32, 256}}) {
      const double junk = IsFloat(dtype) ? NAN : 1, more_junk = IsFloat(dtype) ? -INFINITY : 0;
      TestGraph graph;
      const Value y = graph.Select(graph.Feed(TensorOf({mask_dtype, {4}}, {set, 0, set, 0})),
                                   graph.Feed(TensorOf({dtype, {4}}, {0, junk, 1, more_junk})),
                                   graph.Feed(TensorOf({dtype, {4}}, {junk, 0, more_junk, 1})));
      EXPECT_THAT(Output(backend, graph, y).ToValues(), ElementsAre(0, 0, 1, 1))
          << NameOf(dtype) << " by " << NameOf(mask_dtype);
    }
  }
}

void CheckActivationPrograms(const Backend& backend) {
  for (const DType dtype : {kFloat32, kFloat16, kFloat64}) {
    const DType sum = AccumulatorOf(dtype);
    const Program silu{{{kInput, sum}, {kSigmoid, sum}, {kMul, sum, 0, 1}}};
    const Epilogue gelu_of_bias{.bias = true, .activation = ErfGelu(sum)};
    // The sums are checked elsewhere. The reference of the activation is the Map that it replaces.
    const auto check = [&](TestGraph& graph, const Primitive& fused, const Values& inputs,
                           const TensorType& type) {
      Primitive plain = fused;
      const Program activation = EpilogueOf(plain)->ActivationOn(dtype);
      EpilogueOf(plain)->activation = {};
      const Value apart = graph.Map(activation, {graph.Add(plain, inputs, type)});
      const GraphRun run =
          RunGraph(backend, graph, {graph.Add(fused, inputs, type), apart}).value();
      EXPECT_TRUE(TensorsMatch(run.outputs[0], run.outputs[1],
                               IsFloat16Bit(dtype) ? Tolerance{0x1p-9, 0x1p-10} : Tolerance{}))
          << NameOf(fused) << " giving " << format_as(type);
    };

    // Thin, less than a loop's block, and in several blocks of columns that leave a tail.
    for (const auto [m, k, n] : {std::array{50, 9, 3}, {2, 5, 7}, {13, 3, 1301}, {53, 270, 128}}) {
      TestGraph graph;
      check(graph, prim::MatMul{gelu_of_bias},
            {graph.RandomInput({dtype, {m, k}}), graph.RandomConstant({dtype, {k, n}}),
             graph.RandomConstant({dtype, {n}})},
            {dtype, {m, n}});
    }
    for (const auto [channels, groups, taps] :
         {std::array{3, 1, 3}, {18, 1, 1}, {18, 1, 3}, {18, 18, 3}, {20, 2, 3}}) {
      for (const bool is_channels_last : {false, true}) {
        TestGraph graph;
        const TensorType image{dtype, {1, channels, 7, 17}};
        const Value x =
            is_channels_last ? graph.RandomChannelsLastInput(image) : graph.RandomInput(image);
        check(graph,
              prim::Conv{Square(taps, taps / 2), groups, {.residual = true, .activation = silu}},
              {x, graph.RandomConstant({dtype, {channels, channels / groups, taps, taps}}),
               graph.RandomInput(image)},
              image);
      }
    }
    TestGraph graph;
    check(graph, prim::DeformConv{Square(3, 1), 1, 1, {.activation = silu}},
          {graph.RandomInput({dtype, {1, 3, 5, 4}}), graph.RandomConstant({dtype, {2, 3, 3, 3}}),
           graph.RandomInput({dtype, {1, 27, 5, 4}})},
          {dtype, {1, 2, 5, 4}});
  }
}

void CheckNarrowOperands(const Backend& backend) {
  struct Case {
    DType left, right, result;
    std::vector<double> a, b, product;  // 2x2 matrices.
  };
  // The operands' own dtypes would overflow, or round, every one of these sums.
  const Case cases[] = {
      {kInt8,
       kInt8,
       kInt32,
       {-128, -128, 127, -1},
       {-128, 127, -128, 5},
       {32768, -16896, -16128, 16124}},
      {kUint8,
       kInt8,
       kInt32,
       {255, 255, 0, 200},
       {-128, 127, -128, 127},
       {-65280, 64770, -25600, 25400}},
      {kUint8, kUint8, kInt32, {255, 255, 2, 200}, {255, 1, 255, 3}, {130050, 1020, 51510, 602}},
      {kBFloat16, kBFloat16, kFloat32, {256, 1, 255, 3}, {1, 255, 1, 1}, {257, 65281, 258, 65028}},
      {kFloat16,
       kFloat16,
       kFloat32,
       {2048, 1, 300, 0.5},
       {1, 300, 1, 1},
       {2049, 614401, 300.5, 90000.5}},
  };
  for (const auto& [left, right, result, a, b, product] : cases) {
    TestGraph graph;
    const Value x = graph.Feed(TensorOf({left, {2, 2}}, a));
    const Value y = graph.Constant(TensorOf({right, {2, 2}}, b));
    // Each row of x is an image of one pixel, and each column of y a filter.
    const Value filters = graph.Reshape(graph.Transpose(y, {1, 0}), {2, 2, 1, 1});
    const Value convolved =
        graph.Conv({Square(1, 0)}, {graph.Reshape(x, {2, 2, 1, 1}), filters}, result);
    for (const Value value : {graph.MatMul(x, y, result), convolved}) {
      const Tensor got = Output(backend, graph, value);
      EXPECT_EQ(got.dtype(), result);
      EXPECT_THAT(got.ToValues(), ElementsAreArray(product)) << NameOf(left);
    }
  }

  // With its bias, this sum is odd and above 2^24, so float32 could not hold it.
  TestGraph graph;
  const Value sum =
      graph.Conv({.window = Square(3, 0), .epilogue = {.bias = true}},
                 {graph.Full({kUint8, {1, 64, 3, 3}}, 255), graph.Full({kInt8, {1, 64, 3, 3}}, 127),
                  graph.Feed(TensorOf({kInt32, {1}}, {1}))},
                 kInt32);
  EXPECT_THAT(Output(backend, graph, sum).ToValues(), ElementsAre(576 * 255 * 127 + 1));
}

}  // namespace opserve::testing
