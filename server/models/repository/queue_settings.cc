#include "server/models/repository/queue_settings.h"

#include <algorithm>

namespace opserve::serving {
namespace {

using inference::ModelConfig;

int64_t InstancesOf(const ModelConfig& config) {
  int64_t instances = 0;
  for (const inference::ModelInstanceGroup& group : config.instance_group()) {
    if (!group.passive()) instances += group.count();
  }
  return std::clamp<int64_t>(instances, 1, INT32_MAX);
}

}  // namespace

bool Batches(const ModelConfig& config) {
  return (config.has_dynamic_batching() || config.has_sequence_batching()) &&
         config.max_batch_size() > 1;
}

BatchPolicy PolicyOf(const ModelConfig& config) {
  const auto policy = [&](const auto& batching) -> BatchPolicy {
    return {config.max_batch_size(),
            {batching.preferred_batch_size().begin(), batching.preferred_batch_size().end()},
            Microseconds(batching.max_queue_delay_microseconds())};
  };
  if (!config.has_sequence_batching()) return policy(config.dynamic_batching());
  if (config.sequence_batching().has_oldest()) return policy(config.sequence_batching().oldest());
  const auto& direct = config.sequence_batching().direct();
  const bool waits = direct.minimum_slot_utilization() > 0;
  return {
      config.max_batch_size(), {}, Microseconds(waits ? direct.max_queue_delay_microseconds() : 0)};
}

int64_t ConcurrencyOf(const ModelConfig& config, const Backend& backend) {
  return std::min<int64_t>(InstancesOf(config), backend.slot_count());
}

SequenceTable::Rules SequenceRulesOf(const ModelConfig& config, const Runtime& runtime) {
  const inference::ModelSequenceBatching& batching = config.sequence_batching();
  const int32_t candidates = batching.oldest().max_candidate_sequences();
  const uint64_t idle = batching.max_sequence_idle_microseconds();
  return {.slots = InstancesOf(config) *
                   std::max(candidates > 0 ? candidates : config.max_batch_size(), 1),
          .max_idle = idle > 0 ? Microseconds(idle) : std::chrono::seconds(1),
          .max_waiting = runtime.options.max_queue,
          .timeout = runtime.engine.config().queue_timeout};
}

void ApplyQueuePolicy(const inference::ModelDynamicBatching& batching, Urgency urgency, Job& job) {
  const bool is_a_level = urgency.priority >= 1 && urgency.priority <= batching.priority_levels();
  const uint64_t default_level = batching.default_priority_level() > 0
                                     ? batching.default_priority_level()
                                     : batching.priority_levels();
  job.waiting.level = is_a_level ? urgency.priority : default_level;

  const auto own = batching.priority_queue_policy().find(job.waiting.level);
  const inference::ModelQueuePolicy& policy =
      own != batching.priority_queue_policy().end() ? own->second : batching.default_queue_policy();
  if (policy.max_queue_size() > 0) job.max_queue_at_level = policy.max_queue_size();

  uint64_t timeout = policy.default_timeout_microseconds();
  if (policy.allow_timeout_override() && urgency.timeout_microseconds > 0) {
    timeout = std::min(urgency.timeout_microseconds, timeout > 0 ? timeout : UINT64_MAX);
  }
  if (timeout == 0) return;
  const bool delays = policy.timeout_action() == inference::ModelQueuePolicy::DELAY;
  (delays ? job.waiting.demotion : job.timeout) = job.waiting.arrival + Microseconds(timeout);
}

}  // namespace opserve::serving
