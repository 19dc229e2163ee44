// Triton's calls that read and change the settings of traces and of the log.
#pragma once

#include "proto/inference/messages.pb.h"
#include "server/tracing/tracer.h"

namespace opserve::serving {

// After a failure nothing has changed.
absl::StatusOr<inference::TraceSettingResponse> ChangeTraceSettings(
    const inference::TraceSettingRequest& request, tracing::Tracer& tracer);
absl::StatusOr<inference::LogSettingsResponse> ChangeLogSettings(
    const inference::LogSettingsRequest& request);

}  // namespace opserve::serving
