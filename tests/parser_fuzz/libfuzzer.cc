// Joins a target to libFuzzer.

#include <absl/log/check.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// libFuzzer reads its folders after this.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* folder = std::getenv("OPSERVE_SEED_FOLDER");
  if (folder == nullptr) return 0;
  int count = 0;
  for (const std::string& seed : Seeds()) {
    const auto path = std::filesystem::path(folder) / std::to_string(count++);
    CHECK(std::ofstream(path, std::ios::binary) << seed) << path;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::Status status = Read({reinterpret_cast<const char*>(data), size});
  CHECK(!absl::IsInternal(status)) << status;
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::string input(data, data + size);
  Mutator mutator(seed, LLVMFuzzerMutate);
  Mutate(input, mutator);
  if (input.size() > max_size) return size;
  std::ranges::copy(input, data);
  return input.size();
}

}  // namespace opserve::fuzzers
