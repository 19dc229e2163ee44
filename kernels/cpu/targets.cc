#include "kernels/cpu/targets.h"

#include <hwy/targets.h>

namespace opserve::cpu {
namespace {

// Highway's own list shrinks when targets are disabled.
const std::vector<int64_t>& AllTargets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> SupportedTargets() {
  std::vector<std::string> names;
  for (const int64_t target : AllTargets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

std::string CurrentTarget() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()); }

void UseTarget(std::string_view name) {
  for (const int64_t target : AllTargets()) {
    if (name != hwy::TargetName(target)) continue;
    hwy::DisableTargets(~target);
    hwy::GetChosenTarget().Update(target);
  }
}

}  // namespace opserve::cpu
