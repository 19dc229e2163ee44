// One version of a model, ready to run.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/engine/engine.h"
#include "server/models/batching/scheduler.h"
#include "server/models/repository/footprint.h"
#include "server/models/repository/options.h"
#include "server/models/repository/signature.h"
#include "server/models/repository/statistics.h"

namespace opserve::serving {

// What all models run on.
struct Runtime {
  Engine& engine;
  Device& host;
  int64_t max_queue;
  ConfigRules config_rules;
};

// What a request asks of the queue. 0 is the model's default.
struct Urgency {
  uint64_t priority = 0;
  uint64_t timeout_microseconds = 0;
};

// A batch is a vmap over requests of equal shapes. Each request therefore gets what it would get
// alone, even from a network that mixes its rows. Thread-safe.
class Model {
 public:
  struct Parts {
    inference::ModelConfig config;  // Complete.
    int64_t version = 0;
    Signature signature;
    std::shared_ptr<const Network> network;
    // Null unless the model has optional inputs. It takes them as its last inputs, where `network`
    // has their defaults as parameters.
    std::shared_ptr<const Network> overridable;
    RunOptions options;  // Only the precision and `exact`.
    const Backend* backend = nullptr;
    std::shared_ptr<Statistics> statistics;
    std::shared_ptr<Buffer> metadata;  // Unused: it stands for the rest in the host's budget.
  };

  Model(Parts parts, const Runtime& runtime);

  const std::string& name() const { return parts_.config.name(); }
  int64_t version() const { return parts_.version; }
  const inference::ModelConfig& config() const { return parts_.config; }
  const Signature& signature() const { return parts_.signature; }
  const std::shared_ptr<const Network>& network() const { return parts_.network; }
  const RunOptions& options() const { return parts_.options; }
  const std::shared_ptr<Statistics>& statistics() const { return parts_.statistics; }
  Footprint& footprint() const { return footprint_; }
  int64_t queue_length() const { return scheduler_.queue_length(); }

  // Of `inputs` in the network's order and shapes. 1 if the model has no batch axis.
  int64_t RowsOf(std::span<const Tensor> inputs) const;

  // Queues such inputs, and blocks until they have run.
  absl::StatusOr<Outcome> Run(std::vector<Tensor> inputs, Urgency urgency,
                              std::optional<uint64_t> seed, const RequestContext& request_context);

  // For warming up: these two pass the queue and the statistics by.
  absl::Status RunDirectly(std::vector<Tensor> inputs, const RequestContext& request_context) const;
  // For a batch of `count` requests.
  absl::Status Compile(Types inputs, int64_t count, const RequestContext& request_context) const;

  // No more requests will come, so none need wait for them.
  void Retire() { scheduler_.StopDelaying(); }

 private:
  const Network& NetworkFor(size_t input_count) const;
  RunOptions OptionsFor(int64_t count) const;
  int64_t RunSizeFor(int64_t count, int64_t rows) const;
  absl::StatusOr<std::vector<Outcome>> Execute(std::span<const Job* const> jobs,
                                               const RequestContext& request_context);

  const Parts parts_;
  const Runtime runtime_;
  mutable Footprint footprint_;
  std::atomic<bool> merges_requests_;
  Scheduler scheduler_;
};

}  // namespace opserve::serving
