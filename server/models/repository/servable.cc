#include "server/models/repository/servable.h"

#include <algorithm>
#include <atomic>

namespace opserve::serving {
namespace {

uint64_t NextSerial() {
  static std::atomic<uint64_t> next = 0;
  return next++;
}

bool CanBeHashed(const Tensor& input) {
  return input.buffer() != nullptr && input.device().is_host() && !input.buffer()->is_stand_in();
}

}  // namespace

Servable::Servable(Description description, const Runtime& runtime)
    : description_(std::move(description)), runtime_(runtime), serial_(NextSerial()) {}

Servable::~Servable() {
  if (config().response_cache().enable()) runtime_.cache.Forget(serial_);
}

int64_t Servable::RowsOf(std::span<const Tensor> inputs) const {
  if (!signature().has_batch_axis) return 1;
  // A scalar has none.
  const auto first =
      std::ranges::find_if(inputs, [](const Tensor& x) { return !x.shape().empty(); });
  return first == inputs.end() ? 1 : first->shape()[0];
}

absl::StatusOr<Outcome> Servable::Run(std::vector<Tensor> inputs, Terms terms,
                                      const RequestContext& request_context) {
  terms.span = terms.span.Child(name());
  terms.span.Set("triton.model_name", name());
  terms.span.Set("triton.model_version", version());
  absl::StatusOr<Outcome> outcome = RunOrRecall(std::move(inputs), terms, request_context);
  terms.span.End(outcome.status());
  return outcome;
}

void Servable::Count(RequestRecord& request, const Outcome& times,
                     std::optional<int64_t> rows) const {
  request.model = name();
  request.version = version();
  if (request.status.ok()) {
    request.queue = times.queue;
    request.compute_input += times.compute_input;
    request.compute_infer = times.compute_infer;
    request.is_cache_hit = times.is_cache_hit;
    request.cache = times.cache;
  }
  statistics()->AddRequest(request, rows.value_or(0), rows.has_value());
  if (runtime_.options.on_request) runtime_.options.on_request(request);
}

absl::StatusOr<Outcome> Servable::RunOrRecall(std::vector<Tensor> inputs, const Terms& terms,
                                              const RequestContext& request_context) {
  const bool may_recall = config().response_cache().enable() && runtime_.cache.max_bytes() > 0 &&
                          std::ranges::all_of(inputs, CanBeHashed);
  const std::optional<std::string> identity = may_recall ? Identity(terms) : std::nullopt;
  if (!identity) return Compute(std::move(inputs), terms, request_context);

  const Clock::time_point start = Clock::now();
  // With the owner, since a quick reply would tell one owner what another has asked.
  const ResponseCache::Key key =
      ResponseCache::KeyOf(fmt::format("{} {}", *identity, request_context.owner), inputs);
  std::optional<std::vector<OutputPart>> recalled = runtime_.cache.Find(key);
  const Clock::duration lookup = Clock::now() - start;
  terms.span.AddChild("cache", start, lookup);
  if (recalled)
    return Outcome{.outputs = *std::move(recalled), .is_cache_hit = true, .cache = lookup};

  ASSIGN_OR_RETURN(Outcome outcome, Compute(std::move(inputs), terms, request_context));
  const Clock::time_point computed = Clock::now();
  Remember(key, outcome.outputs).IgnoreError();  // The request needs no room in the cache.
  outcome.cache = lookup + (Clock::now() - computed);
  return outcome;
}

absl::Status Servable::Remember(const ResponseCache::Key& key,
                                std::span<const OutputPart> outputs) const {
  int64_t bytes = 0;
  for (const Port& port : signature().outputs) bytes += outputs[port.index].type.byte_size();
  if (bytes > runtime_.cache.max_bytes()) return absl::OkStatus();
  const TensorType nothing{DType::kBool, {0}};
  std::vector<OutputPart> copies(outputs.size(), {nothing, Tensor(nothing, nullptr)});
  for (const Port& port : signature().outputs) {
    const auto& [type, whole, offset] = outputs[port.index];
    ASSIGN_OR_RETURN(const Tensor copy, Tensor::Allocate(type, runtime_.host));
    RETURN_IF_ERROR(whole.device().Download(whole.data() + offset, copy.data(), type.byte_size()));
    copies[port.index] = {type, copy};
  }
  runtime_.cache.Insert(key, serial_, std::move(copies));
  return absl::OkStatus();
}

}  // namespace opserve::serving
