#include "client/cli/fuzz/recipes.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

namespace opserve::fuzz {
namespace {

// The ways in which a second input usually fits the first.
Dims GuessPartner(Draft& d, const Dims& first) {
  if (first.empty()) return d.Shape(0, 2, 64);
  switch (d.Among("fit", {0, 0, 0, 1, 2, 3, 4, 5})) {
    case 0: return first;
    case 1: return {first[d.Axis(first)]};
    case 2: return d.Broadcasting(first);
    case 3: return {first.back(), d.Size("columns", 32)};
    case 4: {
      Dims filters = {d.Size("filters", 8), first[first.size() > 1 ? 1 : 0]};
      while (filters.size() < first.size()) filters.push_back(d.Size("taps", 3));
      return filters;
    }
    default: return d.Shape(0, 3, 64);
  }
}

Recipe RecipeNamed(std::string_view wanted) {
  for (const auto list : {ArithmeticRecipes, FusedRecipes, MatrixRecipes, RecurrentRecipes,
                          ShapeRecipes, SignalRecipes, WindowRecipes}) {
    for (const auto& [names, recipe] : list()) {
      for (const std::string_view name : absl::StrSplit(names, ' ')) {
        if (name == wanted) return recipe;
      }
    }
  }
  return nullptr;
}

}  // namespace

Recipe FindRecipe(const client::OpInfo& op) {
  const Recipe own = RecipeNamed(op.name);
  if (own != nullptr) return own;
  return HasAxes(op) ? FromAxes : RecipeNamed("family:" + op.family);
}

bool RunsOtherOps(const client::OpInfo& op) {
  return !op.subgraphs.empty() ||
         std::ranges::count(op.attributes, "op", &client::OpInfo::Attribute::kind) > 0;
}

std::optional<int> OutputCountFrom(std::string_view refusal) {
  constexpr std::string_view kLead = " outputs, but the op gives ";
  const size_t lead = refusal.rfind(kLead);
  int count = 0;
  const bool is_told = lead != std::string_view::npos &&
                       absl::SimpleAtoi(refusal.substr(lead + kLead.size()), &count) && count > 0;
  return is_told ? std::optional(count) : std::nullopt;
}

void GuessCall(Draft& d) {
  const Dims first = d.Shape(0, 5, 4096);
  const int64_t smallest = first.empty() ? 1 : std::ranges::min(first);
  bool is_first = true;
  for (const client::OpInfo::Operand& input : d.op().typed_inputs) {
    const int64_t count = d.CountFor(input);
    if (count == 0) break;
    for (int64_t i = 0; i < count; ++i) {
      const Dims shape = std::exchange(is_first, false) ? first : GuessPartner(d, first);
      const DType dtype = d.DTypeFor(input);
      if (input.role == "exact" && IsInteger(dtype)) {
        d.RandomIndices(shape, smallest, /*from_end=*/false);
      } else {
        d.Random({dtype, shape});
      }
    }
  }
  d.GuessIntegers(first);
  d.SetMagnitude(SumMagnitude(Product(first)));
  d.FollowResult();
}

double SumMagnitude(int64_t terms) { return 2 * std::sqrt(terms); }

double ProductMagnitude(int64_t terms) { return 8 * std::sqrt(terms); }

}  // namespace opserve::fuzz
