// Hashes for seeds, which unlike std::hash are the same in every build.
#pragma once

#include <cstdint>
#include <string_view>

namespace opserve {

// FNV-1a.
constexpr uint64_t SeedOfName(std::string_view name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : name) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

// One step of SplitMix64: a bijection in which each bit of `seed` affects all of the result's.
constexpr uint64_t MixSeed(uint64_t seed) {
  seed += 0x9e3779b97f4a7c15;
  seed = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9;
  seed = (seed ^ seed >> 27) * 0x94d049bb133111eb;
  return seed ^ seed >> 31;
}

// The node whose first output is `output` draws what an eager call does with this seed.
constexpr uint64_t SeedOfNode(uint64_t run_seed, std::string_view output) {
  return run_seed ^ MixSeed(SeedOfName(output));
}

}  // namespace opserve
