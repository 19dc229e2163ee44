#include "client/cli/fuzz/command.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/lib/bridge.h"
#include "client/workload/writer.h"
#include "kernels/core/kernel_labels.h"

namespace opserve::client::cli {
namespace {

constexpr size_t kKernelsShown = 6;

// "MaxPool(float32[1,1,2,2]) kernel_size=[2,2]"
std::string Describe(const fuzz::Call& call) {
  std::vector<std::string> types;
  types.reserve(call.operands.size());
  for (const auto& operand : call.operands) types.push_back(ToString(operand.value.type()));
  std::string text = fmt::format("{}({})", call.op, fmt::join(types, ", "));
  for (const auto& [name, attr] : call.attrs) {
    text += fmt::format(" {}={}", name, workload::AsJson(attr));
  }
  return call.activation.empty() ? text : fmt::format("{}, then {}", text, call.activation);
}

std::filesystem::path SaveFinding(const FuzzCommand& command, const fuzz::Report& report) {
  const fuzz::Options& options = command.options;
  return workload::WriteWorkload(
      command.repro_dir, fmt::format("fuzz_{}_{}", options.op, options.seed),
      report.shrunk->trial.test,
      fmt::format("The reference back end, in a call that `opserve fuzz {} --seed {}` shrank on {}",
                  options.op, options.seed, report.backend));
}

bool IsPlugins(const std::pair<std::string, int>& kernel) {
  return kernel.first.find(fmt::format(": {}", kPluginPrefix)) != std::string::npos;
}

void PrintKernels(Console& console, const fuzz::Report& report) {
  std::vector<std::pair<std::string, int>> kernels(report.kernels.begin(), report.kernels.end());
  // A plugin's are the ones that its author looks for.
  std::ranges::stable_sort(kernels, std::greater(), [](const auto& kernel) {
    return std::pair(IsPlugins(kernel), kernel.second);
  });
  std::vector<std::vector<std::string>> rows;
  for (const auto& [kernel, calls] : kernels) {
    if (rows.size() == kKernelsShown) {
      rows.push_back({"", fmt::format("and {} more", kernels.size() - kKernelsShown)});
      break;
    }
    rows.push_back({Counted(calls, "call"), kernel});
  }
  console.PrintTable(rows, "      ");
}

void PrintPass(Console& console, const fuzz::Options& options, const fuzz::Report& report) {
  console.Print(console.Paint("ok    ", Style::kGreen) +
                console.Paint(fmt::format("{} on {} agrees with the reference in {}, seed {}",
                                          options.op, report.backend,
                                          Counted(report.compared, "legal call"), options.seed)));
  PrintKernels(console, report);
  if (report.uncompared > 0) {
    console.Warn(
        fmt::format("{} more could not be compared: {}", report.uncompared, report.why_uncompared));
  }
  if (report.compared < options.calls) {
    console.Warn(fmt::format("that is short of {}, after {} that the reference refused",
                             options.calls, Counted(report.illegal, "draw")));
  }
}

void PrintFailure(Console& console, const fuzz::Options& options, const fuzz::Report& report,
                  const std::string& file) {
  console.Print(console.Paint("FAIL  ", Style::kRed) +
                console.Paint(fmt::format("{} on {}, at legal call {} of seed {}", options.op,
                                          report.backend, report.compared, options.seed),
                              Style::kBold));
  const auto& [call, trial] = *report.shrunk;
  std::vector<std::vector<std::string>> rows = {{"found", Describe(report.first->call)},
                                                {"shrunk", Describe(call)},
                                                {"fault", trial.message}};
  for (const std::string& kernel : trial.kernels) rows.push_back({"kernel", kernel});
  rows.push_back({"test", file});
  console.PrintTable(rows, "      ");
}

Json ToJson(const fuzz::Options& options, const fuzz::Report& report, const std::string& file) {
  Json json = {
      {"op", options.op},          {"seed", options.seed},      {"backend", report.backend},
      {"passed", !report.shrunk},  {"calls", report.compared},  {"uncompared", report.uncompared},
      {"illegal", report.illegal}, {"kernels", report.kernels}, {"failure", nullptr}};
  if (report.shrunk) {
    json["failure"] = {{"found", Describe(report.first->call)},
                       {"shrunk", Describe(report.shrunk->call)},
                       {"message", report.shrunk->trial.message},
                       {"kernels", report.shrunk->trial.kernels},
                       {"file", file}};
  }
  return json;
}

}  // namespace

ExitCode FuzzCommand::Execute(Context& context) const {
  if (context.flags().seed) {
    internal::Throw(Reason::kInvalidRequest, "the --seed of fuzz must come after that word");
  }
  Console& console = context.console();
  const auto progress = [&](int done, const fuzz::Trial& trial) {
    console.ShowProgress(done, options.calls, fmt::format("{}/{} calls", done, options.calls));
    if (keep_dir.empty() || trial.outcome != fuzz::Trial::Outcome::kAgreed) return;
    workload::WriteWorkload(
        keep_dir, fmt::format("{}_{}_{}", options.op, options.seed, done), trial.test,
        fmt::format("The reference back end, in a call of `opserve fuzz {}`", options.op));
  };
  const fuzz::Report report =
      fuzz::Fuzz(context.Connect(), context.flags().backend, options, progress);
  const std::string file = report.shrunk ? SaveFinding(*this, report).string() : "";
  if (context.flags().json) {
    context.Print(ToJson(options, report, file));
  } else if (report.shrunk) {
    PrintFailure(console, options, report, file);
  } else {
    PrintPass(console, options, report);
  }
  if (!context.flags().plugins.empty() && !report.shrunk &&
      std::ranges::none_of(report.kernels, IsPlugins)) {
    console.Warn(
        "no call reached a plugin's kernel: none is for this op and back end, or it declined them "
        "all");
  }
  if (!report.shrunk) return ExitCode::kOk;
  const bool is_lost = report.shrunk->trial.outcome == fuzz::Trial::Outcome::kServerLost;
  return is_lost ? ExitCode::kUnavailable : ExitCode::kFailed;
}

}  // namespace opserve::client::cli
