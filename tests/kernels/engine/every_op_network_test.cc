// Seeded random networks in which every op takes a turn, on every back end. Their tensors are tiny:
// random_network_test.cc has the odd sizes and layouts.

#include <absl/strings/match.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/compiler/lower/lower.h"
#include "kernels/ops/registry.h"
#include "tests/kernels/engine/engine_testing.h"
#include "tests/kernels/ops/all_backends.h"
#include "tests/kernels/ops/samples.h"

namespace opserve::testing {
namespace {

using op_reference::Sample;
using op_reference::SampledOps;
using Tensors = std::vector<Tensor>;

constexpr Tolerance kTolerance = {1e-3, 1e-3};

bool Takes(const OpSchema& op, DType dtype) { return std::ranges::count(op.dtypes, dtype) > 0; }

// None if the op gives another number of outputs, or needs the values of its inputs.
std::optional<Graph> GraphOf(const OpSchema& op, const Sample& sample, size_t output_count) {
  Types types;
  for (const Tensor& input : sample.inputs) types.push_back(input.type());
  const auto network = Network::OfOneOp(std::string(op.name), sample.attrs, types, output_count);
  if (!network.ok()) return std::nullopt;
  const auto refuse = [](const Graph&) { return absl::UnknownError(""); };
  const RequestContext never;
  CompileReservation room(never);
  absl::StatusOr<Lowered> lowered =
      Lower(**network, *StartingFrame(types, {}), {false, "", refuse}, room);
  if (!lowered.ok() || lowered->boundary.exit != Boundary::Exit::kDone) return std::nullopt;
  return std::move(lowered->graph);
}

bool Jumps(const Node& node) {
  const auto* map = std::get_if<prim::Map>(&node.primitive);
  if (map == nullptr) return Is<prim::TopK, prim::Suppress>(node.primitive);
  const auto& steps = map->program.instructions;
  return std::ranges::any_of(steps, [&](const Instruction& step) {
    return step.opcode == Opcode::kCast ? IsFloat(steps[step.a].dtype) && !IsFloat(step.dtype)
                                        : TraitsOf(step.opcode).quirk == scalar::Quirk::kJumps;
  });
}

// Whether one rounding in an operand may change the result by much. Norms magnify it, and max pools
// choose by it.
bool Jumps(const OpSchema& op, const Sample& sample) {
  const auto is_in_name = [&](std::string_view word) { return absl::StrContains(op.name, word); };
  if (std::ranges::any_of(std::array{"Cast", "MaxPoolGrad", "MaxPool3DGrad", "Norm", "TopK"},
                          is_in_name)) {
    return true;
  }
  const std::optional<Graph> graph = GraphOf(op, sample, 0);
  return graph && std::ranges::any_of(graph->nodes, [](const Node& node) { return Jumps(node); });
}

// Joins the samples of ops. It runs each on the reference, to learn what may be fed to the next.
class Chain {
 public:
  Chain(Engine& engine, uint64_t seed) : engine_(engine), random_(seed) {}

  TestNetwork Around(const OpSchema& op) && {
    for (int place = 0; place < 5; ++place) {
      Add(place == 2 ? op : *SampledOps()[random_() % SampledOps().size()]);
    }
    return std::move(net_);
  }

 private:
  void Add(const OpSchema& op) {
    if (op_reference::Draws(op)) return;  // See random_ops_test.cc.
    const Sample sample =
        op_reference::SampleOf(op, Takes(op, DType::kFloat32) ? DType::kFloat32 : op.dtypes[0],
                               static_cast<int>(random_() % 5));
    const bool jumps = Jumps(op, sample);
    std::vector<NamedTensor> operands;
    for (const Tensor& tensor : sample.inputs) {
      const bool is_free = sample.is_free[operands.size()], is_first = operands.empty();
      if (is_free && !jumps && !results_.empty() && (is_first || random_() % 2 == 0)) {
        operands.push_back(Fit(results_[random_() % results_.size()], tensor.type()));
      } else if (is_free && (is_first || random_() % 2 == 0)) {
        operands.push_back({net_.Feed(tensor), tensor});
      } else {
        operands.push_back(Parameter(tensor));
      }
    }
    for (const NamedTensor& result : Apply(std::string(op.name), operands, sample.attrs)) {
      net_.spec.outputs.push_back(result.name);
      if (result.tensor.type().element_count() > 0) results_.push_back(result);
    }
  }

  // `value` as `type`, with small positive elements, for which every op is well conditioned.
  NamedTensor Fit(NamedTensor value, const TensorType& type) {
    const auto as = [&](DType dtype) {
      if (value.tensor.dtype() == dtype) return value;
      return Apply("Cast", {value}, {{"dtype", Text(std::string(NameOf(dtype)))}})[0];
    };
    const auto is_tame = [](double element) { return element > 0.25 && element < 4; };
    if (value.tensor.dtype() != DType::kBool || type.dtype != DType::kBool) {
      value = as(DType::kFloat32);
      if (!std::ranges::all_of(value.tensor.ToValues(), is_tame)) {
        value = Apply("Exp", {Apply("Tanh", {value})[0]})[0];
      }
    }
    if (value.tensor.shape() != type.shape) {
      std::vector<double> places(type.element_count());
      for (double& place : places) place = random_() % value.tensor.type().element_count();
      const NamedTensor flat = Apply("Reshape", {value}, {{"shape", List({-1})}})[0];
      value =
          Apply("onnx.Gather", {flat, Parameter(Literal({DType::kInt64, type.shape}, places))})[0];
    }
    return as(type.dtype);
  }

  NamedTensor Parameter(const Tensor& tensor) { return {net_.Parameter(tensor), tensor}; }

  std::vector<NamedTensor> Apply(const std::string& op, const std::vector<NamedTensor>& operands,
                                 const Attrs& attrs = {}) {
    NodeSpec node{.op = op, .attrs = attrs};
    Tensors inputs;
    for (const auto& [name, tensor] : operands) {
      node.inputs.push_back(name);
      inputs.push_back(tensor);
    }
    const RunResult run = engine_.RunOp(op, attrs, inputs, {.backend = "reference"}).value();
    std::vector<NamedTensor> results;
    for (const Tensor& output : run.outputs) {
      node.outputs.push_back(fmt::format("v{}.{}", net_.spec.nodes.size(), results.size()));
      results.push_back({node.outputs.back(), output});
    }
    net_.spec.nodes.push_back(std::move(node));
    return results;
  }

  Engine& engine_;
  std::mt19937_64 random_;
  TestNetwork net_;
  std::vector<NamedTensor> results_;
};

Tensor Reversed(const Tensor& tensor) {
  std::vector<double> values = tensor.ToValues();
  std::ranges::reverse(values);
  return Literal(tensor.type(), values);
}

// Each pair, along a new last axis.
Tensors Stacked(const Tensors& first, const Tensors& second) {
  Tensors stacked;
  for (size_t i = 0; i < first.size(); ++i) {
    TensorType type = first[i].type();
    type.shape.push_back(2);
    const Tensor& both = stacked.emplace_back(Tensor::Allocate(type).value());
    const int64_t width = ByteSize(type.dtype);
    for (int64_t j = 0; j < type.element_count(); ++j) {
      const std::byte* element = (j % 2 == 0 ? first : second)[i].data() + j / 2 * width;
      std::copy_n(element, width, both.data() + j * width);
    }
  }
  return stacked;
}

// Whether its inputs broadcast, and its sample lowers to arithmetic on each element alone.
bool IsElementwise(const OpSchema& op, const Sample& sample) {
  Types types;
  for (const Tensor& input : sample.inputs) types.push_back(input.type());
  if (types.empty() || std::ranges::count(sample.is_free, false) > 0 ||
      std::ranges::count(types, types[0].dtype, &TensorType::dtype) != std::ssize(types) ||
      types[0].shape != Dims{2, 3}) {
    return false;
  }
  for (size_t i = 0; types.size() > 1 && i < types.size(); ++i) {
    Sample broadcasting = sample;
    broadcasting.inputs[i] = RandomTensor({types[i].dtype, {3}}, 1);
    if (!GraphOf(op, broadcasting, 1)) return false;
  }
  const std::optional<Graph> graph = GraphOf(op, sample, 1);
  // A longer formula, such as Gcd's, is many programs even when it is fused.
  return graph && graph->size() <= Program::kMaxInstructions &&
         (*graph)[graph->outputs[0]].type == types[0] &&
         // What follows a constant, such as OnesLike's, would be folded on the host.
         Is<prim::Map>((*graph)[graph->outputs[0]].primitive) &&
         std::ranges::all_of(graph->nodes, [](const Node& node) {
           return Is<prim::Input, prim::Constant, prim::Map, prim::Broadcast, prim::Reshape>(
               node.primitive);
         });
}

class EveryOpNetworkTest : public EngineTest {
 protected:
  EveryOpNetworkTest() {
    Start(std::unique_ptr<Engine>(new auto(op_reference::EngineOfAllBackends())));
  }

  void ForEachNetwork(uint64_t seed, const std::function<void(TestNetwork)>& check) {
    for (const OpSchema* op : SampledOps()) {
      if (op_reference::Draws(*op)) continue;
      SCOPED_TRACE(fmt::format("around {}, seed {}", op->name, ++seed));
      check(Chain(engine(), seed).Around(*op));
    }
  }
};

TEST_F(EveryOpNetworkTest, BackEndsAgree) {
  ForEachNetwork(1000, [&](const TestNetwork& net) {
    EXPECT_TRUE(AgreesWithReference(net, "cpu", kTolerance));
    EXPECT_TRUE(AgreesWithReference(net, "cuda", kTolerance));
  });
}

TEST_F(EveryOpNetworkTest, EagerEqualsGraph) {
  ForEachNetwork(2000, [&](const TestNetwork& net) {
    const RunOptions cpu{.backend = "cpu"};
    EXPECT_TRUE(AllMatch(RunEagerly(net, cpu), RunGraph(net, cpu), kTolerance));
  });
}

TEST_F(EveryOpNetworkTest, VmapEqualsALoop) {
  ForEachNetwork(3000, [&](TestNetwork net) {
    TestNetwork second = net;
    std::ranges::transform(net.inputs, second.inputs.begin(), Reversed);
    ASSERT_OK_AND_ASSIGN(const Tensors of_first, RunGraph(net, {.backend = "cpu"}));
    ASSERT_OK_AND_ASSIGN(const Tensors of_second, RunGraph(second, {.backend = "cpu"}));

    net.inputs = Stacked(net.inputs, second.inputs);
    const Vmap vmap{std::vector(net.inputs.size(), std::optional<int64_t>(-1)),
                    std::vector<int64_t>(of_first.size(), -1), 2};
    EXPECT_TRUE(AllMatch(RunGraph(net, {.backend = "cpu", .vmap = vmap}),
                         Stacked(of_first, of_second), kTolerance));
  });
}

// Each instruction of a fused program still rounds, so not one bit may change.
TEST_F(EveryOpNetworkTest, FusedMapsEqualSeparateOpsExactly) {
  using enum DType;
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16, kFloat64, kInt32, kUint8}) {
    std::vector<NodeSpec> calls;
    for (const OpSchema* op : SampledOps()) {
      if (!Takes(*op, dtype) || op_reference::Draws(*op)) continue;
      const Sample sample = op_reference::SampleOf(*op, dtype);
      if (!IsElementwise(*op, sample)) continue;
      calls.push_back({std::string(op->name),
                       std::vector(sample.inputs.size(), std::string()),
                       {},
                       sample.attrs});
    }
    ASSERT_GT(calls.size(), IsFloat(dtype) ? 50 : 15) << NameOf(dtype);

    std::mt19937_64 random(calls.size());
    size_t steps = 0, nodes = 0;
    for (const NodeSpec& first : calls) {
      TestNetwork net;
      std::vector values = {net.Input({dtype, {3, 37}}), net.Input({dtype, {37}}),
                            net.Input({dtype, {3, 37}})};
      for (int i = 0; i < 4; ++i) {
        NodeSpec call = i == 0 ? first : calls[random() % calls.size()];
        for (std::string& name : call.inputs) name = values[random() % values.size()];
        call.inputs[random() % call.inputs.size()] = values.back();
        values.push_back(net.Op(call.op, call.inputs, call.attrs));
      }
      for (const char* backend : {"cpu", "cuda"}) {
        EXPECT_TRUE(AllMatch(RunGraph(net, {.backend = backend}),
                             RunEagerly(net, {.backend = backend}), {}))
            << NameOf(dtype) << " on " << backend << ", from " << first.op;
      }
      steps += StepNames(net).size();
      nodes += net.spec.nodes.size();
    }
    EXPECT_LT(steps, nodes / 2) << "little was fused in " << NameOf(dtype);
  }
}

}  // namespace
}  // namespace opserve::testing
