#include <algorithm>
#include <cfloat>
#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/comparison_page.h"
#include "client/cli/comparison_text.h"
#include "client/cli/network_file.h"
#include "client/lib/bridge.h"
#include "client/workload/files.h"
#include "client/workload/writer.h"

namespace opserve::client::cli {
namespace {

// JSON has no infinity, and a script must still be able to sort the errors.
double Sortable(double error) { return std::min(error, DBL_MAX); }

// As a workload file spells it.
Json ValueToJson(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}

Json NameOrNull(const std::string& name) { return name.empty() ? Json() : Json(name); }

Json ToJson(const Difference& difference) {
  return {{"dtype", NameOf(internal::ToCore(difference.type).dtype)},
          {"shape", difference.type.shape},
          {"error", Sortable(difference.error)},
          {"tolerance", difference.tolerance},
          {"count_over_tolerance", difference.count_over_tolerance},
          {"non_finite_count", difference.non_finite_count},
          {"worst_index", difference.worst_index},
          {"got", ValueToJson(difference.got)},
          {"want", ValueToJson(difference.want)},
          {"shapes_differ", difference.shapes_differ}};
}

Json ToJson(const NodeComparison& row) {
  return {{"node", row.node},
          {"op", row.op},
          {"output", row.output},
          {"verdict", ToString(row.verdict)},
          {"guilty", IsGuilty(row.verdict)},
          {"own_error", Sortable(row.own.error)},
          {"total_error", Sortable(row.total.error)},
          {"kernels", row.kernels},
          {"own", ToJson(row.own)},
          {"total", ToJson(row.total)}};
}

Json ToJson(const Finding& finding) {
  return {{"verdict", ToString(finding.verdict)},
          {"output", finding.output},
          {"nodes", finding.nodes},
          {"ops", finding.ops},
          {"kernels", finding.kernels},
          {"explanation", finding.explanation},
          {"difference", ToJson(finding.difference)}};
}

Json ToJson(const Comparison& comparison, const std::string& repro) {
  Json nodes = Json::array(), findings = Json::array(), outputs = Json::array();
  for (const NodeComparison& row : comparison.nodes) nodes.push_back(ToJson(row));
  for (const Finding& finding : comparison.findings) findings.push_back(ToJson(finding));
  for (const auto& [name, difference] : comparison.outputs) {
    outputs.push_back({{"name", name}, {"difference", ToJson(difference)}});
  }
  return {{"backend", comparison.backend},
          {"precision", comparison.precision},
          {"passed", comparison.passed()},
          {"diverged", comparison.diverged()},
          {"self_comparison", comparison.self_comparison},
          {"summary", SummaryOf(comparison)},
          {"first_divergence",
           NameOrNull(comparison.diverged() ? comparison.findings.front().output : "")},
          {"first_non_finite", NameOrNull(comparison.first_non_finite)},
          {"first_non_finite_in_reference", NameOrNull(comparison.first_non_finite_in_reference)},
          {"findings", findings},
          {"outputs", outputs},
          {"fallbacks", comparison.fallbacks},
          {"repro", NameOrNull(repro)},
          {"nodes", nodes}};
}

bool RanOnPlugin(const NodeComparison& row) {
  return std::ranges::any_of(row.kernels, [](const std::string& kernel) {
    return kernel.find(": plugin ") != std::string::npos;
  });
}

void PrintNodes(Console& console, const Comparison& comparison, bool all) {
  constexpr size_t kShortTable = 20;
  std::vector<std::vector<std::string>> rows = {
      {"node", "op", "output", "own error", "tolerance", "total error", "verdict"}};
  for (const NodeComparison& row : comparison.nodes) {
    const bool is_plain = row.verdict == Verdict::kOk || row.verdict == Verdict::kInherited;
    if (is_plain && !all && comparison.nodes.size() > kShortTable) continue;
    rows.push_back({std::to_string(row.node), row.op, row.output, FormatError(row.own.error),
                    FormatError(row.own.tolerance), FormatError(row.total.error),
                    ToString(row.verdict)});
  }
  const size_t shown = rows.size() - 1;
  if (shown > 0) console.PrintTable(rows);
  if (shown == comparison.nodes.size()) return;
  console.Print(console.Paint(fmt::format("--all also lists the {} that are ok or inherited",
                                          comparison.nodes.size() - shown),
                              Style::kDim));
}

void PrintReport(Console& console, const std::string& title, const Comparison& comparison,
                 const std::string& repro, bool all) {
  console.Print(console.Paint(title, Style::kBold));
  for (const Finding& finding : comparison.findings) {
    console.Print(console.Paint(ToString(finding.verdict) + ": " + TitleOf(finding), Style::kRed));
    console.Print("  " + console.Paint(finding.explanation));
    console.Print("  " + console.Paint(Describe(finding.difference)));
    for (const std::string& kernel : finding.kernels)
      console.Print("  " + console.Paint("ran on " + kernel, Style::kDim));
  }
  console.Print();
  PrintNodes(console, comparison, all);
  console.Print();
  for (const std::string& note : NotesOn(comparison)) console.Print(console.Paint(note));
  if (!repro.empty()) console.Print(console.Paint("wrote " + repro + ", for opserve test"));
  console.Print(console.Paint(SummaryOf(comparison), comparison.passed()     ? Style::kGreen
                                                     : comparison.diverged() ? Style::kRed
                                                                             : Style::kYellow));
}

}  // namespace

ExitCode CompareCommand::Execute(Context& context) const {
  const NetworkFile file = LoadNetworkFile(context, network, MissingInputs::kRandom);
  const Client& client = context.Connect();
  const Comparison comparison = internal::InContext(network.path, [&] {
    return file.Build(client).Compare(file.inputs, file.options,
                                      {.rtol = rtol, .atol = atol, .reproduce = !repro.empty()});
  });
  context.WarnOfFallbacks(comparison.fallbacks);
  if (!context.flags().plugins.empty() && std::ranges::none_of(comparison.nodes, RanOnPlugin)) {
    context.console().Warn("no node ran on a plugin's kernel, so this is no test of --plugin");
  }

  const std::string title = fmt::format("{} on {}, {}, against the reference", network.path,
                                        comparison.backend, comparison.precision);
  std::string repro_file;
  if (comparison.reproducer) {
    repro_file = workload::WriteWorkload(repro, "repro", *comparison.reproducer,
                                         "opserve's reference, in a comparison of " + network.path);
    if (!comparison.reproducer->fails) {
      context.console().Warn(
          repro_file +
          " passes: the fault shows only in more of the network, or is within a test's tolerance");
    }
  }
  // A person sees the report even if the page cannot be written. A script gets one document.
  if (!context.flags().json) PrintReport(context.console(), title, comparison, repro_file, all);
  if (!html.empty()) workload::WriteFile(html, ToPage(title, comparison));
  if (context.flags().json) context.Print(ToJson(comparison, repro_file));
  if (comparison.self_comparison) return ExitCode::kInvalid;
  return comparison.diverged() ? ExitCode::kFailed : ExitCode::kOk;
}

}  // namespace opserve::client::cli
