#include "server/metrics/exporter.h"

#include "kernels/engine/engine.h"
#include "server/inference/core/inference_server.h"
#include "server/native/sessions/session_table.h"

namespace opserve::metrics {
namespace {

void ReportFailures(const serving::ModelMetrics::Failures& failures, const Labels& model,
                    Sheet& sheet) {
  for (const auto& [reason, count] : {std::pair{"REJECTED", failures.rejected},
                                      {"CANCELED", failures.canceled},
                                      {"BACKEND", failures.backend},
                                      {"OTHER", failures.other}}) {
    // In Triton's order, which is the alphabet's.
    sheet.Counter("nv_inference_request_failure", "Inference requests that failed",
                  {model[0], {"reason", reason}, model[1]}, count);
  }
}

void ReportModel(const serving::ModelMetrics& model, const Labels& labels, Sheet& sheet) {
  const inference::InferStatistics& totals = model.statistics.inference_stats();
  sheet.Counter("nv_inference_request_success", "Inference requests that succeeded", labels,
                totals.success().count());
  ReportFailures(model.failures, labels, sheet);
  sheet.Counter("nv_inference_count", "Rows inferred", labels, model.statistics.inference_count());
  sheet.Counter("nv_inference_exec_count", "Batches run", labels,
                model.statistics.execution_count());
  sheet.Gauge("nv_inference_pending_request_count", "Requests that wait to run", labels,
              model.pending_requests);
  sheet.Gauge("nv_model_load_duration_secs", "The time of its last load", labels,
              model.load_seconds);
  sheet.Counter("nv_cache_num_hits_per_model", "Requests that the response cache answered", labels,
                totals.cache_hit().count());
  sheet.Counter("nv_cache_num_misses_per_model", "Requests that it could not answer", labels,
                totals.cache_miss().count());
  if (model.open_sequences) {
    sheet.Gauge("opserve_open_sequences", "Sequences that have started and not ended", labels,
                *model.open_sequences);
  }
  sheet.Counter("opserve_fallback_executions_total", "Batches with a step on another back end",
                labels, model.fallback_executions);
  sheet.Gauge("opserve_model_parameter_bytes", "The size of a model's weights", labels,
              model.parameter_bytes);
}

void ReportTimes(const inference::InferStatistics& totals, const Labels& labels, Sheet& sheet) {
  const auto time = [&](std::string_view name, std::string_view spent,
                        const inference::StatisticDuration& total) {
    const uint64_t microseconds = total.ns() / 1000;
    sheet.Counter(name, fmt::format("Microseconds that requests spent {}", spent), labels,
                  microseconds);
  };
  time("nv_inference_request_duration_us", "in all", totals.success());
  time("nv_inference_queue_duration_us", "waiting", totals.queue());
  time("nv_inference_compute_input_duration_us", "on their inputs", totals.compute_input());
  time("nv_inference_compute_infer_duration_us", "in the model", totals.compute_infer());
  time("nv_inference_compute_output_duration_us", "on their outputs", totals.compute_output());
  time("nv_cache_hit_duration_per_model", "in the cache, for a hit", totals.cache_hit());
  time("nv_cache_miss_duration_per_model", "in the cache, for a miss", totals.cache_miss());
}

void ReportEngine(const Engine& engine, Sheet& sheet) {
  const Counters& counters = engine.counters();
  sheet.Counter("opserve_runs_total", "Plans run", {}, counters.runs);
  sheet.Counter("opserve_plans_compiled_total", "Misses of the plan caches", {},
                counters.plans_compiled);
  sheet.Counter("opserve_weights_packed_total", "Weights packed, converted or moved to a device",
                {}, counters.weights_packed);
  sheet.Counter("opserve_graphs_captured_total", "CUDA graphs captured", {},
                counters.graphs_captured);
  sheet.Counter("opserve_graphs_failed_total", "CUDA graphs that failed to be captured or launched",
                {}, counters.graphs_failed);
  sheet.Counter("opserve_graphs_replayed_total", "CUDA graphs replayed", {},
                counters.graphs_replayed);
  sheet.Gauge("opserve_queued_runs", "Runs that wait for a back end", {}, engine.queue_length());

  for (const auto& backend : engine.config().backends) {
    for (const auto& [family, reason] : backend->disabled_kernels()) {
      sheet.Gauge("opserve_kernel_disabled", "1 for a family of kernels that is switched off",
                  {{"backend", std::string(backend->name())}, {"family", family}}, 1);
    }
  }
  for (const Device* device : engine.devices()) {
    const Labels labels = {{"device", device->name()}};
    const Device::Usage usage = device->usage();
    sheet.Gauge("opserve_memory_used_bytes", "What tensors and reservations take on a device",
                labels, usage.used);
    sheet.Gauge("opserve_memory_limit_bytes", "What they may take", labels, device->limit_bytes());
    sheet.Gauge("opserve_memory_reserved_bytes", "The part of it for loads and large messages",
                labels, usage.reserved);
    sheet.Gauge("opserve_memory_served_model_bytes", "The part of it for served models' weights",
                labels, usage.set_aside);
    sheet.Gauge("opserve_memory_cached_bytes", "Freed blocks that wait to be reused", labels,
                usage.cached);
  }
}

void ReportSessions(const SessionTable& sessions, Sheet& sheet) {
  const SessionTable::Usage usage = sessions.usage();
  sheet.Gauge("opserve_sessions", "Sessions of the native API", {}, usage.sessions);
  sheet.Gauge("opserve_resident_bytes", "What they keep resident", {}, usage.bytes);
  sheet.Gauge("opserve_metadata_bytes", "What describes their networks and tensors", {},
              sessions.quotas().metadata_bytes());
}

}  // namespace

void Exporter::Observe(const serving::RequestRecord& request) {
  if (!request.status.ok()) return;
  Key key(request.model, std::to_string(request.version));
  const std::lock_guard lock(mutex_);
  latencies_.try_emplace(std::move(key), options_).first->second.Observe(request);
}

std::string Exporter::Scrape(const serving::InferenceServer& server, const Engine& engine,
                             const SessionTable& sessions, const Quota& bytes_in_flight) {
  Sheet sheet;
  const std::vector<serving::ModelMetrics> models = server.Metrics();
  std::unique_lock lock(mutex_);
  std::map<Key, Latencies> known = std::exchange(latencies_, {});  // Unloaded models stay behind.
  for (const serving::ModelMetrics& model : models) {
    const Key key(model.statistics.name(), model.statistics.version());
    const Labels labels = {{"model", key.first}, {"version", key.second}};
    ReportModel(model, labels, sheet);
    if (options_.counter_latencies) ReportTimes(model.statistics.inference_stats(), labels, sheet);
    latencies_.insert(known.extract(key));
    latencies_.try_emplace(key, options_).first->second.Report(labels, sheet);
  }
  lock.unlock();

  ReportEngine(engine, sheet);
  ReportSessions(sessions, sheet);
  sheet.Gauge("opserve_bytes_in_flight", "What requests and replies take on their way", {},
              bytes_in_flight.used());
  sheet.Gauge("opserve_waiting_messages", "gRPC messages that wait for bytes in flight", {},
              bytes_in_flight.waiter_count());
  host_.Report(sheet);
  if (gpus_) gpus_->Report(sheet);
  return sheet.Text();
}

}  // namespace opserve::metrics
