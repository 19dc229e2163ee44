// Asks a server for its name with this program's own gRPC, and for a sum with opserve's client.

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/client_unary_call.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <opserve/client.h>

#include <iostream>

#include "inference.pb.h"

int main(int, char** argv) {
  using namespace opserve::client;
  const Client client(argv[1]);

  const auto channel = grpc::CreateChannel(argv[1], grpc::InsecureChannelCredentials());
  const grpc::internal::RpcMethod method("/inference.GRPCInferenceService/ServerMetadata",
                                         grpc::internal::RpcMethod::NORMAL_RPC);
  grpc::ClientContext context;
  inference::ServerMetadataResponse metadata;
  const grpc::Status status = grpc::internal::BlockingUnaryCall(
      channel.get(), method, &context, inference::ServerMetadataRequest(), &metadata);
  std::cout << status.error_message() << metadata.name() << '\n';

  const Init x{{DType::kFloat32, {5}}, "arange"};
  std::cout << client.Call("ReduceSum", {x}).Download().ToDoubles()[0] << '\n';
}
