// One version of a model or of an ensemble, as its callers see it.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/engine/engine.h"
#include "server/models/batching/scheduler.h"
#include "server/models/batching/sequence_table.h"
#include "server/models/repository/options.h"
#include "server/models/repository/response_cache.h"
#include "server/models/repository/signature.h"
#include "server/models/repository/statistics.h"
#include "server/tracing/span.h"

namespace opserve::serving {

class Servable;

// What all of them run on. It outlives them.
struct Runtime {
  Engine& engine;
  Device& host;
  const ServingOptions& options;
  ResponseCache& cache;
  // As Registry::Find.
  std::function<absl::StatusOr<std::shared_ptr<Servable>>(
      const std::string& name, std::string_view version, const std::string& owner,
      const SequenceTag&)>
      find;
};

// What a request asks of the queue. 0 is the model's default.
struct Urgency {
  uint64_t priority = 0;
  uint64_t timeout_microseconds = 0;
};

// All of a request but its tensors. The steps of an ensemble inherit it.
struct Terms {
  Urgency urgency;
  std::optional<uint64_t> seed;
  SequenceTag sequence;
  tracing::Span span;
  // If set, it becomes true once the request has changed a sequence's state.
  std::atomic<bool>* has_changed_state = nullptr;
  int depth = 0;  // How many ensembles it has come through.
};

// Thread-safe.
class Servable {
 public:
  struct Description {
    inference::ModelConfig config;  // Complete.
    int64_t version = 0;
    Signature signature;
    std::shared_ptr<Statistics> statistics;
    std::shared_ptr<Buffer> metadata;  // Unused: it stands for the rest in the host's budget.
  };

  Servable(const Servable&) = delete;
  Servable& operator=(const Servable&) = delete;
  virtual ~Servable();

  const std::string& name() const { return config().name(); }
  int64_t version() const { return description_.version; }
  const inference::ModelConfig& config() const { return description_.config; }
  const Signature& signature() const { return description_.signature; }
  const std::shared_ptr<Statistics>& statistics() const { return description_.statistics; }

  // Of `inputs` as InputCollector gives them. 1 if there is no batch axis.
  int64_t RowsOf(std::span<const Tensor> inputs) const;

  // Blocks until such inputs have run. They and the outputs may be on any device.
  absl::StatusOr<Outcome> Run(std::vector<Tensor> inputs, Terms terms,
                              const RequestContext& request_context);
  // Counts a request that has ended. It has `rows` if it proved valid.
  void Count(RequestRecord& request, const Outcome& times, std::optional<int64_t> rows) const;

  // Why it could not take a request now, if so.
  virtual absl::Status CheckReady() const { return absl::OkStatus(); }
  // Whether its requests come in sequences.
  virtual bool is_stateful() const = 0;
  // Equal for equal results of equal requests. Unset if results may differ, as with random ops.
  virtual std::optional<std::string> Identity(const Terms& terms) const = 0;
  virtual int64_t queue_length() const { return 0; }
  // Null unless it keeps sequences itself.
  virtual SequenceTable* sequences() { return nullptr; }
  // Wherever a request with this tag would go.
  virtual void EndSequence(const std::string& owner, const SequenceTag& tag) = 0;
  // It has been replaced, so no request need wait for others.
  virtual void Retire() {}

 protected:
  Servable(Description description, const Runtime& runtime);

  const Runtime& runtime() const { return runtime_; }
  // No other has it, even after a reload.
  uint64_t serial() const { return serial_; }

 private:
  virtual absl::StatusOr<Outcome> Compute(std::vector<Tensor> inputs, const Terms& terms,
                                          const RequestContext& request_context) = 0;

  absl::StatusOr<Outcome> RunOrRecall(std::vector<Tensor> inputs, const Terms& terms,
                                      const RequestContext& request_context);
  absl::Status Remember(const ResponseCache::Key& key, std::span<const OutputPart> outputs) const;

  const Description description_;
  const Runtime& runtime_;
  const uint64_t serial_;
};

}  // namespace opserve::serving
