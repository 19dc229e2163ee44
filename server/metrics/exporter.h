// All of the server's metrics, under Triton's names where Triton has them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/metrics/gpus.h"
#include "server/metrics/host.h"
#include "server/metrics/latencies.h"
#include "server/models/repository/options.h"

namespace opserve {
class Engine;
class Quota;
class SessionTable;
namespace serving {
class InferenceServer;
}
}  // namespace opserve

namespace opserve::metrics {

// Thread-safe. It keeps the histograms, and reads all other figures when it is scraped.
class Exporter {
 public:
  Exporter(Options options, std::optional<Gpus> gpus)
      : options_(std::move(options)), gpus_(std::move(gpus)) {}

  void Observe(const serving::RequestRecord& request);

  // In Prometheus's text format.
  std::string Scrape(const serving::InferenceServer& server, const Engine& engine,
                     const SessionTable& sessions, const Quota& bytes_in_flight);

 private:
  // A model's name and version.
  using Key = std::pair<std::string, std::string>;

  const Options options_;
  const std::optional<Gpus> gpus_;
  Host host_;
  std::mutex mutex_;
  std::map<Key, Latencies> latencies_;
};

}  // namespace opserve::metrics
