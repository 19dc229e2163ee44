#include "kernels/runtime/replayer.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <optional>

#include "kernels/backend/outdated_recording.h"
#include "kernels/runtime/step_work.h"

namespace opserve {
namespace {

using Kind = Storage::Kind;

// A GPU copies about this much in the time that the host takes for one launch.
constexpr int64_t kBytesPerLaunch = int64_t{4} << 20;
constexpr int kMaxRunsBetweenCaptures = 1024;
// Staging is optional, so it leaves room for this many runs that need as much memory.
constexpr int64_t kHeadroom = 4;

// The inputs and outputs that the steps touch.
std::vector<int> CallersStorages(const Plan& plan) {
  std::vector<bool> is_callers(plan.storages.size());
  for (size_t i = 0; i < plan.storages.size(); ++i) {
    is_callers[i] = plan.storages[i].kind == Kind::kInput || plan.storages[i].kind == Kind::kOutput;
  }
  // An eager call's packed weights change with the call.
  for (const Derivation& derivation : plan.derivations) {
    is_callers[derivation.step.output.storage] = is_callers[derivation.step.inputs[0].storage];
  }
  std::vector<int> touched;
  for (const Step& step : plan.steps) {
    const auto note = [&](const Operand& operand) {
      if (!is_callers[operand.storage]) return;
      is_callers[operand.storage] = false;
      touched.push_back(operand.storage);
    };
    std::ranges::for_each(step.inputs, note);
    note(step.output);
    std::ranges::for_each(step.extra_outputs, note);
  }
  return touched;
}

// The storages that go through a staging block.
struct Staging {
  void Add(const Plan& plan, int storage) {
    if (offsets.emplace(storage, bytes).second) {
      bytes += RoundUp(plan.storages[storage].bytes, Device::kAlignment);
    }
  }

  // Few steps on large tensors hide their launches anyway, and staging would only add traffic.
  bool Pays(const Plan& plan) const {
    return std::ssize(offsets) + bytes / kBytesPerLaunch <= std::ssize(plan.steps) + 1;
  }

  bool Fits(const Plan& plan, const Device& device) const {
    int64_t needed = bytes;
    for (const Arena& arena : plan.arenas) needed += arena.bytes;
    return offsets.empty() || kHeadroom * needed <= device.limit_bytes() - device.used_bytes();
  }

  std::map<int, int64_t> offsets;  // By storage.
  int64_t bytes = 0;
};

// The storages that the steps use where they lie.
std::vector<int> UnstagedStorages(const Plan& plan, const Staging& staging) {
  std::vector<bool> is_used(plan.storages.size());
  for (const Step& step : plan.steps) {
    for (const Operand& input : step.inputs) is_used[input.storage] = true;
    is_used[step.output.storage] = true;
    for (const Operand& output : step.extra_outputs) is_used[output.storage] = true;
    if (step.scratch) is_used[*step.scratch] = true;
  }
  std::vector<int> storages;
  for (int storage = 0; storage < std::ssize(is_used); ++storage) {
    if (is_used[storage] && !staging.offsets.contains(storage)) storages.push_back(storage);
  }
  return storages;
}

}  // namespace

struct Replayer::Entry {
  // Waits twice as long each time, so that a plan which never settles costs few captures.
  void Postpone() {
    recordings.clear();
    runs_until_capture = std::exchange(backoff, std::min(2 * backoff, kMaxRunsBetweenCaptures));
  }

  // A larger staging, if more of the caller's tensors have moved since the capture.
  std::optional<Staging> GrownStaging(const Plan& plan, std::span<std::byte* const> now) const {
    std::optional<Staging> grown;
    if (recordings.empty()) return grown;
    for (const int storage : callers_storages) {
      if (now[storage] == addresses[storage] || staging.offsets.contains(storage)) continue;
      if (!grown) grown = staging;
      grown->Add(plan, storage);
    }
    return grown;
  }

  bool IsStillAt(std::span<std::byte* const> now, const std::byte* staging_block) const {
    const auto has_stayed = [&](int storage) { return now[storage] == addresses[storage]; };
    return staging_block == block && std::ranges::all_of(unstaged_storages, has_stayed);
  }

  absl::Status Capture(const Plan& plan, std::span<std::byte* const> now, std::byte* staging_block,
                       Recorder& recorder, EnqueueSteps enqueue_steps) {
    block = staging_block;
    addresses.assign(now.begin(), now.end());
    for (const auto [storage, offset] : staging.offsets) addresses[storage] = block + offset;
    unstaged_storages = UnstagedStorages(plan, staging);

    std::vector<std::unique_ptr<Recording>> captured;
    for (std::span<const Step> left = plan.steps; !left.empty();) {
      const std::span<const Step> segment = left.first(SegmentLength(left));
      ASSIGN_OR_RETURN(captured.emplace_back(),
                       recorder.Capture([&] { return enqueue_steps(segment, addresses); }));
      left = left.subspan(segment.size());
    }
    recordings = std::move(captured);
    return absl::OkStatus();
  }

  std::vector<int> callers_storages, unstaged_storages;
  Staging staging;
  // The first run lets libraries load their kernels, which cannot happen in a capture.
  int runs_until_capture = 1;
  int backoff = 1;
  std::vector<std::unique_ptr<Recording>> recordings;  // Of all segments, or none.
  // What they froze: the address of each storage, and of the staging block.
  std::vector<std::byte*> addresses;
  std::byte* block = nullptr;
};

absl::StatusOr<bool> Replayer::TryReplay(const Plan& plan, std::span<std::byte* const> addresses,
                                         Recorder& recorder, EnqueueSteps enqueue_steps,
                                         absl::FunctionRef<absl::Status()> yield,
                                         std::shared_ptr<Buffer>& block) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Entry> entry,
                   entries_.GetOrCreate(fmt::to_string(plan.id), [&] {
                     return std::make_shared<Entry>(CallersStorages(plan));
                   }));
  if (entry->runs_until_capture > 0) {
    --entry->runs_until_capture;
    return false;
  }
  std::optional<Staging> grown = entry->GrownStaging(plan, addresses);
  const Staging& wanted = grown ? *grown : entry->staging;
  Device& device = plan.steps.front().backend->device();
  if (!wanted.Pays(plan) || !wanted.Fits(plan, device)) return false;
  if (!wanted.offsets.empty()) {
    auto allocated = device.Allocate(wanted.bytes, this);
    if (HasReason(allocated.status(), Reason::kOutOfMemory)) return false;
    ASSIGN_OR_RETURN(block, std::move(allocated));
  }
  if (grown) {
    entry->staging = *std::move(grown);
    entry->recordings.clear();
  }

  std::byte* const staging_block = block == nullptr ? nullptr : block->data();
  if (entry->recordings.empty()) {
    const absl::Status captured =
        entry->Capture(plan, addresses, staging_block, recorder, enqueue_steps);
    if (!captured.ok()) {
      RETURN_IF_ERROR(NoteFailure(captured, *entry));
      return false;
    }
    counters_.graphs_captured += std::ssize(entry->recordings);
  } else if (!entry->IsStillAt(addresses, staging_block)) {
    // The device ran short of memory, and gave up a block or a packed weight.
    entry->Postpone();
    return false;
  } else {
    entry->backoff = 1;
  }

  const auto copy = [&](bool outputs, std::span<std::byte* const> from,
                        std::span<std::byte* const> to) {
    for (const auto [storage, offset] : entry->staging.offsets) {
      if ((plan.storages[storage].kind == Kind::kOutput) != outputs) continue;
      RETURN_IF_ERROR(recorder.Copy(from[storage], to[storage], plan.storages[storage].bytes));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(copy(/*outputs=*/false, addresses, entry->addresses));
  for (size_t i = 0; i < entry->recordings.size(); ++i) {
    if (i > 0) RETURN_IF_ERROR(yield());
    if (const absl::Status replayed = entry->recordings[i]->Replay(); !replayed.ok()) {
      // No step changes an input, so launching may start over.
      RETURN_IF_ERROR(NoteFailure(replayed, *entry));
      return false;
    }
    ++counters_.graphs_replayed;
  }
  RETURN_IF_ERROR(copy(/*outputs=*/true, entry->addresses, addresses));
  return true;
}

absl::Status Replayer::NoteFailure(const absl::Status& failure, Entry& entry) {
  if (HasReason(failure, Reason::kDeviceLost) || absl::IsCancelled(failure) ||
      absl::IsDeadlineExceeded(failure)) {
    return failure;
  }
  if (IsOutdatedRecording(failure)) {
    entry.recordings.clear();
    return absl::OkStatus();
  }
  entry.Postpone();
  ++counters_.graphs_failed;
  spdlog::warn("a CUDA graph failed, and is tried again after {} launched runs: {:?}",
               entry.runs_until_capture + 1, failure.message());
  return absl::OkStatus();
}

}  // namespace opserve
