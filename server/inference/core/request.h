// An inference request, checked against its model.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "proto/inference/messages.pb.h"
#include "server/inference/core/shared_memory.h"
#include "server/models/repository/servable.h"

namespace opserve::serving {

struct RequestedOutput {
  const Port* port = nullptr;  // The model's.
  bool is_reshaped = true;     // Whether it gets the port's shape, or keeps the network's.
  int64_t class_count = 0;     // If positive, its best classes take the place of its values.
  std::optional<Region> region;
};

struct Request {
  std::vector<Tensor> inputs;            // On the host, in the network's order and shapes.
  std::vector<RequestedOutput> outputs;  // Sorted by name.
  Terms terms;
};

absl::StatusOr<SequenceTag> ReadSequenceTag(const inference::ModelInferRequest& message);

// Allocates no tensor that the message does not fill. `raw_inputs` are as for
// InferenceServer::Infer.
absl::StatusOr<Request> ReadRequest(const inference::ModelInferRequest& message,
                                    std::vector<std::shared_ptr<Buffer>> raw_inputs,
                                    const Signature& signature, const OwnRegions& shared_memory,
                                    Device& host);

}  // namespace opserve::serving
