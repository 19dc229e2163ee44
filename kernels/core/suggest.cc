#include "kernels/core/suggest.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace opserve {
namespace {

constexpr size_t kMaxEdits = 2;

// Swapping two neighbours is one edit.
size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1), last(row), before_last(row);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    before_last = std::exchange(last, row);
    row[0] = i + 1;
    for (size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({row[j] + 1, last[j + 1] + 1, last[j] + (a[i] != b[j])});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j]) {
        row[j + 1] = std::min(row[j + 1], before_last[j - 1] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> DidYouMean(std::string_view typed,
                                      std::span<const std::string_view> names) {
  std::optional<std::string> suggestion;
  size_t fewest = kMaxEdits + 1;
  for (const std::string_view name : names) {
    if (typed.size() > name.size() + kMaxEdits) continue;
    const size_t edits = EditDistance(absl::AsciiStrToLower(typed), absl::AsciiStrToLower(name));
    // A prefix such as "onnx." says nothing about how close a name is.
    if (edits < fewest && 2 * edits < name.size() - (name.rfind('.') + 1)) {
      fewest = edits;
      suggestion = fmt::format("did you mean {:?}?", name);
    }
  }
  return suggestion;
}

}  // namespace opserve
