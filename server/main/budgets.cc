#include "server/main/budgets.h"

#include <algorithm>

#include "server/main/machine.h"

namespace opserve {
namespace {

int64_t GivenOr(int64_t given, int64_t otherwise) { return given > 0 ? given : otherwise; }

// Enough for the largest network, however small the host's budget is.
int64_t SideBudget(const Device& host) {
  return std::max(host.limit_bytes() / 8, int64_t{128} << 20);
}

std::chrono::milliseconds Milliseconds(double seconds) {
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace

MemoryBudget HostBudget(const LimitOptions& limits) {
  // The rest is for messages, plans and the libraries.
  const int64_t limit = GivenOr(limits.memory_limit, AvailableMemoryBytes() / 4 * 3);
  return {.limit_bytes = limit,
          .cache_bytes = std::min(limit / 4, int64_t{4} << 30),
          .small_only_bytes = std::clamp<int64_t>((limit - (256 << 20)) / 32, 0, 64 << 20)};
}

EngineConfig EngineLimits(const LimitOptions& limits, const Device& host) {
  return {.max_queue = limits.max_queue,
          .queue_timeout = Milliseconds(limits.queue_timeout_seconds),
          .run_timeout = Milliseconds(limits.run_timeout_seconds),
          .max_step_work = static_cast<int64_t>(limits.max_step_work),
          .plan_cache_bytes = GivenOr(limits.plan_cache, SideBudget(host))};
}

SessionPolicy PolicyOf(const LimitOptions& limits, const Engine& engine) {
  const Device& device = engine.config().backends.front()->device();
  const Device& host = engine.reference().device();
  return {.lease = std::chrono::duration<double>(limits.session_lease_seconds),
          .quota_bytes = GivenOr(limits.session_quota, device.limit_bytes()),
          .max_sessions = static_cast<size_t>(limits.max_sessions),
          .shared = {.client_share_percent = limits.client_share_percent,
                     .metadata_bytes = GivenOr(limits.metadata_limit, SideBudget(host))}};
}

}  // namespace opserve
