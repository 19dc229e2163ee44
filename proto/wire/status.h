// Errors on the wire, with their reasons and details.
#pragma once

#include <grpcpp/support/status.h>

#include "kernels/core/status.h"
#include "proto/opserve/v1/error.pb.h"

namespace opserve::wire {

v1::Status ToProto(const absl::Status& status);
absl::Status FromProto(const v1::Status& status);

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

}  // namespace opserve::wire
