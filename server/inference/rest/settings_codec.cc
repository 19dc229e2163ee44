#include "server/inference/rest/settings_codec.h"

namespace opserve::http {

absl::Status ReadSettings(const Json& body, inference::TraceSettingRequest& request) {
  for (const auto& [name, setting] : body.items()) {
    auto& values = (*request.mutable_settings())[name];
    // Iterating gives an array's items, nothing for null, and anything else itself.
    for (const Json& value : setting) {
      if (setting.is_object() || !(value.is_string() || value.is_number_integer())) {
        return Mismatch(fmt::format("setting {:?}", name), "a string, strings or null", setting);
      }
      values.add_value(value.is_string() ? value.get<std::string>() : Dump(value));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadSettings(const Json& body, inference::LogSettingsRequest& request) {
  for (const auto& [name, value] : body.items()) {
    auto& setting = (*request.mutable_settings())[name];
    if (value.is_boolean()) {
      setting.set_bool_param(value.get<bool>());
    } else if (value.is_number_unsigned() && value.get<uint64_t>() <= UINT32_MAX) {
      setting.set_uint32_param(value.get<uint32_t>());
    } else if (value.is_string()) {
      setting.set_string_param(value.get<std::string>());
    } else if (!value.is_null()) {
      return Mismatch(fmt::format("setting {:?}", name), "a string, a count, true or false", value);
    }
  }
  return absl::OkStatus();
}

Json WriteSettings(const inference::TraceSettingResponse& response) {
  Json body = Json::object();
  for (const auto& [name, setting] : response.settings()) {
    const std::vector<std::string> values(setting.value().begin(), setting.value().end());
    body[name] = name == "trace_level" ? Json(values) : Json(values.at(0));
  }
  return body;
}

Json WriteSettings(const inference::LogSettingsResponse& response) {
  Json body = Json::object();
  for (const auto& [name, setting] : response.settings()) {
    body[name] = setting.has_bool_param()     ? Json(setting.bool_param())
                 : setting.has_uint32_param() ? Json(setting.uint32_param())
                                              : Json(setting.string_param());
  }
  return body;
}

}  // namespace opserve::http
