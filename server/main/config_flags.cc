#include "server/main/config_flags.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <regex>

#include "server/main/triton_flags.h"

namespace opserve {
namespace {

// `[GROUP,]NAME=VALUE`
struct Setting {
  [[noreturn]] void Refuse(const std::string& rule) const {
    throw CLI::ValidationError(flag, rule + ", got " + text);
  }

  int64_t Count(int64_t least) const {
    int64_t count = 0;
    if (absl::SimpleAtoi(value, &count) && count >= least) return count;
    Refuse("its value must be an integer from " + std::to_string(least) + " up");
  }

  bool Truth() const {
    bool truth = false;
    if (absl::SimpleAtob(value, &truth)) return truth;
    Refuse("its value must be true or false");
  }

  std::string flag, text, key, value;  // The key is all before the first equals sign.
};

// `apply` says whether the setting has an effect.
void AddSettingsFlag(CLI::App& app, const std::string& flag, ServerOptions& options,
                     bool (*apply)(const Setting&, ServerOptions&),
                     const std::string& description) {
  const auto apply_all = [=, &options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      auto [key, value] =
          std::pair<std::string, std::string>(absl::StrSplit(text, absl::MaxSplits('=', 1)));
      if (apply({flag, text, key, value}, options)) continue;
      options.ignored_flags.push_back(absl::StrCat(flag, "=", key));
    }
  };
  app.add_option_function<std::vector<std::string>>(flag, apply_all, description)
      ->allow_extra_args(false)
      ->take_all()
      ->option_text("SETTING");
}

bool IsWebAddress(const std::string& url) {
  const std::regex form(R"(https?://(\[[[:xdigit:]:]+\]|[\w.-]+)(:(\d{1,5}))?(/[[:graph:]]*)?)");
  std::smatch parts;
  return std::regex_match(url, parts, form) && std::stoi("0" + parts.str(3)) <= 65535;
}

bool ApplyTraceSetting(const Setting& setting, ServerOptions& options) {
  constexpr int64_t kMaxSpans = 1 << 20;  // The queue is allocated whole.
  tracing::Options& tracing = options.tracing;
  const auto& [flag, text, key, value] = setting;
  if (key == "mode") {
    if (value != "opentelemetry" && value != "triton")
      setting.Refuse("the mode must be opentelemetry");
    return tracing.is_enabled = value == "opentelemetry";
  }
  if (key == "level") {
    std::vector<std::string>& levels = tracing.settings["trace_level"];
    if (value == "OFF" || levels == std::vector<std::string>{"OFF"}) levels.clear();
    if (std::ranges::count(levels, value) == 0) levels.push_back(value);
  } else if (key == "rate" || key == "count") {
    tracing.settings["trace_" + key] = {value};
  } else if (key == "opentelemetry,url") {
    tracing.url = value.find("://") == std::string::npos ? "http://" + value : value;
    if (!IsWebAddress(tracing.url)) setting.Refuse("the url must be http[s]://HOST[:PORT][/PATH]");
  } else if (key == "opentelemetry,resource") {
    if (value.find('=') == std::string::npos) setting.Refuse("a resource must be KEY=VALUE");
    const std::pair<std::string, std::string> pair = absl::StrSplit(value, absl::MaxSplits('=', 1));
    tracing.resource[pair.first] = pair.second;
  } else if (key == "opentelemetry,bsp_max_queue_size") {
    tracing.max_queue_size = std::min(setting.Count(1), kMaxSpans);
  } else if (key == "opentelemetry,bsp_max_export_batch_size") {
    tracing.max_batch_size = setting.Count(1);
  } else if (key == "opentelemetry,bsp_schedule_delay") {
    tracing.delay = std::chrono::milliseconds(std::clamp<int64_t>(setting.Count(0), 1, INT32_MAX));
  } else {
    return false;
  }
  return true;
}

bool ApplyCacheSetting(const Setting& setting, ServerOptions& options) {
  if (setting.key != "local,size") return false;
  options.cache_bytes = setting.Count(0);
  return true;
}

bool ApplyMetricsSetting(const Setting& setting, ServerOptions& options) {
  metrics::Options& metrics = options.metrics_config;
  if (setting.key == "counter_latencies") {
    metrics.counter_latencies = setting.Truth();
  } else if (setting.key == "summary_latencies") {
    metrics.summary_latencies = setting.Truth();
  } else if (setting.key == "histogram_latencies") {
    metrics.histogram_latencies = setting.Truth();
  } else if (setting.key == "summary_quantiles") {
    metrics.summary_quantiles.clear();
    for (const std::string_view item : absl::StrSplit(setting.value, ',')) {
      const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(item, ':');
      auto& [quantile, error] = metrics.summary_quantiles.emplace_back();
      if (!absl::SimpleAtod(parts.first, &quantile) || !absl::SimpleAtod(parts.second, &error) ||
          !(quantile > 0 && quantile < 1 && error > 0 && error < 1)) {
        setting.Refuse("it must be QUANTILE:ERROR,... with each between 0 and 1");
      }
    }
  } else {
    return false;
  }
  return true;
}

}  // namespace

void AddConfigFlags(CLI::App& app, ServerOptions& options) {
  app.option_defaults()->group("Models");
  AddSettingsFlag(app, "--cache-config", options, ApplyCacheSetting,
                  "local,size=BYTES makes a cache of responses, for the models that enable it");
  app.add_option("--response-cache-byte-size", options.cache_bytes)
      ->check(CLI::NonNegativeNumber)
      ->group(kUnlistedGroup);
  app.option_defaults()->group("Logging");
  AddSettingsFlag(
      app, "--trace-config", options, ApplyTraceSetting,
      "As Triton's: mode=opentelemetry, level=TIMESTAMPS, rate=N, opentelemetry,url=URL");
  AddSettingsFlag(app, "--metrics-config", options, ApplyMetricsSetting,
                  "As Triton's, such as summary_latencies=true");
}

}  // namespace opserve
