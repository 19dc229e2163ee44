#include "client/cli/fuzz/trial.h"

#include <algorithm>
#include <cmath>

#include "client/lib/bridge.h"
#include "kernels/core/kernel_labels.h"
#include "opserve/mismatch.h"

namespace opserve::fuzz {
namespace {

using client::Code;
using client::Reproducer;
using Outcome = Trial::Outcome;

const client::CallOptions& OnReference() {
  static const client::CallOptions options{.backend = "reference"};
  return options;
}

// Two units in the last place of a 16-bit float. The others have room for a library's functions.
double RelativeTolerance(const client::Array& array, std::string_view precision) {
  switch (PartOf(client::internal::ToCore(array.type()).dtype)) {
    case DType::kBFloat16: return 1.6e-2;
    case DType::kFloat16: return 2e-3;
    case DType::kFloat32: return precision == "strict" ? 1e-5 : precision == "bf16" ? 1.6e-2 : 2e-3;
    case DType::kFloat64: return 1e-12;
    default: return 0;
  }
}

void SetTolerance(const Call& call, const ToleranceFlags& flags, Reproducer& test) {
  double rtol = 0, magnitude = call.magnitude;
  for (const Call::Operand& operand : call.operands) {
    rtol = std::max(rtol, RelativeTolerance(operand.value, test.options.precision));
  }
  for (const auto& [name, output] : test.expected) {
    rtol = std::max(rtol, RelativeTolerance(output, test.options.precision));
    if (!call.magnitude_follows_result) continue;
    for (const double value : output.ToDoubles()) {
      if (std::isfinite(value)) magnitude = std::max(magnitude, std::abs(value));
    }
  }
  // Sums of 16-bit floats are kept in float32, so cancellation costs them less.
  const bool is_narrow = rtol > 1e-4;
  const double atol = is_narrow                 ? rtol * magnitude / 4
                      : call.sums_whole_numbers ? 0
                                                : rtol * magnitude;
  test.rtol = flags.rtol.value_or(rtol);
  test.atol = flags.atol.value_or(std::stod(fmt::format("{:.2g}", atol)));  // People read it.
}

std::string Numbered(char letter, size_t index) {
  return index == 0 ? std::string(1, letter) : fmt::format("{}{}", letter, index);
}

class Runner {
 public:
  Runner(const client::Client& client, const Reproducer& test)
      : network_(client.Build(test.network)),
        inputs_(test.inputs.begin(), test.inputs.end()),
        seed_(test.options.seed) {
    for (const auto& [name, array] : test.inputs) types_.emplace(name, array.type());
  }

  client::RunResult Run(client::CallOptions options = {}) const {
    options.seed = seed_;
    return network_.Run(inputs_, options);
  }

  client::Plan PlanOn(const client::CallOptions& options = {}) const {
    try {
      return network_.Explain(types_, options);
    } catch (const client::Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;
      return network_.Profile(inputs_, options);  // Its shapes depend on data.
    }
  }

 private:
  const client::Network network_;
  const client::Inputs inputs_;
  const std::optional<uint64_t> seed_;
  std::map<std::string, client::TensorType> types_;
};

// Why agreeing with the reference would show nothing, if that is so.
std::optional<std::string> FindSelfComparison(const Runner& runner, const client::Plan& plan) {
  for (const client::Plan::Step& step : plan.steps) {
    if (step.backend == "reference") return step.fallback_reason;
    if (step.backend != "cpu" || !step.kernel.starts_with(kPluginPrefix)) continue;
    for (const client::Plan::Step& other : runner.PlanOn(OnReference()).steps) {
      if (!other.kernel.ends_with(kBorrowedSuffix)) continue;
      return fmt::format("no plugin has a reference kernel for {}", step.name);
    }
  }
  return std::nullopt;
}

void Compare(const Runner& runner, const Call& call, const ToleranceFlags& flags, Trial& trial) {
  const client::RunResult result = runner.Run();
  Reproducer& test = trial.test;
  test.options.precision = result.stats.precision;  // Unlike the reference, it may have TF32.
  SetTolerance(call, flags, test);
  const client::Plan plan = runner.PlanOn();
  for (const client::Plan::Step& step : plan.steps) {
    trial.kernels.insert(fmt::format("{} on {}: {}", step.name, step.backend, step.kernel));
  }
  for (const auto& [name, want] : test.expected) {
    if (const auto mismatch =
            client::FindMismatch(result.outputs.at(name), want, {test.rtol, test.atol})) {
      trial.outcome = Outcome::kFailed;
      trial.message = fmt::format("output {:?}: {}", name, *mismatch);
      return;
    }
  }
  const std::optional<std::string> why = FindSelfComparison(runner, plan);
  trial.outcome = why ? Outcome::kUncompared : Outcome::kAgreed;
  trial.message = why.value_or("");
}

}  // namespace

Reproducer TestOf(const Call& call) {
  Reproducer test;
  if (call.needs_seed) test.options.seed = 0;
  client::Node node{.op = call.op, .attrs = call.attrs};
  for (const auto& [value, is_parameter] : call.operands) {
    const std::string& name = node.inputs.emplace_back(Numbered('x', node.inputs.size()));
    if (is_parameter) {
      test.network.Parameter(name, value);
    } else {
      test.inputs.emplace(test.network.Input(name, value.type()), value);
    }
  }
  for (int i = 0; i < call.output_count; ++i) {
    test.network.Output(node.outputs.emplace_back(Numbered('y', i)));
  }
  if (!call.activation.empty()) {
    const std::string output = std::exchange(node.outputs[0], "sum");
    test.network.Add({.op = call.activation, .inputs = {"sum"}, .outputs = {output}});
  }
  test.network.Add(std::move(node));
  return test;
}

Trial Try(const client::Client& client, const Call& call, const ToleranceFlags& flags) {
  Trial trial{.test = TestOf(call)};
  std::optional<Runner> runner;
  try {
    client::RunResult reference = runner.emplace(client, trial.test).Run(OnReference());
    trial.test.expected = std::move(reference.outputs);
    trial.test.options.precision = reference.stats.precision;
  } catch (const client::Error& error) {
    if (error.code() != Code::kInvalidArgument && error.code() != Code::kUnimplemented) throw;
    return {Outcome::kIllegal, error.what()};
  }
  SetTolerance(call, flags, trial.test);
  try {
    Compare(*runner, call, flags, trial);
  } catch (const client::Error& error) {
    switch (error.code()) {
      case Code::kUnimplemented: trial.outcome = Outcome::kUncompared; break;
      case Code::kInvalidArgument:
      case Code::kInternal: trial.outcome = Outcome::kFailed; break;
      case Code::kDeadlineExceeded:
      case Code::kUnavailable:
        trial.outcome = Outcome::kServerLost;
        trial.message = "the server stopped answering during this call: ";
        break;
      default: throw;
    }
    trial.message += error.what();
  }
  return trial;
}

}  // namespace opserve::fuzz
