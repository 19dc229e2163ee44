#include "server/metrics/exporter.h"

#include "kernels/engine/engine.h"
#include "server/inference/core/inference_server.h"
#include "server/native/sessions/session_table.h"

namespace opserve::metrics {
namespace {

std::vector<double> BucketSeconds() {
  return {1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};
}

double Seconds(std::chrono::duration<double> duration) { return duration.count(); }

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
  const auto time = [&](std::string_view part, std::string_view spent,
                        const inference::StatisticDuration& total) {
    const uint64_t microseconds = total.ns() / 1000;
    sheet.Counter(fmt::format("nv_inference_{}_duration_us", part),
                  fmt::format("Microseconds that requests spent {}", spent), labels, microseconds);
  };
  time("request", "in all", totals.success());
  time("queue", "waiting", totals.queue());
  time("compute_input", "on their inputs", totals.compute_input());
  time("compute_infer", "in the model", totals.compute_infer());
  time("compute_output", "on their outputs", totals.compute_output());
  sheet.Counter("opserve_fallback_executions_total", "Batches with a step on another back end",
                labels, model.fallback_executions);
  sheet.Gauge("opserve_model_parameter_bytes", "The size of a model's weights", labels,
              model.parameter_bytes);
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

Exporter::Latencies::Latencies()
    : request(BucketSeconds()), queue(BucketSeconds()), compute(BucketSeconds()) {}

void Exporter::Observe(const serving::RequestRecord& request) {
  if (!request.status.ok()) return;
  Key key(request.model, std::to_string(request.version));
  const std::lock_guard lock(mutex_);
  Latencies& latencies = latencies_[std::move(key)];
  latencies.request.Observe(Seconds(request.total));
  latencies.queue.Observe(Seconds(request.queue));
  latencies.compute.Observe(Seconds(request.compute_infer));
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
    latencies_.insert(known.extract(key));
    const Latencies& latencies = latencies_[key];
    sheet.Histogram("opserve_request_duration_seconds", "The latency of successful requests",
                    labels, latencies.request.Collect().histogram);
    sheet.Histogram("opserve_queue_duration_seconds", "Their time in the queue", labels,
                    latencies.queue.Collect().histogram);
    sheet.Histogram("opserve_compute_duration_seconds", "Their time in the model", labels,
                    latencies.compute.Collect().histogram);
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
