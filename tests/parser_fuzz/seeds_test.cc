// Runs a target without libFuzzer, so that neither it nor its seeds go stale.

#include <gtest/gtest.h>

#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {
namespace {

size_t DropLastByte(uint8_t* /*data*/, size_t size, size_t /*max_size*/) {
  return size > 0 ? size - 1 : 0;
}

TEST(Seeds, MostAreAccepted) {
  const std::vector<std::string> seeds = Seeds();
  size_t accepted = 0;
  for (const std::string& seed : seeds) {
    const absl::Status status = Read(seed);
    EXPECT_FALSE(absl::IsInternal(status)) << status;
    accepted += status.ok();
  }
  EXPECT_GT(accepted, seeds.size() / 2);
}

TEST(Seeds, MostMutationsChangeThem) {
  constexpr unsigned kMutations = 200;
  const std::vector<std::string> seeds = Seeds();
  unsigned changed = 0;
  for (unsigned i = 1; i <= kMutations; ++i) {
    Mutator mutator(i, DropLastByte);
    const std::string& seed = seeds[i % seeds.size()];
    std::string input = seed;
    Mutate(input, mutator);
    changed += input != seed;
  }
  EXPECT_GT(changed, kMutations / 2);
}

}  // namespace
}  // namespace opserve::fuzzers
