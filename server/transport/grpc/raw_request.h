// A request as it came from gRPC, which may be compressed. gRPC would inflate it without limit.
#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>

#include "kernels/core/status.h"
#include "server/transport/grpc/service.h"

namespace opserve::rpc {

// What `message` will count for among the bytes in flight, or the limit that it would pass. Once
// inflated, it may have `max_bytes`.
absl::StatusOr<int64_t> MeasureRequest(grpc::ByteBuffer& bytes,
                                       const google::protobuf::MessageLite& message,
                                       int64_t max_bytes);

// What parsing a request of that measure takes at most, beside the bytes themselves.
int64_t BytesForParsing(int64_t measure);

// For bytes that have been measured. It empties them.
absl::Status ParseRequest(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message,
                          Diversion* diversion = nullptr);

}  // namespace opserve::rpc
