// Tensors into and out of messages.
#pragma once

#include <span>
#include <vector>

#include "proto/opserve/v1/service.pb.h"
#include "server/native/call.h"

namespace opserve::rpc {

using TensorProtos = google::protobuf::RepeatedPtrField<v1::Tensor>;

// From its bytes, its initializer or its id.
absl::StatusOr<Tensor> ReadTensor(const Call& call, const v1::Tensor& proto);

// The same for what a request only holds while it runs. A few bytes can ask an initializer for all
// the memory, so its tensor counts towards the client's quota.
absl::StatusOr<Tensor> ReadInput(const Call& call, const v1::Tensor& proto);

// The type that ReadTensor would give, with nothing allocated. The message needs no contents.
absl::StatusOr<TensorType> ReadType(const Call& call, const v1::Tensor& proto);

// For a run whose outputs will go to WriteOutputs. One that it would refuse does not start.
RunControl ControlFor(const Call& call, v1::Delivery delivery);

// Appends the outputs in the form that `delivery` asks for. Resident ones take `ids`, if any are
// given. After an error none of them is resident.
absl::Status WriteOutputs(const Call& call, std::span<const Tensor> outputs, v1::Delivery delivery,
                          std::span<const uint64_t> ids, TensorProtos& protos);

// Its type and its bytes. Refuses a tensor that would not fit in a message.
absl::Status WriteData(const Call& call, const Tensor& tensor, v1::Tensor& proto);

}  // namespace opserve::rpc
