#include "server/inference/core/settings.h"

#include <mutex>

#include "server/log/log.h"

namespace opserve::serving {
namespace {

using inference::LogSettingsRequest;

constexpr std::pair<std::string_view, bool LogLevels::*> kSwitches[] = {
    {"log_info", &LogLevels::info},
    {"log_warning", &LogLevels::warning},
    {"log_error", &LogLevels::error}};

struct LogSettings {
  LogLevels levels;
  std::string format = "default";  // Both of Triton's are the server's own.
};

absl::Status Set(const std::string& name, const LogSettingsRequest::SettingValue& value,
                 LogSettings& settings) {
  const auto refuse = [&](std::string_view rule) {
    return Error(Reason::kInvalidRequest, "the log setting {:?} {}", name, rule);
  };
  if (value.parameter_choice_case() == LogSettingsRequest::SettingValue::PARAMETER_CHOICE_NOT_SET) {
    return absl::OkStatus();
  }
  for (const auto& [own_name, is_on] : kSwitches) {
    if (name != own_name) continue;
    if (!value.has_bool_param()) return refuse("must be true or false");
    settings.levels.*is_on = value.bool_param();
    return absl::OkStatus();
  }
  if (name == "log_verbose_level") {
    if (!value.has_uint32_param()) return refuse("must be an integer that is not negative");
    settings.levels.verbosity = value.uint32_param();
  } else if (name == "log_format") {
    settings.format = value.string_param();
    if (settings.format != "default" && settings.format != "ISO8601") {
      return refuse("must be default or ISO8601");
    }
  } else {
    return refuse("cannot be set");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<inference::TraceSettingResponse> ChangeTraceSettings(
    const inference::TraceSettingRequest& request, tracing::Tracer& tracer) {
  tracing::Settings changes;
  for (const auto& [name, setting] : request.settings()) {
    changes[name].assign(setting.value().begin(), setting.value().end());
  }
  ASSIGN_OR_RETURN(const tracing::Settings settings, tracer.Update(request.model_name(), changes));
  inference::TraceSettingResponse response;
  for (const auto& [name, values] : settings) {
    (*response.mutable_settings())[name].mutable_value()->Assign(values.begin(), values.end());
  }
  return response;
}

absl::StatusOr<inference::LogSettingsResponse> ChangeLogSettings(
    const LogSettingsRequest& request) {
  // The log is the process's.
  static std::mutex mutex;
  static LogSettings current;
  const std::lock_guard lock(mutex);
  LogSettings next{CurrentLogLevels(), current.format};
  for (const auto& [name, value] : request.settings()) RETURN_IF_ERROR(Set(name, value, next));
  SetLogLevels(next.levels);
  current = next;

  inference::LogSettingsResponse response;
  auto& settings = *response.mutable_settings();
  for (const auto& [name, is_on] : kSwitches) settings[name].set_bool_param(next.levels.*is_on);
  settings["log_verbose_level"].set_uint32_param(next.levels.verbosity);
  settings["log_format"].set_string_param(next.format);
  settings["log_file"].set_string_param("");
  return response;
}

}  // namespace opserve::serving
