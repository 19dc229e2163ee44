#include "kernels/engine/plan_cache.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/ir/composites.h"

namespace opserve {
namespace {

// Branches after a stage's start may give it very many sets of reads, and each costs a lookup.
constexpr size_t kMaxReadSets = 16;

// `kernels` are those that have been counted. Steps of equal shapes share one.
int64_t BytesOf(const Step& step, absl::flat_hash_set<const Kernel*>& kernels) {
  constexpr int64_t kKernelBytes = 2 << 10, kGeneratedCodeBytes = 32 << 10;
  const auto bytes = static_cast<int64_t>(sizeof(Step) + sizeof(Operand) * step.inputs.size());
  if (!kernels.insert(step.kernel.get()).second) return bytes;
  const bool has_code =
      step.primitive && composites::WorkOf(*step.primitive) >= Traits::Work::kSuperlinear;
  return bytes + kKernelBytes + (has_code ? kGeneratedCodeBytes : 0);
}

}  // namespace

PlanCache::Shared PlanCache::Find(const Key& key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->plan;
}

absl::StatusOr<PlanCache::Shared> PlanCache::GetOrCompile(const Key& key,
                                                          const RequestContext& request_context,
                                                          Compile compile) {
  for (std::unique_lock lock(mutex_);;) {
    if (Shared found = Find(key)) return found;
    if (compiling_.insert(key).second) break;
    compiled_.wait_for(lock, RequestContext::kPoll);
    lock.unlock();
    RETURN_IF_ERROR(request_context.Check());
    lock.lock();
  }
  const absl::Cleanup let_others_go_on = [&] {
    const std::lock_guard lock(mutex_);
    compiling_.erase(key);
    compiled_.notify_all();
  };
  ASSIGN_OR_RETURN(Stage compiled, compile());
  auto plan = std::make_shared<const Stage>(std::move(compiled));
  Add(key, plan);
  return plan;
}

absl::StatusOr<PlanCache::Shared> PlanCache::GetOrCompileLater(
    const Network& network, int position,
    absl::FunctionRef<std::string(std::span<const int> reads)> key_for, Compile compile) {
  absl::InlinedVector<ReadSet, 2> tried;
  {
    const std::lock_guard lock(mutex_);
    const std::vector<ReadSet>& known = networks_.at(&network).read_sets[position];
    tried.assign(known.begin(), known.end());
  }
  for (const ReadSet& reads : tried) {
    const std::string text = key_for(*reads);
    const std::lock_guard lock(mutex_);
    if (Shared found = Find({&network, text})) return found;
  }

  ASSIGN_OR_RETURN(Stage compiled, compile());
  auto plan = std::make_shared<const Stage>(std::move(compiled));
  const std::vector<int>& reads = plan->boundary.reads;
  Add({&network, key_for(reads)}, plan);
  const std::lock_guard lock(mutex_);
  std::vector<ReadSet>& known = networks_.at(&network).read_sets[position];
  std::erase_if(known, [&](const ReadSet& other) { return *other == reads; });
  known.insert(known.begin(), std::make_shared<const std::vector<int>>(reads));
  known.resize(std::min(known.size(), kMaxReadSets));
  return plan;
}

bool PlanCache::Contains(const Key& key) const {
  const std::lock_guard lock(mutex_);
  return index_.contains(key);
}

SizeTrend& PlanCache::TrendOf(const Network& network) {
  const std::lock_guard lock(mutex_);
  return networks_.at(&network).trend;
}

void PlanCache::DropFolded(int64_t bytes) {
  Entries dropped;
  const std::lock_guard lock(mutex_);
  // A constant is freed only with the last plan that has it, so a network's plans go together.
  std::map<const Network*, int64_t> folded;
  for (const Entry& entry : entries_) {
    int64_t& most = folded[entry.key.network];
    most = std::max(most, entry.folded_bytes);
  }
  std::set<const Network*> chosen;
  for (auto each = entries_.begin(); each != entries_.end() && bytes > 0; ++each) {
    if (each->folded_bytes > 0 && chosen.insert(each->key.network).second) {
      bytes -= folded[each->key.network];
    }
  }
  if (bytes > 0) return;
  for (auto each = entries_.begin(); each != entries_.end();) {
    const auto entry = each++;
    if (chosen.contains(entry->key.network)) Drop(entry, dropped);
  }
}

PlanCache::Usage PlanCache::usage() const {
  const std::lock_guard lock(mutex_);
  return {std::ssize(entries_), bytes_};
}

void PlanCache::Weigh(Entry& entry) {
  constexpr int64_t kExportBytes = 512, kSmallFoldBytes = 512 << 10;
  const Stage& plan = *entry.plan;
  entry.bytes =
      std::ssize(entry.text) + static_cast<int64_t>(std::span(plan.storages).size_bytes());
  absl::flat_hash_set<const Kernel*> kernels;
  for (const Step& step : plan.steps) entry.bytes += BytesOf(step, kernels);
  for (const Derivation& derivation : plan.derivations) {
    entry.bytes += BytesOf(derivation.step, kernels);
  }
  for (const Tensor& answer : plan.boundary.answers) entry.bytes += answer.type().byte_size();
  entry.bytes += kExportBytes * std::ssize(plan.boundary.exports);

  absl::flat_hash_set<const Buffer*> counted;
  for (const Storage& storage : plan.storages) {
    const Buffer* constant = storage.constant.get();
    if (constant == nullptr || entry.key.network->IsParameter(*constant) ||
        !counted.insert(constant).second) {
      continue;
    }
    const bool is_metered = storage.device != &UnmeteredHost();
    if (is_metered) entry.folded_bytes += storage.bytes;
    // What follows from sizes is folded anew for each plan, so it would otherwise pile up.
    if (!is_metered || (storage.constant.use_count() == 1 && storage.bytes <= kSmallFoldBytes)) {
      entry.bytes += storage.bytes;
    }
  }
}

void PlanCache::Add(const Key& key, Shared plan) {
  Entries added, dropped;
  Entry& entry = added.emplace_back(key, std::string(key.text), std::move(plan));
  entry.key.text = entry.text;
  Weigh(entry);

  const std::lock_guard lock(mutex_);
  if (networks_.try_emplace(key.network).second) {
    const auto forget = [weak = weak_from_this(), network = key.network](void*) {
      if (const std::shared_ptr<PlanCache> cache = weak.lock()) cache->Forget(network);
    };
    key.network->Attach(std::shared_ptr<void>(this, forget));
  }
  if (!index_.emplace(entry.key, added.begin()).second) return;  // Another caller was first.
  entries_.splice(entries_.end(), added);
  bytes_ += entry.bytes;
  // The newest stays whatever it weighs, or each of its runs would compile it.
  while (bytes_ > limit_bytes_ && entries_.size() > 1) Drop(entries_.begin(), dropped);
}

void PlanCache::Forget(const Network* network) {
  Entries dropped;
  const std::lock_guard lock(mutex_);
  networks_.erase(network);
  auto each = index_.lower_bound({network, {}});
  while (each != index_.end() && each->first.network == network) Drop((each++)->second, dropped);
}

void PlanCache::Drop(Entries::iterator entry, Entries& dropped) {
  index_.erase(entry->key);
  bytes_ -= entry->bytes;
  dropped.splice(dropped.end(), entries_, entry);
}

}  // namespace opserve
