#include "kernels/ops/suggest.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace opserve {
namespace {

constexpr size_t kMaxEdits = 2;

size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (letter != b[j])});
      diagonal = std::exchange(row[j + 1], best);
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
    if (edits < fewest && 2 * edits < name.size()) {
      fewest = edits;
      suggestion = fmt::format("did you mean {:?}?", name);
    }
  }
  return suggestion;
}

}  // namespace opserve
