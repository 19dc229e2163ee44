#include "client/cli/comparison_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

#include "client/cli/comparison_text.h"
#include "client/cli/console.h"

namespace opserve::client::cli {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 960px;
       margin: 24px auto; padding: 0 16px; overflow-wrap: anywhere }
h1 { font-size: 22px; margin: 0 } h2 { font-size: 17px; margin: 0 0 6px } p { margin: 4px 0 }
.dim, figcaption { color: #59636e } figcaption { font-size: 13px }
.guilty { color: #cf222e } .passed { color: #1a7f37 }
figure { margin: 14px 0 } svg { display: block } svg text { font-size: 12px; fill: #59636e }
svg .grid { stroke: #e4e8ec } svg polyline { fill: none }
svg .total { stroke: #e08a00; stroke-width: 2 } svg .tolerance { stroke: #8c959f; stroke-dasharray: 3 3 }
svg .own { fill: #0969da } svg .guilty { fill: #cf222e } svg rect { shape-rendering: crispEdges } svg .band { fill: #ffebe9 }
svg text.guilty { font-weight: 600; paint-order: stroke; stroke: #fff; stroke-width: 3 }
section { display: flex; gap: 24px; justify-content: space-between; margin: 16px 0; padding: 14px 16px;
          border: 1px solid #d1d9e0; border-left: 4px solid #cf222e; border-radius: 6px }
section figure { flex: 0 0 240px; margin: 0 } section svg { background: #eef1f4; outline: 1px solid #d1d9e0 }
table { border-collapse: collapse; width: 100%; margin-top: 16px; font-size: 13px }
th, td { text-align: left; padding: 3px 10px 3px 0; border-bottom: 1px solid #e4e8ec }
th, td.short { white-space: nowrap } tr.guilty { background: #ffebe9; font-weight: 600 }
</style>
)";

// Errors by node. 0 lies on the bottom edge and infinity on the top one, with the decades between.
class Chart {
 public:
  explicit Chart(const Comparison& comparison) : comparison_(comparison), rows_(comparison.nodes) {
    for (const NodeComparison& row : rows_) {
      for (const double error : {row.own.error, row.total.error, row.own.tolerance}) {
        if (error == 0 || std::isinf(error)) continue;
        lowest_ = std::min(lowest_, std::max(-18, static_cast<int>(std::floor(std::log10(error)))));
        highest_ = std::max(highest_, static_cast<int>(std::ceil(std::log10(error))));
      }
    }
  }

  std::string Draw() const {
    return fmt::format(
        R"(<figure><svg viewBox="0 0 {} {}" role="img" aria-label="Error by node">{}{}{}{}{}</svg>
<figcaption><span style="color:#0969da">●</span> own error, on the reference's inputs &emsp;
<span style="color:#e08a00">━</span> total error &emsp; ┅ tolerance of the own error &emsp;
Each is relative to the tensor's largest value.</figcaption></figure>
)",
        kRight + 10, kBottom + 26, Bands(), Axes(),
        Line("tolerance", [](const NodeComparison& row) { return row.own.tolerance; }),
        Line("total", [](const NodeComparison& row) { return row.total.error; }), Dots());
  }

 private:
  static constexpr double kLeft = 48, kRight = 950, kTop = 28, kBottom = 270, kGap = 22;

  double pitch() const { return (kRight - kLeft) / rows_.size(); }
  double X(size_t index) const { return kLeft + (index + 0.5) * pitch(); }

  double Y(double error) const {
    if (error == 0) return kBottom;
    if (std::isinf(error)) return kTop;
    const double share = std::max(0.0, std::log10(error) - lowest_) / (highest_ - lowest_);
    return kBottom - kGap - share * (kBottom - kTop - 2 * kGap);
  }

  std::string Axes() const {
    std::string svg;
    const auto tick = [&](double error, std::string_view label) {
      svg += fmt::format(R"(<path class="grid" d="M{0} {1:.1f}H{2}"/>)"
                         R"(<text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4}</text>)",
                         kLeft, Y(error), kRight, kLeft - 6, label);
    };
    tick(0, "0");
    tick(INFINITY, "inf");
    for (int decade = highest_; decade >= lowest_; decade -= (highest_ - lowest_) / 10 + 1) {
      tick(std::pow(10.0, decade), decade == 0 ? "1" : fmt::format("1e{}", decade));
    }
    for (size_t i = 0; i < rows_.size(); i += rows_.size() / 12 + 1) {
      svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}{}</text>)", X(i),
                         kBottom + 20, i == 0 ? "node " : "", rows_[i].node);
    }
    return svg;
  }

  // Behind each node of a finding. The first finding is also named.
  std::string Bands() const {
    std::set<std::string_view> marked;
    for (const Finding& finding : comparison_.findings) {
      marked.insert(finding.output);
      marked.insert(finding.nodes.begin(), finding.nodes.end());
    }
    std::string svg;
    const double width = std::clamp(pitch(), 4.0, 40.0);
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (!marked.contains(rows_[i].output)) continue;
      svg += fmt::format(R"(<rect class="band" x="{:.1f}" y="{}" width="{:.1f}" height="{}"/>)",
                         X(i) - width / 2, kTop - 8, width, kBottom - kTop + 14);
      if (rows_[i].output != comparison_.findings.front().output) continue;
      const bool is_left = X(i) < kRight / 2;
      svg += fmt::format(R"(<text class="guilty" x="{:.1f}" y="14" text-anchor="{}">{}</text>)",
                         X(i) + (is_left ? -width : width) / 2, is_left ? "start" : "end",
                         EscapeMarkup(TitleOf(comparison_.findings.front())));
    }
    return svg;
  }

  std::string Line(std::string_view style, double (*error_of)(const NodeComparison&)) const {
    std::string points;
    for (size_t i = 0; i < rows_.size(); ++i)
      points += fmt::format("{:.1f},{:.1f} ", X(i), Y(error_of(rows_[i])));
    return fmt::format(R"(<polyline class="{}" points="{}"/>)", style, points);
  }

  std::string Dots() const {
    std::string svg;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const NodeComparison& row = rows_[i];
      const bool is_guilty = IsGuilty(row.verdict);
      svg += fmt::format(
          R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{} {}: {}</title></circle>)",
          is_guilty ? "guilty" : "own", X(i), Y(row.own.error), is_guilty ? 6 : 3,
          EscapeMarkup(row.op), EscapeMarkup(row.output), FormatError(row.own.error));
    }
    return svg;
  }

  const Comparison& comparison_;
  const std::vector<NodeComparison>& rows_;
  int lowest_ = -6, highest_ = 0;
};

// Cells that are over the tolerance are red, and deeper for a larger error. The rest are blue.
std::string DrawHeatMap(const HeatMap& map, const Difference& difference) {
  constexpr double kSide = 240, kLeastHeight = 24, kDecades = 3;
  double largest = difference.tolerance;
  for (const double error : map.errors) largest = std::max(largest, std::isinf(error) ? 0 : error);
  const double width = kSide / map.columns;
  const double height = std::clamp(width, kLeastHeight / map.rows, kSide / map.rows);
  std::string cells;
  size_t over = 0, worst = 0;
  for (size_t i = 0; i < map.errors.size(); ++i) {
    const double error = map.errors[i];
    if (error == 0) continue;
    if (error > map.errors[worst]) worst = i;
    const bool is_over = error > difference.tolerance;
    over += is_over;
    const auto [row, column] = std::lldiv(static_cast<int64_t>(i), map.columns);
    const double depth =
        1 + std::log10(error / (is_over ? largest : difference.tolerance)) / kDecades;
    cells += fmt::format(
        R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}" opacity="{:.2f}"/>)",
        column * width, row * height, width, height, is_over ? "#cf222e" : "#80b6f4",
        std::clamp(depth, 0.3, 1.0));
  }
  if (over > 0 && over * 50 < map.errors.size()) {  // A few small cells are easy to miss.
    const auto [row, column] = std::lldiv(static_cast<int64_t>(worst), map.columns);
    cells += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="11" fill="none" stroke="#cf222e" stroke-width="1.5"/>)",
        (column + 0.5) * width, (row + 0.5) * height);
  }
  std::string axes;
  if (map.row_axis >= 0) axes += fmt::format("axis {} down, ", map.row_axis);
  if (map.column_axis >= 0) axes += fmt::format("axis {} across, ", map.column_axis);
  return fmt::format(
      R"(<figure><svg width="{}" height="{:.0f}" overflow="visible" role="img" aria-label="Heat map">)"
      R"({}</svg><figcaption>{}: {}red where it is off</figcaption></figure>)",
      kSide, height * map.rows, cells, ToString(difference.type), axes);
}

std::string Paragraph(std::string_view text, std::string_view style = {}) {
  return fmt::format("<p class=\"{}\">{}</p>\n", style, EscapeMarkup(text));
}

std::string Card(const Finding& finding) {
  std::string text = Paragraph(finding.explanation) + Paragraph(Describe(finding.difference));
  text += Paragraph(fmt::format("error {}, tolerance {}", FormatError(finding.difference.error),
                                FormatError(finding.difference.tolerance)));
  for (const std::string& kernel : finding.kernels) text += Paragraph("ran on " + kernel, "dim");
  return fmt::format(
      "<section><div><h2><span class=\"guilty\">{}:</span> {}</h2>\n{}</div>{}</section>\n",
      ToString(finding.verdict), EscapeMarkup(TitleOf(finding)), text,
      finding.heat_map ? DrawHeatMap(*finding.heat_map, finding.difference) : "");
}

std::string Table(const Comparison& comparison) {
  std::string html =
      "<table>\n<tr><th>node<th>op<th>output<th>own error<th>tolerance<th>total "
      "error<th>verdict<th>kernels\n";
  for (const NodeComparison& row : comparison.nodes) {
    html += fmt::format(
        R"(<tr class="{}"><td class="short">{}<td class="short">{}<td>{}<td class="short" title="{}">{})"
        R"(<td class="short">{}<td class="short" title="{}">{}<td class="short">{}<td>{})"
        "\n",
        IsGuilty(row.verdict) ? "guilty" : "", row.node, EscapeMarkup(row.op),
        EscapeMarkup(row.output), Describe(row.own), FormatError(row.own.error),
        FormatError(row.own.tolerance), Describe(row.total), FormatError(row.total.error),
        ToString(row.verdict), EscapeMarkup(fmt::format("{}", fmt::join(row.kernels, "; "))));
  }
  return html + "</table>\n";
}

}  // namespace

std::string ToPage(std::string_view title, const Comparison& comparison) {
  std::string html =
      fmt::format("{}<title>{}</title>\n<h1 class=\"{}\">{}</h1>\n{}", kHead, EscapeMarkup(title),
                  comparison.passed()     ? "passed"
                  : comparison.diverged() ? "guilty"
                                          : "dim",
                  EscapeMarkup(SummaryOf(comparison)), Paragraph(title, "dim"));
  if (!comparison.nodes.empty()) html += Chart(comparison).Draw();
  for (const Finding& finding : comparison.findings) html += Card(finding);
  for (const std::string& note : NotesOn(comparison)) html += Paragraph(note);
  for (const std::string& fallback : comparison.fallbacks)
    html += Paragraph("fallback: " + fallback, "dim");
  return html + Table(comparison) + "</html>\n";
}

}  // namespace opserve::client::cli
