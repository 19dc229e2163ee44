#include "kernels/compiler/memory_plan/memory_plan.h"

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <algorithm>
#include <map>

namespace opserve {
namespace {

constexpr int64_t kMaxArenaBytes = int64_t{1} << 60;

// Best fit over the holes of a growing block, in time logarithmic in their number.
class Heap {
 public:
  int64_t size() const { return size_; }

  int64_t Take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [hole_bytes, offset] = *fit;
      RemoveHole(offset);
      if (hole_bytes > bytes) AddHole(offset + bytes, hole_bytes - bytes);
      return offset;
    }
    const int64_t offset = ExtendDown(size_);
    size_ = offset + bytes;
    return offset;
  }

  void Return(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (by_offset_.contains(end)) end += RemoveHole(end);
    offset = ExtendDown(offset);
    AddHole(offset, end - offset);
  }

 private:
  // Absorbs the hole that ends at `offset`, if there is one.
  int64_t ExtendDown(int64_t offset) {
    auto hole = by_offset_.lower_bound(offset);
    if (hole == by_offset_.begin()) return offset;
    --hole;
    return hole->first + hole->second == offset ? offset - RemoveHole(hole->first) : offset;
  }

  void AddHole(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  int64_t RemoveHole(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  absl::btree_map<int64_t, int64_t> by_offset_;
  absl::btree_set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

// The intermediates that a step reads or writes, each once.
absl::InlinedVector<int, 8> IntermediatesOf(const Step& step, const Plan& plan) {
  absl::InlinedVector<int, 8> storages = {step.output.storage};
  for (const Operand& input : step.inputs) storages.push_back(input.storage);
  for (const Operand& output : step.extra_outputs) storages.push_back(output.storage);
  if (step.scratch) storages.push_back(*step.scratch);
  EraseIf(storages,
          [&](int index) { return plan.storages[index].kind != Storage::Kind::kIntermediate; });
  std::ranges::sort(storages);
  storages.erase(std::ranges::unique(storages).begin(), storages.end());
  return storages;
}

int ArenaOf(Device* device, Plan& plan) {
  const auto found = std::ranges::find(plan.arenas, device, &Arena::device);
  const int index = static_cast<int>(found - plan.arenas.begin());
  if (found == plan.arenas.end()) plan.arenas.push_back({device, 0});
  return index;
}

}  // namespace

absl::Status AssignArenas(Plan& plan) {
  std::vector<const Step*> steps;
  steps.reserve(plan.derivations.size() + plan.steps.size());
  for (const Derivation& derivation : plan.derivations) steps.push_back(&derivation.step);
  for (const Step& step : plan.steps) steps.push_back(&step);

  std::vector<const Step*> last_user(plan.storages.size());
  for (const Step* step : steps) {
    for (const int index : IntermediatesOf(*step, plan)) last_user[index] = step;
  }

  std::map<int, Heap> heaps;
  std::vector<bool> is_placed(plan.storages.size());
  for (const Step* step : steps) {
    const auto used = IntermediatesOf(*step, plan);
    for (const int index : used) {
      if (is_placed[index]) continue;
      is_placed[index] = true;
      Storage& storage = plan.storages[index];
      storage.arena = ArenaOf(storage.device, plan);
      Heap& heap = heaps[storage.arena];
      storage.arena_offset = heap.Take(RoundUp(storage.bytes, Device::kAlignment));
      plan.arenas[storage.arena].bytes = heap.size();
      if (heap.size() > kMaxArenaBytes) {
        return Error(Reason::kSizeOverflow, "the total size of the intermediate values overflows");
      }
    }
    for (const int index : used) {
      if (last_user[index] != step) continue;
      const Storage& storage = plan.storages[index];
      heaps[storage.arena].Return(storage.arena_offset, RoundUp(storage.bytes, Device::kAlignment));
    }
  }
  return absl::OkStatus();
}

}  // namespace opserve
