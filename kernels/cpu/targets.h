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

// For tests: makes kernels that are prepared from now on take the paths for AVX-512's dot products
// of bytes and of bfloat16 on the other targets too, with those instructions emulated.
void EmulateDotProducts(bool is_on);
bool AreDotProductsEmulated();

}  // namespace opserve::cpu
