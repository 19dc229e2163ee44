// The bodies of inference over REST: JSON, and after it any tensors that travel as binary data.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/core/status.h"
#include "proto/inference/messages.pb.h"
#include "server/http/message.h"

namespace opserve::http {

// Gives the length of a body's JSON, where binary data follows it.
inline constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

// How a request wants each output back.
struct OutputForms {
  enum class Form { kJson, kBinary, kSharedMemory };

  std::map<std::string, Form> by_name;
  Form otherwise = Form::kJson;
};

// Fills all of `request` but the model's name and version.
absl::StatusOr<OutputForms> ReadInferRequest(std::string_view json, std::string_view binary,
                                             inference::ModelInferRequest& request);

// The same for a body with no JSON, which is one sample of the model's one input.
absl::StatusOr<OutputForms> ReadRawInferRequest(std::string body,
                                                const inference::ModelConfig& config,
                                                inference::ModelInferRequest& request);

absl::StatusOr<Response> WriteInferResponse(const inference::ModelInferResponse& response,
                                            const OutputForms& forms);

}  // namespace opserve::http
