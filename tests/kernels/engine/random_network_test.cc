// Seeded random networks give one answer however they are run. The reference rewrites nothing, so
// this checks fusion, folding, layouts, the memory plan and the batching rules.

#include <algorithm>
#include <random>
#include <set>

#include "kernels/ops/registry.h"
#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

constexpr int kNetworks = 150;
constexpr Tolerance kTolerance = {1e-3, 1e-3};

class RandomNetwork {
 public:
  explicit RandomNetwork(uint64_t seed) : random_(seed) {}

  TestNetwork Build() && {
    const TensorType image = Float32({Between(1, 2), Between(1, 5), Between(2, 7), Between(2, 7)});
    values_ = {{net_.Input(image), image}};
    while (net_.spec.nodes.size() < 12) TryOp();
    for (size_t i = 1; i < values_.size(); ++i) {
      if (i + 1 == values_.size() || Between(0, 4) == 0)
        net_.spec.outputs.push_back(values_[i].name);
    }
    return std::move(net_);
  }

 private:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  std::string OneOf(const std::vector<std::string>& names) {
    return names[random_() % names.size()];
  }
  NamedType Earlier() { return values_[random_() % values_.size()]; }

  NamedType Fresh(Dims shape) {
    const TensorType type = Float32(std::move(shape));
    return {Between(0, 2) == 0 ? net_.Input(type) : net_.Parameter(type), type};
  }

  // Keeps the op if its inputs suit it.
  void Try(const std::string& op, const std::vector<NamedType>& inputs, const Attrs& attrs = {}) {
    Types types;
    std::vector<std::string> names;
    for (const auto& [name, type] : inputs) {
      names.push_back(name);
      types.push_back(type);
    }
    const absl::StatusOr<std::optional<Types>> outputs =
        CreateOp(op, attrs).value()->Infer(types, 0);
    if (!outputs.ok()) return;
    // ONNX's ops do not tell their types, and the one used here keeps its input's.
    const TensorType type = outputs->value_or(types).front();
    if (type.element_count() < 4000) values_.push_back({net_.Op(op, names, attrs), type});
  }

  // What a convolution or a product may take on as its epilogue, in any order.
  void TryEpilogue() {
    for (int64_t count = Between(0, 3); count > 0; --count) {
      const NamedType x = values_.back();
      const Dims& shape = x.type.shape;
      const Dims operands[] = {{shape[1], 1, 1}, {shape[3]}, shape};
      if (Between(0, 3) == 0) {
        Try(OneOf({"ReLU", "ReLU6", "onnx.HardSwish"}), {x});
      } else {
        Try(OneOf({"Add", "Sub", "Mul"}), {x, Fresh(operands[Between(0, 2)])});
      }
    }
  }

  // Every value is an image, so that most ops suit most values.
  void TryOp() {
    const NamedType x = Between(0, 2) > 0 ? values_.back() : Earlier();
    const Dims& shape = x.type.shape;
    const Attr axis = Number(Between(-4, 3));
    const Attrs window = {{"stride", Number(Between(1, 2))},
                          {"pad_mode", Text(OneOf({"same", "valid"}))}};
    Dims other = shape;
    switch (Between(0, 13)) {
      case 0:
      case 1:
        return Try(OneOf({"ReLU", "ReLU6", "onnx.HardSwish", "Neg", "Abs", "Tanh", "Sigmoid"}),
                   {x});
      case 2: return Try(OneOf({"Add", "Sub", "Maximum"}), {Earlier(), x});
      case 3:
        for (int64_t& size : other) size = Between(0, 1) == 0 ? 1 : size;
        return Try(OneOf({"Add", "Sub", "Mul", "Minimum"}), {x, Fresh(other)});
      case 4: return Try(OneOf({"Add", "Sub", "Mul"}), {x, Fresh({shape[1], 1, 1})});
      case 5:
      case 6:
        Try("Conv2D", {x, Fresh({Between(1, 5), shape[1], Between(1, 3), Between(1, 3)})}, window);
        return TryEpilogue();
      case 7: {
        Attrs pool = window;
        pool["kernel_size"] = Number(Between(1, 3));
        return Try(OneOf({"MaxPool", "AvgPool"}), {x}, pool);
      }
      case 8:
        return Try(OneOf({"ReduceMean", "ReduceMax", "ReduceSum"}), {x},
                   {{"axis", axis}, {"keep_dims", {true}}});
      case 9:
        other = Iota(4);
        std::ranges::shuffle(other, random_);
        return Try("Transpose", {x}, {{"perm", List(other)}});
      case 10:
        std::ranges::shuffle(other, random_);
        return Try("Reshape", {x}, {{"shape", List(other)}});
      case 11: return Try("Concat", {x, Earlier()}, {{"axis", axis}});
      case 12: Try("BatchMatMul", {x, Fresh({shape[3], Between(1, 6)})}); return TryEpilogue();
      default: return Try("ResizeBilinear", {x}, {{"size", List({Between(1, 8), Between(1, 8)})}});
    }
  }

  std::mt19937_64 random_;
  TestNetwork net_;
  std::vector<NamedType> values_;
};

using RandomNetworkTest = EngineTest;

TEST_F(RandomNetworkTest, EagerAndGraphAgreeWithTheReference) {
  Start({.declines = Is<prim::Pool, prim::Reduce>});
  for (int seed = 0; seed < kNetworks; ++seed) {
    const TestNetwork net = RandomNetwork(seed).Build();
    const auto want = RunGraph(net, {.backend = "reference"});
    const RunOptions cpu{.backend = "cpu", .forbid_fallback = true};
    EXPECT_TRUE(AllMatch(RunGraph(net, cpu), want, kTolerance)) << "seed " << seed;
    EXPECT_TRUE(AllMatch(RunEagerly(net, cpu), want, kTolerance)) << "seed " << seed;
    EXPECT_TRUE(AllMatch(RunGraph(net, {.backend = "fake"}), want, kTolerance)) << "seed " << seed;
  }
}

// An eager op has no neighbour to fuse with.
TEST_F(RandomNetworkTest, FusedEpiloguesEqualSeparateOps) {
  const RunOptions cpu{.backend = "cpu", .forbid_fallback = true};
  std::set<std::string> epilogues;
  for (int seed = kNetworks; seed < 2 * kNetworks; ++seed) {
    const TestNetwork net = RandomNetwork(seed).Build();
    EXPECT_TRUE(AllMatch(RunGraph(net, cpu), RunEagerly(net, cpu), kTolerance)) << "seed " << seed;
    for (const std::string& step : StepNames(net)) epilogues.insert(step);
  }
  EXPECT_THAT(epilogues, ::testing::IsSupersetOf({"Conv+Add", "Conv+Bias+Add", "Conv+Relu",
                                                  "Conv+Relu6", "Conv+HardSwish", "MatMul+Add"}));
}

TEST_F(RandomNetworkTest, BatchingRulesAgreeWithALoop) {
  for (int seed = 0; seed < kNetworks; ++seed) {
    TestNetwork net = RandomNetwork(seed).Build();
    std::mt19937 random(seed);
    Vmap vmap{.axis_size = seed % 4};
    for (Tensor& input : net.inputs) {
      std::optional<int64_t>& axis = vmap.in_axes.emplace_back();
      if (random() % 3 == 0) continue;
      TensorType whole = input.type();
      axis = random() % (whole.rank() + 1);
      whole.shape.insert(whole.shape.begin() + *axis, *vmap.axis_size);
      input = RandomTensor(whole, random());
    }
    vmap.out_axes.resize(net.spec.outputs.size());
    for (int64_t& axis : vmap.out_axes) axis = static_cast<int64_t>(random() % 10) - 5;
    EXPECT_TRUE(AllMatch(RunGraph(net, {.backend = "cpu", .forbid_fallback = true, .vmap = vmap}),
                         RunGraph(net, {.backend = "reference", .vmap = vmap}), kTolerance))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace opserve::testing
