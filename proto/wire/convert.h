// Between messages and the types of kernels/core. Messages are checked on the way in.
#pragma once

#include <cstdint>

#include "kernels/core/init.h"
#include "kernels/core/network_spec.h"
#include "proto/opserve/v1/network.pb.h"

namespace opserve::wire {

// The largest message that either side accepts. Larger tensors travel in chunks.
inline constexpr int kMaxMessageBytes = 256 << 20;
inline constexpr int64_t kChunkBytes = int64_t{1} << 20;

// Clients pick the ids below this for the outputs of pipelined ops, and the server all others.
inline constexpr uint64_t kFirstServerId = uint64_t{1} << 62;

absl::StatusOr<TensorType> TypeOf(const v1::Tensor& tensor, Sizes sizes = Sizes::kStatic);
void SetType(const TensorType& type, v1::Tensor& tensor);

Initializer FromProto(const v1::Initializer& init);
absl::StatusOr<Attrs> FromProto(const google::protobuf::Struct& attrs);
absl::StatusOr<Vmap> FromProto(const v1::Vmap& vmap);

// `index` is the node's place in its network, for errors.
absl::StatusOr<NodeSpec> FromProto(const v1::Node& node, size_t index);

// Includes the nodes of subgraphs.
size_t CountNodes(const google::protobuf::RepeatedPtrField<v1::Node>& nodes);

// All of a network but its parameters.
absl::StatusOr<NetworkSpec> StructureOf(const v1::Network& proto);

// Any byte but 0 is true on the wire, and kernels count on 1. Other dtypes stay as they are.
void NormalizeBools(const Tensor& tensor);

void ToProto(const NodeSpec& node, v1::Node& proto);
void ToProto(const NamedType& value, v1::Tensor& proto);
void ToProto(const Vmap& vmap, v1::Vmap& proto);

}  // namespace opserve::wire
