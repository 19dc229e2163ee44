#include "opserve/client.h"

#include <algorithm>

#include "client/lib/balancer.h"
#include "client/lib/handles.h"
#include "client/lib/interpreter.h"
#include "client/lib/messages.h"
#include "client/lib/operand_encoder.h"
#include "client/lib/transfer.h"

namespace opserve::client {

using internal::Access;
using internal::CallScope;
using internal::Decode;
using internal::Encode;
using internal::Stub;
using internal::Throw;

Client::Client(const std::string& address, ClientOptions options)
    : session_(internal::Balancer(address, std::move(options)).OpenSession()) {}

ServerInfo Client::Info(const CallOptions& options) const {
  const CallScope scope(session_, options);
  session_->FlushReleases(scope.deadline);
  return Decode(scope.Invoke(&Stub::AsyncGetServerInfo, v1::GetServerInfoRequest()));
}

std::vector<OpInfo> Client::Ops(const CallOptions& options) const {
  const CallScope scope(session_, options);
  std::vector<OpInfo> ops;
  v1::ListOpsRequest request;  // It leaves the size of a page to the server.
  do {
    const v1::ListOpsResponse page = scope.Invoke(&Stub::AsyncListOps, request);
    for (const v1::OpInfo& op : page.ops()) ops.push_back(Decode(op));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return ops;
}

Tensor Client::Upload(const Operand& value, const CallOptions& options) const {
  const CallScope scope(session_, options);
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    if (Access::StateOf(*tensor).session == session_) return *tensor;
    internal::RequireUnwatched(*tensor, "be copied to another client");
    return Adopt(scope, CreateResident(scope, tensor->Download(scope.options)));
  }
  const auto* array = std::get_if<Array>(&value);
  return Adopt(scope, array != nullptr ? CreateResident(scope, *array)
                                       : CreateResident(scope, std::get<Init>(value)));
}

Tensor Client::Call(const std::string& op, const std::vector<Operand>& inputs, const Attrs& attrs,
                    const CallOptions& options) const {
  return CallMany(op, inputs, 1, attrs, options).front();
}

std::vector<Tensor> Client::CallMany(const std::string& op, const std::vector<Operand>& inputs,
                                     int output_count, const Attrs& attrs,
                                     const CallOptions& options) const {
  if (output_count < 1) {
    Throw(Reason::kInvalidRequest, "{}: output_count must be at least 1, got {}", op, output_count);
  }
  return internal::Apply({session_, options}, {op, attrs, inputs, output_count});
}

std::vector<TensorType> Client::OutputTypes(const std::string& op,
                                            const std::vector<Operand>& inputs, const Attrs& attrs,
                                            const CallOptions& options) const {
  const CallScope scope(session_, options);
  v1::InferOpRequest request;
  request.set_op(internal::Utf8(op));
  Encode(attrs, *request.mutable_attrs());
  internal::OperandEncoder encoder(scope);
  for (const Operand& input : inputs) {
    const auto* tensor = std::get_if<Tensor>(&input);
    // Waiting for a tensor also makes its values known, should they decide a shape.
    const TensorType type = tensor != nullptr ? tensor->Type(options) : TensorType();
    if (tensor != nullptr && Access::StateOf(*tensor).mapped_rank > 0) {
      Encode(NamedType{"", type}, *request.add_inputs());
    } else {
      encoder.EncodePipelined(input, *request.add_inputs());
    }
  }
  const v1::InferOpResponse response = scope.Invoke(&Stub::AsyncInferOp, std::move(request));
  if (response.outputs().empty()) {
    Throw(Reason::kInvalidRequest, "{}: only running it can tell the shapes of its outputs", op);
  }
  std::vector<TensorType> types;
  std::ranges::transform(response.outputs(), std::back_inserter(types), internal::DecodeType);
  return types;
}

}  // namespace opserve::client
