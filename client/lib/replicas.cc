#include "opserve/replicas.h"

#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <array>

#include "client/lib/balancer.h"
#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "proto/opserve/infer/v1/infer.pb.h"

namespace opserve::client {
namespace {

using infer::v1::InferRequest;
using infer::v1::InferResponse;
using infer::v1::InferTensor;
using internal::Throw;

constexpr char kInferMethod[] = "/inference.GRPCInferenceService/ModelInfer";

// The protocol's names, in the order of DType.
constexpr std::array<std::string_view, kRealDTypes.size()> kDatatypes = {
    "BOOL",   "INT8",   "INT16", "INT32", "INT64", "UINT8", "UINT16",
    "UINT32", "UINT64", "FP16",  "BF16",  "FP32",  "FP64"};

void AddInput(const std::string& name, const Array& array, InferRequest& request) {
  if (static_cast<size_t>(array.type().dtype) >= kDatatypes.size()) {
    Throw(Reason::kDtypeMismatch, "input {:?} is {}, and the protocol has no complex numbers", name,
          ToString(array.type()));
  }
  InferTensor& input = *request.add_inputs();
  input.set_name(internal::Utf8(name));
  input.set_datatype(kDatatypes[static_cast<size_t>(array.type().dtype)]);
  input.mutable_shape()->Assign(array.type().shape.begin(), array.type().shape.end());
  request.add_raw_input_contents()->assign(reinterpret_cast<const char*>(array.bytes().data()),
                                           array.bytes().size());
}

std::map<std::string, Array> TakeOutputs(InferResponse& response) {
  std::map<std::string, Array> outputs;
  for (int i = 0; i < response.outputs_size(); ++i) {
    const InferTensor& output = response.outputs(i);
    const auto datatype = std::ranges::find(kDatatypes, output.datatype());
    if (datatype == kDatatypes.end() || i >= response.raw_output_contents_size()) {
      Throw(Reason::kUnsupported, "output {:?} of type {:?} is not a tensor of numbers",
            output.name(), output.datatype());
    }
    const TensorType type{static_cast<DType>(datatype - kDatatypes.begin()),
                          {output.shape().begin(), output.shape().end()}};
    const auto data =
        std::make_shared<const std::string>(std::move(*response.mutable_raw_output_contents(i)));
    outputs.emplace(output.name(), Array(type, std::as_bytes(std::span(*data)), data));
  }
  return outputs;
}

}  // namespace

Replicas::Replicas(const std::string& addresses, ClientOptions options)
    : balancer_(std::make_shared<internal::Balancer>(addresses, std::move(options))) {}

std::map<std::string, Array> Replicas::Infer(const std::string& model,
                                             const std::map<std::string, Array>& inputs,
                                             int64_t version, const CallOptions& options) const {
  const internal::Deadline deadline = internal::DeadlineOf(options, balancer_->options());
  InferRequest request;
  request.set_model_name(internal::Utf8(model));
  if (version != 0) request.set_model_version(std::to_string(version));
  for (const auto& [name, array] : inputs) AddInput(name, array, request);

  InferResponse response;
  internal::Check(balancer_->Call(deadline, [&](const internal::Channel& channel) {
    internal::Rpc<grpc::ClientAsyncResponseReader<InferResponse>, InferResponse> rpc(deadline);
    channel.AddHeaders(rpc->context);
    rpc->stream = grpc::TemplatedGenericStub<InferRequest, InferResponse>(channel.connection())
                      .PrepareUnaryCall(&rpc->context, kInferMethod, request, &rpc->queue);
    rpc->stream->StartCall();
    RETURN_IF_ERROR(channel.Translate(rpc.Finish(&rpc->response)));
    response = std::move(rpc->response);
    return absl::OkStatus();
  }));
  return TakeOutputs(response);
}

Client Replicas::Connect() const { return internal::Access::Wrap(balancer_->OpenSession()); }

}  // namespace opserve::client
