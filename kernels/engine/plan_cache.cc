#include "kernels/engine/plan_cache.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace opserve {
namespace {

int64_t BytesOf(const Step& step) {
  constexpr int64_t kStepBytes = 2 << 10, kOperandBytes = 256, kGeneratedCodeBytes = 32 << 10;
  const bool has_code = step.primitive && Is<prim::Conv, prim::MatMul, prim::Pool>(*step.primitive);
  return kStepBytes + kOperandBytes * std::ssize(step.inputs) +
         (has_code ? kGeneratedCodeBytes : 0);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Plan>> PlanCache::GetOrCompile(
    const Key& key, const RequestContext& request_context,
    absl::FunctionRef<absl::StatusOr<Plan>()> compile) {
  for (std::unique_lock lock(mutex_);;) {
    if (const auto found = index_.find(key); found != index_.end()) {
      entries_.splice(entries_.end(), entries_, found->second);
      found->second->last_use = ++uses_;
      return found->second->plan;
    }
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
  ASSIGN_OR_RETURN(Plan compiled, compile());
  auto plan = std::make_shared<const Plan>(std::move(compiled));
  Add(key, plan);
  return plan;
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
  const Plan& plan = *entry.plan;
  entry.bytes =
      std::ssize(entry.text) + static_cast<int64_t>(std::span(plan.storages).size_bytes());
  for (const Step& step : plan.steps) entry.bytes += BytesOf(step);
  for (const Derivation& derivation : plan.derivations) entry.bytes += BytesOf(derivation.step);

  absl::flat_hash_set<const Buffer*> counted;
  for (const NamedTensor& parameter : entry.key.network->spec().parameters) {
    counted.insert(parameter.tensor.buffer().get());
  }
  for (const Storage& storage : plan.storages) {
    if (storage.constant == nullptr || !counted.insert(storage.constant.get()).second) continue;
    (storage.device == &UnmeteredHost() ? entry.bytes : entry.folded_bytes) += storage.bytes;
  }
}

void PlanCache::Add(const Key& key, std::shared_ptr<const Plan> plan) {
  Entries added, dropped;
  Entry& entry = added.emplace_back(key, std::string(key.text), std::move(plan));
  entry.key.text = entry.text;
  Weigh(entry);

  const std::lock_guard lock(mutex_);
  if (watched_.insert(key.network).second) {
    const auto forget = [weak = weak_from_this(), network = key.network](void*) {
      if (const std::shared_ptr<PlanCache> cache = weak.lock()) cache->Forget(network);
    };
    key.network->Attach(std::shared_ptr<void>(this, forget));
  }
  entry.last_use = ++uses_;
  index_.emplace(entry.key, added.begin());
  entries_.splice(entries_.end(), added);
  bytes_ += entry.bytes;
  TrimNetwork(key, dropped);
  // The newest stays whatever it weighs, or each of its runs would compile it.
  while (bytes_ > limit_bytes_ && entries_.size() > 1) Drop(entries_.begin(), dropped);
}

void PlanCache::Forget(const Network* network) {
  Entries dropped;
  const std::lock_guard lock(mutex_);
  watched_.erase(network);
  auto each = index_.lower_bound({network, false, {}});
  while (each != index_.end() && each->first.network == network) Drop((each++)->second, dropped);
}

void PlanCache::Drop(Entries::iterator entry, Entries& dropped) {
  index_.erase(entry->key);
  bytes_ -= entry->bytes;
  dropped.splice(dropped.end(), entries_, entry);
}

void PlanCache::TrimNetwork(const Key& newest, Entries& dropped) {
  const auto is_alike = [&](const Key& key) {
    return key.network == newest.network && key.is_later_stage == newest.is_later_stage;
  };
  auto each = index_.lower_bound({newest.network, newest.is_later_stage, {}});
  auto oldest = each->second;
  size_t count = 0;
  for (; each != index_.end() && is_alike(each->first); ++each, ++count) {
    if (each->second->last_use < oldest->last_use) oldest = each->second;
  }
  if (count > (newest.is_later_stage ? Network::kMaxLaterStages : Network::kMaxPlans)) {
    Drop(oldest, dropped);
  }
}

}  // namespace opserve
