#include "kernels/cpu/targets.h"

#include <hwy/targets.h>

#include <atomic>

namespace opserve::cpu {
namespace {

// Highway's own list shrinks when targets are disabled.
const std::vector<int64_t>& AllTargets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

std::atomic<bool> are_dot_products_emulated = false;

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

void EmulateDotProducts(bool is_on) { are_dot_products_emulated = is_on; }
bool AreDotProductsEmulated() { return are_dot_products_emulated; }

}  // namespace opserve::cpu
