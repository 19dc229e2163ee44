// The bodies of inference over REST: JSON, and after it any tensors that travel as binary data.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/status.h"
#include "proto/inference/messages.pb.h"
#include "server/inference/core/response.h"
#include "server/transport/http/message.h"

namespace opserve::http {

// Gives the length of a body's JSON, where binary data follows it.
inline constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

// How a request wants each output back.
struct OutputForms {
  enum class Form { kJson, kBinary, kSharedMemory };

  std::map<std::string, Form> by_name;
  Form otherwise = Form::kJson;
};

struct InferRequest {
  inference::ModelInferRequest message;
  std::vector<std::shared_ptr<Buffer>> raw_inputs;  // In place of its raw_input_contents.
  OutputForms forms;
};

// Fills all of `request` but the model's name and version.
absl::Status ReadInferRequest(std::string_view json, std::string_view binary, Account& account,
                              InferRequest& request);

// The same for a body with no JSON, which is one sample of the model's one input.
absl::Status ReadRawInferRequest(std::string_view body, const inference::ModelConfig& config,
                                 Device& host, InferRequest& request);

// It lets go of each output once it is copied. Large binary ones are sent without a copy.
absl::StatusOr<Response> WriteInferResponse(serving::Response response, const InferRequest& request,
                                            Account& account);

}  // namespace opserve::http
