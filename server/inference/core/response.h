// The response to an inference, measured but not yet copied, so that a transport can refuse it or
// count it before it is built.
#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "proto/inference/messages.pb.h"
#include "server/models/batching/scheduler.h"
#include "server/models/repository/classification.h"

namespace opserve::serving {

struct Request;
struct Signature;

// What an output's raw contents are made from. It keeps its tensor alive.
class Contents {
 public:
  Contents() = default;  // Of an output that went to shared memory.
  explicit Contents(OutputPart part) : source_(std::move(part)) {}
  explicit Contents(Classes classes) : source_(std::move(classes)) {}

  int64_t size() const;
  absl::Status CopyTo(std::byte* target) const;
  // A buffer of exactly these bytes. It is the tensor's own if that will do, and else a copy.
  absl::StatusOr<std::shared_ptr<const Buffer>> OnHost(Device& host) const;

 private:
  std::variant<std::monostate, OutputPart, Classes> source_;
};

struct Response {
  inference::ModelInferResponse head;  // Without the request's id, and without raw contents.
  std::vector<Contents> contents;      // For each of its outputs.

  int64_t contents_bytes() const;
};

// Has the outputs that were asked for, and writes those that go to shared memory. `computed` is in
// the network's order. `signature` outlives the result.
absl::StatusOr<Response> MakeResponse(const Request& request, std::span<const OutputPart> computed,
                                      const Signature& signature, Device& host);

// Copies the contents into the head, and lets go of each tensor once it is copied.
absl::StatusOr<inference::ModelInferResponse> ToMessage(Response response);

}  // namespace opserve::serving
