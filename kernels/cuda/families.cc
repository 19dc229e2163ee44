#include "kernels/cuda/families.h"

#include <fmt/format.h>

namespace opserve::cuda {
namespace {

struct Dependency {
  Family user, used;
};

constexpr Dependency kDependencies[] = {
    {Family::kScatter, Family::kCopy},      {Family::kScatter, Family::kSort},
    {Family::kSuppress, Family::kSort},     {Family::kCublasNarrow, Family::kCublas},
    {Family::kCublasGelu, Family::kCublas}, {Family::kGenerated, Family::kFloatMap}};

}  // namespace

Families Families::Only(Family family) {
  Families families;
  for (size_t i = 0; i < kFamilyNames.size(); ++i) {
    families.disabled_[static_cast<Family>(i)] = fmt::format("only {} is wanted", NameOf(family));
  }
  families.disabled_.erase(family);
  if (family == Family::kGenerated) {
    families.disabled_.erase(Family::kFloatMap);
    families.generates_at_once = true;
  }
  return families;
}

void Families::Disable(Family family, const std::string& reason) {
  disabled_.emplace(family, reason);
  for (const auto [user, used] : kDependencies) {
    if (used == family) Disable(user, fmt::format("it needs {}", NameOf(used)));
  }
}

}  // namespace opserve::cuda
