#include "kernels/compiler/memory_plan/memory_plan.h"

#include <algorithm>

#include "kernels/compiler/memory_plan/packing.h"

namespace opserve {
namespace {

constexpr int64_t kMaxArenaBytes = int64_t{1} << 62;

// The intermediates of one arena.
struct Contents {
  std::vector<ArenaBlock> blocks;
  std::vector<int> storages;
  int64_t total_bytes = 0;
};

int ArenaOf(Device* device, Plan& plan) {
  const auto found = std::ranges::find(plan.arenas, device, &Arena::device);
  const int index = static_cast<int>(found - plan.arenas.begin());
  if (found == plan.arenas.end()) plan.arenas.push_back({device, 0});
  return index;
}

std::vector<Contents> FindLifetimes(Plan& plan) {
  constexpr int kUnseen = -1;
  std::vector<Contents> arenas;
  std::vector<int> block_of(plan.storages.size(), kUnseen);
  int now = 0;
  const auto use = [&](int index) {
    Storage& storage = plan.storages[index];
    if (storage.kind != Storage::Kind::kIntermediate) return;
    if (block_of[index] == kUnseen) {
      storage.arena = ArenaOf(storage.device, plan);
      arenas.resize(plan.arenas.size());
      Contents& contents = arenas[storage.arena];
      const int64_t bytes = RoundUp(std::max<int64_t>(storage.bytes, 1), Device::kAlignment);
      block_of[index] = static_cast<int>(contents.blocks.size());
      contents.blocks.push_back({bytes, now, now});
      contents.storages.push_back(index);
      contents.total_bytes = std::min(contents.total_bytes + bytes, kMaxArenaBytes);
    }
    arenas[storage.arena].blocks[block_of[index]].last_step = now;
  };
  const auto visit = [&](const Step& step) {
    for (const Operand& input : step.inputs) use(input.storage);
    if (step.scratch) use(*step.scratch);
    for (const Operand& output : step.extra_outputs) use(output.storage);
    use(step.output.storage);
    ++now;
  };
  for (const Derivation& derivation : plan.derivations) visit(derivation.step);
  std::ranges::for_each(plan.steps, visit);
  return arenas;
}

}  // namespace

absl::Status AssignArenas(Plan& plan) {
  std::vector<Contents> arenas = FindLifetimes(plan);
  for (size_t arena = 0; arena < arenas.size(); ++arena) {
    auto& [blocks, storages, total_bytes] = arenas[arena];
    if (total_bytes >= kMaxArenaBytes) {
      return Error(Reason::kSizeOverflow, "the total size of the intermediate values overflows");
    }
    plan.arenas[arena].bytes = PackBlocks(blocks);
    for (size_t i = 0; i < blocks.size(); ++i) {
      plan.storages[storages[i]].arena_offset = blocks[i].offset;
    }
  }
  return absl::OkStatus();
}

}  // namespace opserve
