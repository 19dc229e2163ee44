// The one way to compute. An eager op is a network of one node, so both modes share every step.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/compiler/compile.h"
#include "kernels/runtime/execution_slot.h"
#include "kernels/runtime/lru_cache.h"

namespace opserve {

class SlotPool;
class PlanCache;
class Lookahead;

struct EngineConfig {
  // From the most preferred to the reference, which is last. Each falls back on those after it.
  std::vector<std::unique_ptr<Backend>> backends;
  // By name, why each other back end is not among them.
  std::map<std::string, std::string, std::less<>> unavailable;
  int64_t max_queue = 256;  // Per back end.
  std::chrono::milliseconds queue_timeout = std::chrono::minutes(10);
  // How long the steps of one run may take, not counting the time for which it is suspended.
  std::chrono::milliseconds run_timeout = std::chrono::hours(1);
  int64_t max_step_work = int64_t{1} << 43;  // See step_work.h.
  int64_t plan_cache_bytes = int64_t{1} << 30;
};

struct CompiledPlan {
  std::shared_ptr<const Stage> plan;  // The one that gives the outputs.
  // Where shapes or control flow depend on data, the others that ran, each once and in order of
  // their first runs, up to Engine::kMaxStages.
  std::vector<std::shared_ptr<const Stage>> earlier_stages;
  const Backend* backend;
  Precision precision;  // What really applies: the host has no TF32.
  bool was_cached;

  std::vector<const Stage*> Stages() const;
};

struct RunResult {
  std::vector<Tensor> outputs;  // In the network's order, on any device.
  CompiledPlan compiled;
  double compute_ms = 0;  // From inputs on the device to outputs there, less any suspension.
  double compile_ms = 0;  // For the plans that it compiled itself.
};

// Makes the plan that runs in place of a stage's own, so as to watch its steps.
using Instrument = std::function<absl::StatusOr<Plan>(const Plan&)>;

// Thread-safe. It outlives the networks that it has run, and the tensors on its devices.
class Engine {
 public:
  static constexpr size_t kMaxEagerOps = 1024;
  static constexpr size_t kMaxLargeEagerOps = 16;  // With long attributes, or very many inputs.
  static constexpr size_t kMaxStages = 1024;       // Of one run, outside its loops.
  static constexpr int64_t kMaxIterations = 10'000'000;  // Of all the loops of one run.

  explicit Engine(EngineConfig config);
  ~Engine();

  const EngineConfig& config() const { return config_; }
  const Counters& counters() const { return counters_; }
  const PlanCache& plans() const { return *plans_; }
  int64_t queue_length() const;

  const Backend& reference() const { return *config_.backends.back(); }
  // Of all back ends, each once.
  std::vector<Device*> devices() const;
  // An empty name or "auto" is the most preferred one.
  absl::StatusOr<const Backend*> FindBackend(std::string_view name) const;

  // `inputs` are in the network's order. Callers that miss on one key together compile it once.
  // Fails if shapes or control flow depend on data: only a run gives those plans.
  absl::StatusOr<CompiledPlan> GetPlan(const Network& network, std::span<const TensorType> inputs,
                                       const RunOptions& options,
                                       const RequestContext& request_context = {});

  // These block until the work is done. Inputs may be on any device. An instrumented run is slow,
  // so it takes a slot of the reference, and keeps no other request waiting.
  absl::StatusOr<RunResult> Run(const Network& network, std::vector<Tensor> inputs,
                                const RunOptions& options, RunControl control = {},
                                const Instrument& instrument = nullptr);
  absl::StatusOr<RunResult> RunOp(const std::string& op, const Attrs& attrs,
                                  std::vector<Tensor> inputs, const RunOptions& options,
                                  RunControl control = {}, size_t output_count = 0);

  // What RunOp would give, on any back end and in any precision, without running the op.
  absl::StatusOr<Inferred> InferOp(const std::string& op, const Attrs& attrs,
                                   std::span<const TensorType> inputs, InputContents contents,
                                   const RequestContext& request_context = {},
                                   size_t output_count = 0);

 private:
  class Runner;

  struct BackendState {
    Target target;
    std::unique_ptr<SlotPool> slots;
  };

  struct EagerOp {
    std::shared_ptr<const Network> network;
    std::atomic<size_t> output_count = 0;  // Once it has run.
  };

  absl::StatusOr<std::shared_ptr<EagerOp>> EagerOpOf(const std::string& op, const Attrs& attrs,
                                                     std::span<const TensorType> inputs,
                                                     size_t output_count);
  // All of a CompiledPlan but the plans.
  absl::StatusOr<CompiledPlan> Begin(const Network& network, size_t input_count,
                                     const RunOptions& options) const;

  const EngineConfig config_;
  Counters counters_;
  KernelCache kernels_;
  std::map<const Backend*, BackendState> states_;
  std::shared_ptr<PlanCache> plans_;
  LruCache<EagerOp> eager_ops_{kMaxEagerOps}, large_eager_ops_{kMaxLargeEagerOps};
  std::unique_ptr<Lookahead> lookahead_;  // Its thread uses all of the above.
};

}  // namespace opserve
