#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/junit.h"
#include "client/cli/test_runs.h"
#include "client/workload/discovery.h"
#include "client/workload/files.h"

namespace opserve::client::cli {
namespace {

using workload::Verdict;

ExitCode ExitCodeOf(const Verdict& verdict) {
  if (verdict.passed) return ExitCode::kOk;
  return verdict.error ? ExitCodeFor(*verdict.error) : ExitCode::kFailed;
}

void PrintResult(Console& console, const TestResult& result) {
  const Verdict& verdict = result.verdict;
  if (!verdict.passed) {
    console.Print(console.Paint("FAIL  ", Style::kRed) + console.Paint(result.file, Style::kBold));
    console.Print("      " + console.Paint(verdict.message));
    return;
  }
  std::string remarks = fmt::format("{:.0f} ms", result.seconds * 1000);
  if (!verdict.backend.empty()) remarks += " on " + verdict.backend;
  if (!verdict.message.empty()) remarks += "; " + verdict.message;
  console.Print(console.Paint("ok    ", Style::kGreen) + console.Paint(result.file) + "  " +
                console.Paint(remarks, Style::kDim));
  for (const std::string& fallback : verdict.fallbacks) {
    console.Print("      " + console.Paint("fallback: " + fallback, Style::kYellow));
  }
}

Json ToJson(const TestResult& result) {
  const Verdict& verdict = result.verdict;
  Json json = {{"file", result.file},        {"passed", verdict.passed},
               {"backend", verdict.backend}, {"message", verdict.message},
               {"seconds", result.seconds},  {"fallbacks", verdict.fallbacks}};
  if (verdict.error) json["error"] = cli::ToJson(*verdict.error);
  return json;
}

void PrintSummary(Context& context, const std::vector<TestResult>& results) {
  const int64_t passed =
      std::ranges::count_if(results, [](const TestResult& one) { return one.verdict.passed; });
  const int64_t failed = std::ssize(results) - passed;
  if (!context.flags().json) {
    Console& console = context.console();
    console.Print(console.Paint(fmt::format("{} passed, {} failed", passed, failed),
                                failed == 0 ? Style::kGreen : Style::kRed));
    return;
  }
  Json list = Json::array();
  for (const TestResult& result : results) list.push_back(ToJson(result));
  context.Print({{"passed", passed}, {"failed", failed}, {"results", list}});
}

}  // namespace

ExitCode TestCommand::Execute(Context& context) const {
  const std::vector<std::filesystem::path> files = workload::FindWorkloads(paths, filter);
  // Emptied first, so that a bad path costs no run and an old report never outlives a failed one. A
  // pipe's reader would take that for the end.
  std::error_code ignored;
  if (!junit.empty() && !std::filesystem::is_fifo(junit, ignored)) workload::WriteFile(junit, "");

  const std::vector<Client>& clients =
      context.Connect(std::min<int64_t>(jobs.value_or(1), std::ssize(files)));
  const workload::Overrides overrides{workload::ModeNamed(mode), context.flags().precision,
                                      context.flags().seed};
  Console& console = context.console();
  std::vector<TestResult> results;
  ExitCode exit_code = ExitCode::kOk;
  const auto show_progress = [&] {
    const size_t done = results.size();
    if (done == files.size()) return;
    console.ShowProgress(
        std::ssize(results), std::ssize(files),
        fmt::format("{}/{} {}", done + 1, files.size(), files[done].filename().string()));
  };
  show_progress();
  RunInOrder(clients, files, overrides, [&](TestResult result) {
    if (!context.flags().json) PrintResult(console, result);
    exit_code = std::max(exit_code, ExitCodeOf(result.verdict));
    results.push_back(std::move(result));
    show_progress();
  });

  if (const std::optional<Error> cause = results.back().verdict.error;
      EndsTheSession(results.back().verdict)) {
    console.Fail(fmt::format("stopped after {} of {} files: {}", results.size(), files.size(),
                             cause->what()));
    for (size_t i = results.size(); i < files.size(); ++i) {
      results.push_back(
          {files[i], {.message = fmt::format("not run: {}", cause->what()), .error = cause}});
    }
  }
  try {
    if (!junit.empty()) workload::WriteFile(junit, ToJunitXml(results));
  } catch (const Error& error) {
    console.Fail(error.what());
    exit_code = std::max(exit_code, ExitCode::kInvalid);
  }
  PrintSummary(context, results);
  return exit_code;
}

}  // namespace opserve::client::cli
