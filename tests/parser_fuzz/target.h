// What each fuzzer defines. It is linked once with libFuzzer, and once as an ordinary test.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <string_view>
#include <vector>

#include "tests/parser_fuzz/mutator.h"

namespace opserve::fuzzers {

// Gives `input` to the parser, and CHECKs what must hold of the result. Any error but INTERNAL is a
// proper refusal.
absl::Status Read(std::string_view input);

// Where fuzzing starts. Paths are relative to the repository's root.
std::vector<std::string> Seeds();

void Mutate(std::string& input, Mutator& mutator);

}  // namespace opserve::fuzzers
