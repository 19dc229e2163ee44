// Faults that tests plant in kernels and library calls.
#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>

#include "tests/kernels/cuda/harness/fake_state.h"

namespace emu {
namespace {

// Zero is a wrong result that is also a safe index for the kernel that reads it next.
constexpr size_t kResultBytes = 8;

void Spoil(std::span<char> block, size_t last_written, bool overruns) {
  const size_t start = (last_written / kResultBytes + overruns) * kResultBytes;
  if (start >= block.size()) return;
  std::ranges::fill(block.subspan(start, std::min(kResultBytes, block.size() - start)), 0);
}

}  // namespace

std::string FaultIn(const std::string& name) {
  const char *pattern = std::getenv("EMU_FAULTY"), *fault = std::getenv("EMU_FAULT");
  const bool is_faulty =
      pattern != nullptr && fault != nullptr && fnmatch(pattern, name.c_str(), 0) == 0;
  return is_faulty ? fault : "";
}

void RunWithFault(std::string_view fault, const std::function<void()>& work) {
  if (fault == "illegal") {
    sticky_error = cudaErrorIllegalAddress;
    return;
  }
  if (fault != "wrong" && fault != "overrun") Fail("EMU_FAULT is not a kind of fault");
  const std::vector<std::span<char>> blocks = DeviceBlocks();
  std::vector<std::vector<char>> before(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i) before[i].assign(blocks[i].begin(), blocks[i].end());
  work();
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (size_t at = blocks[i].size(); at-- > 0;) {
      if (blocks[i][at] == before[i][at] || blocks[i][at] == static_cast<char>(kPoison)) continue;
      Spoil(blocks[i], at, fault == "overrun");
      break;
    }
  }
}

}  // namespace emu
