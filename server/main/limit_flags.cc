#include "server/main/limit_flags.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

namespace opserve {

void AddLimitFlags(CLI::App& app, LimitOptions& limits) {
  const auto add_size = [&](const std::string& name, int64_t& bytes, const std::string& help) {
    app.add_option(name, bytes, help)
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
        ->check(CLI::Range(int64_t{1}, INT64_MAX))
        ->option_text("BYTES");
  };
  const auto add = [&]<typename T>(const std::string& name, T& value, T least, T most,
                                   const std::string& help) {
    // Unlike CLI::Range, this refuses NaN.
    const auto check = [=](const std::string& text) {
      T given{};
      const bool is_valid =
          CLI::detail::lexical_cast(text, given) && given >= least && given <= most;
      return is_valid ? "" : fmt::format("must be from {} to {}, got {:?}", least, most, text);
    };
    app.add_option(name, value, help)->check(check)->capture_default_str();
  };
  constexpr double kDay = 86400, kYear = 365 * kDay;

  app.option_defaults()->group("Limits");
  add_size("--memory-limit", limits.memory_limit,
           "For tensors, on each device, such as 512MiB. Default: most of what there is");
  add_size("--metadata-limit", limits.metadata_limit,
           "For what describes sessions' networks and tensors. Default: 1/8 of the memory limit");
  add_size("--plan-cache", limits.plan_cache,
           "For the compiled plans of all networks. Default: 1/8 of the memory limit");
  add_size("--session-quota", limits.session_quota,
           "What one session may keep resident. Default: the memory limit");
  add("--client-share", limits.client_share_percent, 1, 100,
      "The percentage that a client may hold of the memory and the sessions that others leave");
  add("--max-sessions", limits.max_sessions, int64_t{1}, int64_t{1} << 20, "Of all clients");
  add("--session-lease", limits.session_lease_seconds, 0.1, kDay,
      "Seconds without a call after which a session is deleted");
  add("--max-queue", limits.max_queue, int64_t{0}, int64_t{1} << 16,
      "Requests that may wait for each back end, and for each model");
  add("--queue-timeout", limits.queue_timeout_seconds, 0.001, kYear,
      "Seconds that a request may wait in a queue");
  add("--run-timeout", limits.run_timeout_seconds, 0.001, kYear,
      "Seconds that one compile or one run may take");
  add("--max-step-work", limits.max_step_work, 1.0, 1e18, "Operations in one kernel");
}

}  // namespace opserve
