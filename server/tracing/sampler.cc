#include "server/tracing/sampler.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <ranges>

namespace opserve::tracing {
namespace {

using Values = std::vector<std::string>;

absl::Status Refuse(std::string_view name, std::string_view rule, const Values& values) {
  return Error(Reason::kInvalidRequest, "the trace setting {} must be {}, got {}", name, rule,
               values);
}

absl::Status SetNumber(std::string_view name, const Values& values, int64_t least,
                       std::optional<int64_t>& setting) {
  setting.reset();
  if (values.empty()) return absl::OkStatus();
  if (values.size() == 1 && absl::SimpleAtoi(values[0], &setting.emplace()) && setting >= least) {
    return absl::OkStatus();
  }
  return Refuse(name, fmt::format("one integer from {} up", least), values);
}

}  // namespace

bool Sampler::Rule::traces() const {
  return levels && std::ranges::count(*levels, "TIMESTAMPS") > 0;
}

absl::Status Sampler::Rule::Set(const std::string& name, const Values& values) {
  if (name == "trace_rate") return SetNumber(name, values, 0, rate);
  if (name == "trace_count") return SetNumber(name, values, -1, count);
  if (name == "log_frequency") return absl::OkStatus();  // It is about files.
  if (name != "trace_level") {
    return Error(
        Reason::kInvalidRequest,
        "the trace setting {:?} cannot be set; trace_level, trace_rate and trace_count can", name);
  }
  const auto is_on = [](const std::string& level) {
    return level == "TIMESTAMPS" || level == "TENSORS";
  };
  if (values != Values{"OFF"} && (values.size() > 2 || !std::ranges::all_of(values, is_on))) {
    return Refuse(name, "OFF, or TIMESTAMPS and TENSORS", values);
  }
  levels = values.empty() ? std::nullopt : std::optional(values);
  return absl::OkStatus();
}

Sampler::Rule Sampler::Rule::Over(const Rule& base) const {
  return {levels ? levels : base.levels, rate ? rate : base.rate, count ? count : base.count};
}

absl::Status Sampler::Update(const std::string& model, const Settings& changes) {
  const std::lock_guard lock(mutex_);
  Rule rule = model.empty() ? server_ : models_.contains(model) ? models_[model] : Rule();
  for (const auto& [name, values] : changes) RETURN_IF_ERROR(rule.Set(name, values));
  if (model.empty()) {
    server_ = rule.Over(at_start_.value_or(server_));
    if (!at_start_) at_start_ = server_;
  } else if (rule.levels || rule.rate || rule.count) {
    models_[model] = std::move(rule);
  } else {
    models_.erase(model);
  }
  may_sample_ = server_.traces() || std::ranges::any_of(std::views::values(models_), &Rule::traces);
  return absl::OkStatus();
}

Settings Sampler::SettingsOf(const std::string& model) const {
  const std::lock_guard lock(mutex_);
  const auto own = models_.find(model);
  const Rule rule = own == models_.end() ? server_ : own->second.Over(server_);
  return {{"trace_level", rule.levels.value_or(Values())},
          {"trace_rate", {std::to_string(rule.rate.value_or(0))}},
          {"trace_count", {std::to_string(rule.count.value_or(0))}}};
}

bool Sampler::Sample(const std::string& model, bool caller_traces) {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(model);
  Rule& own = found == models_.end() ? server_ : found->second;
  if (!(own.levels ? own : server_).traces()) return false;
  if (caller_traces) return true;
  const int64_t rate = (own.rate ? own : server_).rate.value_or(0);
  std::optional<int64_t>& count = (own.count ? own : server_).count;
  if (rate == 0 || count == 0 || ++own.requests % rate != 0) return false;
  if (count && *count > 0) --*count;
  return true;
}

}  // namespace opserve::tracing
