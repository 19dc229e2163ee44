// The settings of traces and of the log, as JSON.
#pragma once

#include "proto/inference/messages.pb.h"
#include "server/transport/http/json.h"

namespace opserve::http {

absl::Status ReadSettings(const Json& body, inference::TraceSettingRequest& request);
absl::Status ReadSettings(const Json& body, inference::LogSettingsRequest& request);

Json WriteSettings(const inference::TraceSettingResponse& response);
Json WriteSettings(const inference::LogSettingsResponse& response);

}  // namespace opserve::http
