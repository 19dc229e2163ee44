#include "server/tracing/otlp_exporter.h"

#include <httplib.h>
#include <opentelemetry/exporters/otlp/otlp_recordable.h>
#include <opentelemetry/exporters/otlp/otlp_recordable_utils.h>
#include <opentelemetry/proto/collector/trace/v1/trace_service.pb.h>
#include <spdlog/spdlog.h>

namespace opserve::tracing {
namespace {

namespace otel = opentelemetry;
using otel::sdk::common::ExportResult;
using otel::sdk::trace::Recordable;

// The server's exit waits for the last batches.
constexpr std::chrono::seconds kTimeout(2);

size_t PathStart(const std::string& url) {
  return std::min(url.find('/', url.find("://") + 3), url.size());
}

// For the one thread of a batch processor.
class OtlpExporter final : public otel::sdk::trace::SpanExporter {
 public:
  explicit OtlpExporter(const std::string& url)
      : client_(url.substr(0, PathStart(url))), path_(url.substr(PathStart(url))) {
    if (path_.empty()) path_ = "/v1/traces";
    client_.set_connection_timeout(kTimeout);
    client_.set_max_timeout(kTimeout);
  }

  std::unique_ptr<Recordable> MakeRecordable() noexcept override {
    return std::make_unique<otel::exporter::otlp::OtlpRecordable>();
  }

  ExportResult Export(
      const otel::nostd::span<std::unique_ptr<Recordable>>& spans) noexcept override {
    otel::proto::collector::trace::v1::ExportTraceServiceRequest request;
    otel::exporter::otlp::OtlpRecordableUtils::PopulateRequest(spans, &request);
    const httplib::Result reply =
        client_.Post(path_, request.SerializeAsString(), "application/x-protobuf");
    const bool is_taken = reply && reply->status / 100 == 2;
    if (std::exchange(was_taken_, is_taken) && !is_taken) {
      spdlog::warn("traces are dropped until their collector takes them: {}",
                   reply ? fmt::format("status {}", reply->status) : to_string(reply.error()));
    }
    return is_taken ? ExportResult::kSuccess : ExportResult::kFailure;
  }

  bool ForceFlush(std::chrono::microseconds) noexcept override { return true; }
  bool Shutdown(std::chrono::microseconds) noexcept override { return true; }

 private:
  httplib::Client client_;
  std::string path_;
  bool was_taken_ = true;
};

}  // namespace

std::unique_ptr<otel::sdk::trace::SpanExporter> CreateOtlpExporter(const std::string& url) {
  return std::make_unique<OtlpExporter>(url);
}

}  // namespace opserve::tracing
