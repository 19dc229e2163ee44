#include "client/cli/classes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ranges>
#include <tuple>

#include "client/lib/bridge.h"
#include "client/workload/files.h"

namespace opserve::client::cli {
namespace {

std::vector<double> ToProbabilities(std::span<const double> scores) {
  constexpr double kRounding = 0.01;  // Enough for a softmax in bfloat16.
  std::vector<double> values(scores.begin(), scores.end());
  const auto total = [&] { return std::reduce(values.begin(), values.end()); };
  const auto [lowest, highest] = std::ranges::minmax(values);
  if (lowest >= 0 && std::abs(total() - 1) <= kRounding) return values;
  for (double& value : values) value = std::exp(value - highest);
  const double sum = total();
  for (double& value : values) value /= sum;
  return values;
}

std::vector<RankedClass> Rank(std::span<const double> scores, int64_t count) {
  const std::vector<double> probabilities = ToProbabilities(scores);
  std::vector<int64_t> best(std::min(count, std::ssize(scores)));
  const auto rank = [&](int64_t i) {
    return std::isnan(scores[i]) ? std::tuple(true, 0.0, i) : std::tuple(false, -scores[i], i);
  };
  std::ranges::partial_sort_copy(std::views::iota(int64_t{0}, std::ssize(scores)), best, {}, rank,
                                 rank);
  std::vector<RankedClass> classes;
  classes.reserve(best.size());
  for (const int64_t i : best) classes.push_back({i, scores[i], probabilities[i]});
  return classes;
}

}  // namespace

std::vector<std::string> ReadLabels(const std::filesystem::path& path) {
  return internal::InContext(path.string(), [&]() -> std::vector<std::string> {
    const std::string file = workload::ReadFile(path);
    if (file.find('\0') != std::string::npos) {
      internal::Throw(Reason::kInvalidFile, "it is UTF-16 or not text; save it as UTF-8");
    }
    const std::string text = absl::StrReplaceAll(
        absl::StripTrailingAsciiWhitespace(absl::StripPrefix(file, "\xef\xbb\xbf")),
        {{"\r\n", "\n"}, {"\r", "\n"}});
    if (text.empty()) internal::Throw(Reason::kInvalidFile, "it holds no labels");
    if (const auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
        json.is_structured()) {
      internal::Throw(Reason::kInvalidFile,
                      "it is JSON, but --labels takes text with one label a line");
    }
    return absl::StrSplit(text, '\n');
  });
}

int64_t ClassCount(Shape shape) {
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  if (shape.empty()) return 0;
  const auto sample_axes =
      std::count_if(shape.begin(), shape.end() - 1, [](int64_t size) { return size != 1; });
  return sample_axes <= 1 ? shape.back() : 0;
}

std::vector<std::vector<RankedClass>> TopClasses(const Array& scores, int64_t count,
                                                 const std::vector<std::string>& labels) {
  const std::vector<double> values = scores.ToDoubles();
  const int64_t class_count = ClassCount(scores.type().shape);
  std::vector<std::vector<RankedClass>> samples;
  for (int64_t first = 0; first < std::ssize(values); first += class_count) {
    samples.push_back(Rank(std::span(values).subspan(first, class_count), count));
    if (labels.empty()) continue;
    for (RankedClass& one : samples.back()) one.label = labels[one.index];
  }
  return samples;
}

}  // namespace opserve::client::cli
