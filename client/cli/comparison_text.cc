#include "client/cli/comparison_text.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "client/cli/console.h"
#include "client/lib/bridge.h"

namespace opserve::client::cli {
namespace {

std::string FormatValue(double value, DType dtype) {
  if (std::isnan(value)) return "nan";
  const bool fits_float =
      dtype >= DType::kFloat16 && dtype != DType::kFloat64 && dtype != DType::kComplex128;
  return fits_float ? fmt::to_string(static_cast<float>(value)) : fmt::to_string(value);
}

size_t CountNodes(const Comparison& comparison, std::optional<Verdict> verdict = {}) {
  std::set<int64_t> nodes;
  for (const NodeComparison& row : comparison.nodes) {
    if (row.verdict == verdict.value_or(row.verdict)) nodes.insert(row.node);
  }
  return nodes.size();
}

}  // namespace

std::string FormatError(double error) { return error == 0 ? "0" : fmt::format("{:.1e}", error); }

std::string TitleOf(const Finding& finding) {
  if (finding.nodes.size() > 1)
    return fmt::format("{}, outputs {::?}", fmt::join(finding.ops, " + "), finding.nodes);
  return fmt::format("{}, output {:?}", finding.ops.empty() ? "the whole plan" : finding.ops[0],
                     finding.output);
}

std::string Describe(const Difference& difference) {
  if (difference.shapes_differ) return "it does not come out as " + ToString(difference.type);
  const DType dtype = difference.type.dtype;
  return fmt::format("{} of {} values {} off; worst at index [{}]: got {}, want {}",
                     difference.count_over_tolerance, Product(difference.type.shape),
                     difference.count_over_tolerance == 1 ? "is" : "are",
                     fmt::join(difference.worst_index, ","), FormatValue(difference.got, dtype),
                     FormatValue(difference.want, dtype));
}

std::vector<std::string> NotesOn(const Comparison& comparison) {
  std::vector<std::string> notes;
  notes.reserve(comparison.outputs.size() + 2);
  for (const auto& [name, difference] : comparison.outputs) {
    notes.push_back(fmt::format("the real plan's output {:?} has an error of {}", name,
                                FormatError(difference.error)));
  }
  if (!comparison.first_non_finite.empty()) {
    notes.push_back(
        fmt::format("the first new NaN or infinity is in {:?}", comparison.first_non_finite));
  }
  if (!comparison.first_non_finite_in_reference.empty()) {
    notes.push_back(fmt::format("the reference itself has a NaN or an infinity, first in {:?}",
                                comparison.first_non_finite_in_reference));
  }
  return notes;
}

std::string SummaryOf(const Comparison& comparison) {
  if (comparison.self_comparison)
    return "nothing was checked: this compared the reference with itself";
  const std::string nodes = Counted(CountNodes(comparison), "node");
  if (comparison.diverged()) {
    return fmt::format("diverged at {:?}: {} in {}", comparison.findings.front().output,
                       Counted(comparison.findings.size(), "finding"), nodes);
  }
  std::string summary = "no divergence in " + nodes;
  for (const Verdict verdict : {Verdict::kSensitive, Verdict::kUnchecked}) {
    if (const size_t count = CountNodes(comparison, verdict))
      summary += fmt::format(", {} {}", count, ToString(verdict));
  }
  return summary;
}

}  // namespace opserve::client::cli
