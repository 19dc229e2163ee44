// The instruction sets that the Highway kernels are compiled for.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opserve::cpu {

// Those that this processor can run, by Highway's names, the best first: {"AVX2", "SSE2"}.
std::vector<std::string> SupportedTargets();

// The one that kernels use.
std::string CurrentTarget();

// For tests: makes the whole process use a supported target. No kernel may exist at the time.
void UseTarget(std::string_view name);

}  // namespace opserve::cpu
