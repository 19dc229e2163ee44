// The public types as messages, and back. Each function throws on what it cannot convert.
#pragma once

#include <string>
#include <vector>

#include "opserve/network.h"
#include "proto/opserve/v1/service.pb.h"

namespace opserve::client::internal {

// `text`, once it is known to be UTF-8, as a message's strings must be.
const std::string& Utf8(const std::string& text);

void Encode(const TensorType& type, v1::Tensor& proto);
void Encode(const NamedType& value, v1::Tensor& proto);
void Encode(const Array& array, v1::Tensor& proto);
void Encode(const Init& init, v1::Tensor& proto);
void Encode(const Attrs& attrs, google::protobuf::Struct& proto);
void Encode(const Node& node, v1::Node& proto);
void Encode(const CallOptions& options, v1::RunOptions& proto);

std::vector<std::string> Strings(const google::protobuf::RepeatedPtrField<std::string>& field);
TensorType DecodeType(const v1::Tensor& proto);
std::vector<NamedType> DecodeTypes(const google::protobuf::RepeatedPtrField<v1::Tensor>& protos);
std::vector<OutputInfo> DecodeOutputs(const google::protobuf::RepeatedPtrField<v1::Tensor>& protos);
// Takes the data out of `proto` without copying it.
Array TakeArray(v1::Tensor& proto);

RunStats Decode(const v1::RunStats& proto);
Plan Decode(const v1::Plan& proto);
ServerInfo Decode(const v1::GetServerInfoResponse& proto);
OpInfo Decode(const v1::OpInfo& proto);

}  // namespace opserve::client::internal
