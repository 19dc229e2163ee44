// Which requests are traced: Triton's trace settings, for the server and for each model.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "kernels/core/status.h"
#include "server/tracing/options.h"

namespace opserve::tracing {

// An empty model's name is the whole server. Thread-safe.
class Sampler {
 public:
  // A setting with no value goes back to the server's, or for the server to that of its start.
  // After a failure nothing has changed. The first update is the start.
  absl::Status Update(const std::string& model, const Settings& changes);
  Settings SettingsOf(const std::string& model) const;

  // False if no request could be traced, which is quick to learn.
  bool may_sample() const { return may_sample_; }
  // Counts a request. One that its caller traces is traced whatever the rate and the count.
  bool Sample(const std::string& model, bool caller_traces);

 private:
  struct Rule {
    std::optional<std::vector<std::string>> levels;
    std::optional<int64_t> rate, count;  // A count of -1 is no limit.
    int64_t requests = 0;

    bool traces() const;
    absl::Status Set(const std::string& name, const std::vector<std::string>& values);
    Rule Over(const Rule& base) const;
  };

  mutable std::mutex mutex_;
  Rule server_{{{"OFF"}}, 1000, -1};
  std::optional<Rule> at_start_;
  std::map<std::string, Rule> models_;
  std::atomic<bool> may_sample_ = false;
};

}  // namespace opserve::tracing
