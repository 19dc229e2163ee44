#include "server/import/common/refusals.h"

#include <array>
#include <vector>

namespace opserve::model_import {

std::string Printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

void Refusals::Add(Kind kind, std::string_view what, std::string_view note) {
  notes_[kind].emplace(what, note);
  ++count_;
}

absl::Status Refusals::ToStatus() const {
  if (notes_.empty()) return absl::OkStatus();
  constexpr std::array kHeadings = {"opsets", "ops", "types", "attributes", "operands"};
  std::vector<std::string> lists;
  for (const auto& [kind, notes] : notes_) {
    std::vector<std::string> items;
    for (const auto& [what, note] : notes) {
      items.push_back(note.empty() ? what : fmt::format("{} ({})", what, note));
    }
    lists.push_back(fmt::format("Unsupported {}: {}", kHeadings[fmt::underlying(kind)],
                                fmt::join(items, ", ")));
  }
  return Error(Reason::kInvalidNetwork, "the model cannot be loaded. {}", fmt::join(lists, ". "));
}

}  // namespace opserve::model_import
