#include "tests/kernels/engine/engine_testing.h"

#include <map>

#include "kernels/cpu/backend.h"
#include "kernels/reference/backend.h"

namespace opserve::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;

std::vector<std::string> OutputsOf(const NetworkSpec& spec) {
  return spec.outputs.empty() ? spec.nodes.back().outputs : spec.outputs;
}

std::vector<Tensor> OnHost(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) tensor = tensor.To(UnmeteredHost()).value();
  return tensors;
}

}  // namespace

Attr Number(double value) { return {value}; }
Attr Text(std::string value) { return {std::move(value)}; }

Attr List(const Dims& values) {
  Attr::List items;
  for (const int64_t value : values) items.push_back(Number(value));
  return {std::move(items)};
}

TensorType Float32(Dims shape) { return {DType::kFloat32, std::move(shape)}; }

Tensor Literal(const TensorType& type, const std::vector<double>& values) {
  return Tensor::FromValues(type, values).value();
}

std::string TestNetwork::Input(const TensorType& type) {
  return Feed(RandomTensor(type, inputs.size()));
}

std::string TestNetwork::Feed(const Tensor& tensor) {
  inputs.push_back(tensor);
  return spec.inputs.emplace_back(fmt::format("x{}", inputs.size() - 1), tensor.type()).name;
}

std::string TestNetwork::Parameter(const TensorType& type) {
  return Parameter(RandomTensor(type, 1000 + spec.parameters.size()));
}

std::string TestNetwork::Parameter(const Tensor& tensor) {
  return spec.parameters.emplace_back(fmt::format("p{}", spec.parameters.size()), tensor).name;
}

std::string TestNetwork::Op(std::string op, std::vector<std::string> inputs, Attrs attrs) {
  std::string output = fmt::format("v{}", spec.nodes.size());
  spec.nodes.push_back({std::move(op), std::move(inputs), {output}, std::move(attrs)});
  return output;
}

absl::StatusOr<std::shared_ptr<const Network>> TestNetwork::Create() const {
  NetworkSpec complete = spec;
  complete.outputs = OutputsOf(spec);
  return Network::Create(std::move(complete));
}

void EngineTest::Start(FakeAcceleratorOptions fake, int64_t max_queue) {
  EngineConfig config{.unavailable = {{"cuda", "there is no driver"}}, .max_queue = max_queue};
  config.backends.push_back(CreateFakeAccelerator(std::move(fake)));
  config.backends.push_back(cpu::CreateBackend(host_, 2));
  config.backends.push_back(reference::CreateBackend(host_, 2));
  engine_ = std::make_unique<Engine>(std::move(config));
}

Engine& EngineTest::engine() {
  if (engine_ == nullptr) Start();
  return *engine_;
}

absl::StatusOr<std::vector<Tensor>> EngineTest::RunGraph(const TestNetwork& net,
                                                         const RunOptions& options) {
  ASSIGN_OR_RETURN(const auto network, net.Create());
  ASSIGN_OR_RETURN(RunResult result, engine().Run(*network, net.inputs, options));
  return OnHost(std::move(result.outputs));
}

absl::StatusOr<std::vector<Tensor>> EngineTest::RunEagerly(const TestNetwork& net,
                                                           const RunOptions& options) {
  std::map<std::string, Tensor> values;
  for (size_t i = 0; i < net.inputs.size(); ++i)
    values.emplace(net.spec.inputs[i].name, net.inputs[i]);
  for (const auto& [name, tensor] : net.spec.parameters) values.emplace(name, tensor);
  const auto look_up = [&](const std::vector<std::string>& names) {
    std::vector<Tensor> tensors;
    tensors.reserve(names.size());
    for (const std::string& name : names) tensors.push_back(values.at(name));
    return tensors;
  };
  for (const NodeSpec& node : net.spec.nodes) {
    ASSIGN_OR_RETURN(const RunResult result,
                     engine().RunOp(node.op, node.attrs, look_up(node.inputs), options, {},
                                    node.outputs.size()));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      values.emplace(node.outputs[i], result.outputs[i]);
    }
  }
  return OnHost(look_up(OutputsOf(net.spec)));
}

AssertionResult EngineTest::AgreesWithReference(const TestNetwork& net, const std::string& backend,
                                                Tolerance tolerance) {
  return AllMatch(RunGraph(net, {.backend = backend}), RunGraph(net, {.backend = "reference"}),
                  tolerance);
}

std::vector<std::string> EngineTest::StepNames(const TestNetwork& net) {
  const RunResult result =
      engine().Run(*net.Create().value(), net.inputs, {.backend = "cpu"}).value();
  std::vector<std::string> names;
  for (const Step& step : result.compiled.plan->steps) {
    if (step.name != "Copy") names.push_back(step.name);
  }
  return names;
}

AssertionResult AllMatch(const absl::StatusOr<std::vector<Tensor>>& got,
                         const absl::StatusOr<std::vector<Tensor>>& want, Tolerance tolerance) {
  if (!got.ok() || !want.ok())
    return AssertionFailure() << got.status() << " and " << want.status();
  if (got->size() != want->size()) return AssertionFailure() << "the output counts differ";
  for (size_t i = 0; i < got->size(); ++i) {
    if (AssertionResult match = TensorsMatch((*got)[i], (*want)[i], tolerance); !match) {
      return match << " in output " << i;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace opserve::testing
