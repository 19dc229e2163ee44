#include "client/workload/runner.h"

#include <absl/strings/match.h>

#include "client/lib/bridge.h"
#include "client/workload/workload.h"

namespace opserve::client::workload {
namespace {

using Failure = std::optional<std::string>;

// Whether `error` says something about the workload, and not about its files or the server's state.
bool IsAnswerTo(const ExpectedError& expected, const Error& error) {
  if (error.reason() == "INVALID_FILE" || error.reason() == "SERVER_UNREACHABLE") return false;
  return error.code() == expected.code || error.code() == Code::kInvalidArgument;
}

Failure MatchError(const ExpectedError& expected, const Error& error) {
  if (error.code() != expected.code) {
    return fmt::format("want the error {}, got {}: {}", ToString(expected.code),
                       ToString(error.code()), error.what());
  }
  for (const std::string& word : expected.mentions) {
    if (!absl::StrContainsIgnoreCase(error.what(), word)) {
      return fmt::format("the error must mention {:?}, got: {}", word, error.what());
    }
  }
  return std::nullopt;
}

class Runner {
 public:
  Runner(const Client& client, const Overrides& overrides)
      : client_(client), overrides_(overrides) {}

  Verdict Run(const std::filesystem::path& path) && {
    Failure failure;
    try {
      failure = RunModes(Workload(path));
    } catch (const Error& error) {
      verdict_.error = error;
      failure = error.what();
    }
    verdict_.passed = !failure;
    if (failure) verdict_.message = place_.empty() ? *failure : place_ + ": " + *failure;
    return std::move(verdict_);
  }

 private:
  Failure RunModes(const Workload& workload) {
    workload.RequireChecks();
    for (const Mode mode : overrides_.mode ? std::vector{*overrides_.mode} : workload.modes()) {
      if (auto failure = workload.error() ? RunToError(workload, mode) : RunCases(workload, mode)) {
        return failure;
      }
    }
    return std::nullopt;
  }

  Failure RunToError(const Workload& workload, Mode mode) {
    const ExpectedError& expected = *workload.error();
    try {
      RunCases(workload, mode);
    } catch (const Error& error) {
      if (!IsAnswerTo(expected, error)) throw;
      return MatchError(expected, error);
    }
    place_ = fmt::format("{} mode", NameOf(mode));
    return fmt::format("want the error {}, but every case ran", ToString(expected.code));
  }

  Failure RunCases(const Workload& workload, Mode mode) {
    place_.clear();
    if (!network_) {
      network_ = workload.Network([&](const auto& model) { return model.ImportWith(client_); });
    }
    CallOptions options = workload.Options();
    if (!overrides_.precision.empty()) options.precision = overrides_.precision;
    if (overrides_.seed) options.seed = overrides_.seed;
    if (workload.compare()) options.seed = options.seed.value_or(0);  // For both sides.

    place_ = fmt::format("{} mode", NameOf(mode));
    const Executor execute = MakeExecutor(mode, client_, *network_, options);
    for (int index = 0; index < workload.case_count(); ++index) {
      place_ = fmt::format("{} mode, case {}", NameOf(mode), index);
      const Inputs inputs = workload.InputsOf(index);
      const auto expectations = workload.ExpectationsOf(index, *network_);
      const RunResult result = execute(inputs);
      verdict_.backend = result.stats.backend;
      verdict_.fallbacks.insert(result.stats.fallbacks.begin(), result.stats.fallbacks.end());

      if (auto failure = Verify(result, expectations, workload.tolerance())) return failure;
      if (!workload.compare()) continue;
      place_ += ", against the reference";
      const auto& reference = ReferenceOutputs(index, inputs, options);
      if (auto failure = Verify(result, reference, workload.tolerance())) return failure;
      if (result.stats.backend == "reference" && result.stats.precision == "strict") {
        verdict_.message = "compared the reference with itself";
      }
    }
    return std::nullopt;
  }

  // Both modes are held to one run of the reference, in graph mode.
  const std::map<std::string, Expectation>& ReferenceOutputs(int case_index, const Inputs& inputs,
                                                             const CallOptions& options) {
    if (!reference_) {
      reference_ = MakeExecutor(Mode::kGraph, client_, *network_,
                                {.backend = "reference",
                                 .precision = "strict",
                                 .vmap = options.vmap,
                                 .seed = options.seed});
    }
    const auto [entry, is_new] = reference_outputs_.try_emplace(case_index);
    if (is_new) {
      for (const auto& [name, array] : reference_(inputs).outputs) {
        entry->second.emplace(name, Expectation{array.type(), array});
      }
    }
    return entry->second;
  }

  static Failure Verify(const RunResult& result,
                        const std::map<std::string, Expectation>& expectations,
                        const Tolerance& tolerance) {
    for (const auto& [name, want] : expectations) {
      const auto got = result.outputs.find(name);
      if (got == result.outputs.end()) return fmt::format("output {:?} is missing", name);
      const Failure mismatch = want.values ? FindMismatch(got->second, *want.values, tolerance)
                                           : FindMismatch(got->second.type(), want.type);
      if (mismatch) return fmt::format("output {:?}: {}", name, *mismatch);
    }
    return std::nullopt;
  }

  const Client& client_;
  const Overrides& overrides_;
  std::optional<NetworkBuilder> network_;
  Executor reference_;
  std::map<int, std::map<std::string, Expectation>> reference_outputs_;
  // The mode and case at hand. It stays out of errors, so that `mentions` cannot match it.
  std::string place_;
  Verdict verdict_;
};

}  // namespace

Verdict RunWorkload(const Client& client, const std::filesystem::path& path,
                    const Overrides& overrides) {
  return Runner(client, overrides).Run(path);
}

}  // namespace opserve::client::workload
